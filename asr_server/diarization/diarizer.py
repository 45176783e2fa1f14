"""The voices of one recording: gather them, settle who is who, and then label its segments."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from asr_server.audio.window import Samples
from asr_server.diarization.clustering import Clusters, cluster, unit
from asr_server.diarization.names import Speaker, SpeakerNames
from asr_server.diarization.snippets import CALIBRATIONS, Snippets, SpeakerModel
from asr_server.diarization.turns import overlap_warnings, overlaps_of, turns_of
from asr_server.diarization.word_speakers import speakers_of
from asr_server.errors import InvalidOption
from asr_server.options import MOST_SPEAKERS, Options
from asr_server.transcript import SAMPLE_RATE, Segment, Turn

ESTIMATED_TURNS = (
    "The model gave no word times, so a few words near a change of speaker may be given to the "
    "wrong one."
)
NEAR_TEXT = 3  # seconds


class _Timeline(NamedTuple):
    """Who speaks in each snippet of one channel."""

    spans: Samples  # (snippets, 2), in seconds
    chances: Samples  # (snippets, speakers), the most heard first
    has_text: NDArray[np.bool_]  # of each snippet: words were found near it, so it is no music


class Diarizer:
    """Works out who speaks in one recording. Call `add` for each window, `settle`, then `label`.

    A channel of None is the mix of all.
    """

    def __init__(self, options: Options, names: SpeakerNames, model: SpeakerModel) -> None:
        self._options, self._names = options, names
        self._calibration = CALIBRATIONS[model.kind]
        self._heard: dict[int | None, list[Snippets]] = defaultdict(list)  # by channel
        self._references: dict[str, list[Snippets]] = defaultdict(list)
        self._timelines: dict[int | None, _Timeline] = {}
        self._spoken: set[Speaker] = set()  # those who have had words
        self._warnings = list(model.warnings)
        self.voice_counts: dict[int | None, int] = {}  # by channel, once settled

    def add(self, snippets: Snippets, channel: int | None) -> None:
        self._heard[channel].append(snippets)

    def add_reference(self, snippets: Snippets, name: str) -> None:
        self._references[name].append(snippets)

    def settle(self, most: int | None = None) -> None:
        """Group the snippets into speakers, name the known ones, and drop the embeddings.

        `most` takes the place of the options' limit.
        """
        centroids: dict[Speaker, Samples] = {}
        # A channel that holds only a syllable or two has one speaker, of unknown voice.
        voiced = {channel: heard for channel, heard in self._heard.items() if _embedded(heard)}
        self.voice_counts = dict.fromkeys(self._heard, 1)
        if found := self._cluster(list(voiced.values()), len(self._heard) - len(voiced), most):
            first = 0
            for number, (channel, heard) in enumerate(voiced.items()):
                spans = np.concatenate([each.spans for each in heard]) / SAMPLE_RATE
                chances, first = found.chances[first:][: len(spans)], first + len(spans)
                own = np.flatnonzero(found.channels == number)
                own = own[np.argsort(-np.diff(spans)[:, 0] @ chances[:, own])]
                self.voice_counts[channel] = len(own)
                self._timelines[channel] = _Timeline(
                    spans, chances[:, own], np.zeros(len(spans), bool)
                )
                centroids |= {Speaker(channel, n): c for n, c in enumerate(found.centroids[own])}
        self._match(centroids)
        self._heard.clear()
        self._references.clear()

    def label(self, segments: Sequence[Segment], channel: int | None) -> list[Segment]:
        """The next window's segments, cut at each change of speaker and named."""
        parts = [(segment, 0) for segment in segments]
        if segments and (timeline := self._timelines.get(channel)):
            spans, chances, has_text = timeline
            parts = list(speakers_of(segments, spans, chances))
            first, last = segments[0].start / SAMPLE_RATE, segments[-1].end / SAMPLE_RATE
            has_text |= (spans[:, 1] > first - NEAR_TEXT) & (spans[:, 0] < last + NEAR_TEXT)
            if chances.shape[1] > 1 and not all(segment.words for segment in segments):
                self._warnings.append(ESTIMATED_TURNS)
        labelled = []
        for segment, voice in parts:
            self._spoken.add(speaker := Speaker(channel, voice))
            labelled.append(segment.spoken_by(self._names.of(speaker)))
        return labelled

    def has_turns(self, channel: int | None) -> bool:
        return channel in self._timelines

    def turns(self, with_text: bool = True) -> list[Turn]:
        """Who speaks when. Those `with_text` near them are known once all segments are labelled."""
        found = []
        for channel, (spans, chances, has_text) in self._timelines.items():
            kept = has_text | (not with_text)
            for span, voice in turns_of(spans[kept], chances[kept]):
                found.append((span, Speaker(channel, voice)))
        found.sort(key=lambda turn: turn[0])  # a speaker with no name yet takes the next letter
        return [Turn(*span, self._names.of(speaker)) for span, speaker in found]

    def warnings(self) -> list[str]:
        """What the caller should know about the speakers, once all segments are labelled."""
        fewest, found = self._options.fewest_speakers, len(self._spoken)
        overlaps = (overlaps_of(each.spans[each.has_text]) for each in self._timelines.values())
        warnings = sorted(set(self._warnings)) + overlap_warnings(list(chain(*overlaps)))
        if 0 < found < fewest:
            warnings.append(
                f"Of the {fewest} speakers that were stated, words were found for {found}."
            )
        return warnings

    def _cluster(
        self, channels: list[list[Snippets]], others: int, limit: int | None
    ) -> Clusters | None:
        """`others` is the number of speakers on channels that have no embedding."""
        fewest, most = self._options.fewest_speakers, self._options.most_speakers
        if fewest > max(others + sum(map(_embedded, channels)), 1):
            field = "speakers" if fewest == most else "min_speakers"
            raise InvalidOption(
                f"{field} is {fewest}, and the recording has too little speech to hold so many "
                f"voices. Lower {field}, or leave it out.",
                field,
            )
        if not channels:
            return None
        most = min(limit or most or MOST_SPEAKERS, MOST_SPEAKERS)
        found = cluster(channels, self._calibration, max(1, fewest - others), most - others)
        if found.is_forced:
            self._warnings.append(
                f"The voices sound like fewer than the {fewest} speakers that were stated, so one "
                "person may be shown as two."
            )
        return found

    def _match(self, centroids: dict[Speaker, Samples]) -> None:
        """Give each name to one speaker at most."""
        if not centroids or not self._references:
            return
        names, speakers = list(self._references), list(centroids)
        known = np.stack([_centroid(self._references[name]) for name in names])
        least = self._calibration.match_among(len(names))
        leads = (known @ np.stack(list(centroids.values())).T - least).clip(0)
        for row, column in zip(*linear_sum_assignment(leads, maximize=True), strict=True):
            if leads[row, column]:
                self._names.know(speakers[column], names[row])


def _embedded(heard: list[Snippets]) -> int:
    return sum(int(each.embeddings.any(axis=1).sum()) for each in heard)


def _centroid(heard: list[Snippets]) -> Samples:
    return unit(np.sum([each.seconds @ each.embeddings for each in heard], axis=0))
