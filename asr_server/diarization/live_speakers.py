"""Who speaks in a live session. A speaker keeps their number, since sent words cannot change."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from asr_server.diarization.clustering import cluster
from asr_server.diarization.snippets import CALIBRATIONS, Snippets, SpeakerModel
from asr_server.diarization.word_speakers import speakers_of
from asr_server.options import MOST_SPEAKERS
from asr_server.transcript import SAMPLE_RATE, Segment

# Each speaker's latest pieces are remembered, however long ago they spoke. Past the second limit,
# all have fewer, so that memory and time stay flat.
SECONDS_REMEMBERED, MOST_PIECES = 90, 200
UNNUMBERED = -1


class _Piece(NamedTuple):
    snippets: Snippets
    numbers: NDArray[np.intp]  # that each snippet's speaker had at the time


class LiveSpeakers:
    """Groups all that it remembers anew for each piece, and matches the groups to the numbers."""

    def __init__(self, model: SpeakerModel) -> None:
        self._calibration = CALIBRATIONS[model.kind]
        self._pieces: list[_Piece] = []
        self._count = self._latest = 0  # of numbers given out, and the one that spoke last

    def label(self, segments: Sequence[Segment], snippets: Snippets | None) -> tuple[Segment, ...]:
        """A piece's segments, cut at each change of speaker. Speakers are "0", "1" and so on."""
        if not (segments and snippets and snippets.embeddings.any()):
            self._count = max(self._count, bool(segments))
            return tuple(segment.spoken_by(str(self._latest)) for segment in segments)
        heard = [*(piece.snippets for piece in self._pieces), snippets]
        chances = cluster([heard], self._calibration, 1, MOST_SPEAKERS).chances
        *before, own = np.split(chances, np.cumsum([len(each.seconds) for each in heard[:-1]]))
        numbers, labelled = self._numbers(before, chances.shape[1]), []
        times = (snippets.spans / SAMPLE_RATE).astype(np.float32)
        for segment, group in speakers_of(segments, times, own):
            if numbers[group] == UNNUMBERED:
                numbers[group], self._count = self._count, self._count + 1
            self._latest = int(numbers[group])
            labelled.append(segment.spoken_by(str(self._latest)))
        self._pieces.append(_Piece(snippets, numbers[own.argmax(axis=1)]))
        self._forget([*before, own])
        return tuple(labelled)

    def _numbers(self, chances: Sequence[NDArray[np.float32]], groups: int) -> NDArray[np.intp]:
        """Each group's number: the one that most of its speech has had."""
        shared = np.zeros((groups, self._count))  # seconds
        for (snippets, given), own in zip(self._pieces, chances, strict=True):
            had = given[:, None] == np.arange(self._count)
            shared += (own * snippets.seconds[:, None]).T @ had
        numbers = np.full(groups, UNNUMBERED)
        for group, number in zip(*linear_sum_assignment(-shared), strict=True):
            # A number with no speech left in memory goes to no one else, unless it is the first.
            if shared[group, number] > 0.1 or not self._pieces:
                numbers[group] = number
        return numbers

    def _forget(self, chances: Sequence[NDArray[np.float32]]) -> None:
        kept, seconds, pieces = [], Counter[int](), Counter[int]()
        most = max(2, MOST_PIECES // chances[0].shape[1])
        for piece, own in zip(self._pieces[::-1], chances[::-1], strict=True):
            group = int((piece.snippets.seconds @ own).argmax())
            if seconds[group] < SECONDS_REMEMBERED and pieces[group] < most:
                kept.append(piece)
            seconds[group] += piece.snippets.seconds.sum()
            pieces[group] += 1
        self._pieces = kept[::-1]
