"""A recording read from start to end, in memory that does not grow with its length."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING, BinaryIO

from asr_server.audio.decode import FileReader
from asr_server.audio.helper import HelperReader, open_reader
from asr_server.audio.mix import downmix, without_offset
from asr_server.audio.pace import Pace
from asr_server.audio.tracks import TrackWish
from asr_server.audio.vad import AT_ONCE, SpeechDetector
from asr_server.audio.window import FRAME, Samples, Window
from asr_server.audio.windows import WindowCutter
from asr_server.diarization.channels import ChannelSurvey
from asr_server.options import Options
from asr_server.transcript import AudioLimits

if TYPE_CHECKING:
    from asr_server.diarization.bleed import Separation

ONE_SPEAKER = (
    "The speakers cannot be told apart by channel, because this recording's channels do not "
    "differ. All the text is given to one speaker. To go by voice, use diarize."
)
CREDIT_PER_PAIR = 1 / 8  # seconds of audio, for each block and each two channels that are compared


class Recording:
    """A file, read as windows of speech.

    `read` and `close` block, so belong in one thread. `pace.stop` hurries them from another.
    """

    def __init__(
        self,
        file: BinaryIO,
        options: Options,
        window_seconds: float,
        limits: AudioLimits = AudioLimits(),
        opener: Callable[..., FileReader | HelperReader] = open_reader,
    ) -> None:
        self._opener = opener
        self._limits = limits
        self._file = file
        self._options = options
        self.window_seconds = window_seconds
        self.pace = Pace(limits.reading_cost)
        self._steps = self._read()
        self.duration = 0  # samples read so far
        self.is_read = False  # to its end
        self.skipped = 0  # of those, samples that are in no window
        self.warnings: list[str] = []
        self._is_surveyed = not options.has_speakers
        self.channels: list[int] = []  # that are read apart, known by the first window
        self.spoken: list[int] = []  # the channels that surely hold speech of their own

    def rewound(self) -> "Recording":
        """The same recording from its start, for a second pass that gives the same windows."""
        again = Recording(self._file, self._options, self.window_seconds, self._limits)
        again._is_surveyed = self._is_surveyed
        again.channels, again.spoken = self.channels, self.spoken
        return again

    def read(self) -> list[Window] | None:
        """The windows that a few more seconds of audio complete, or None after the end.

        Windows come in the order of their starts. Those of different speakers may overlap.
        """
        with self.pace.turn():
            return next(self._steps, None)

    def close(self) -> None:
        self._steps.close()

    def _read(self) -> Generator[list[Window]]:
        if not self._is_surveyed:
            self.channels, self._is_surveyed = (yield from self._survey_channels()), True
        by_turn = bool(self.channels)
        cutters = {
            channel: WindowCutter(self.window_seconds, self._options.detection, by_turn)
            for channel in self.channels or [0]
        }
        held: list[Window] = []  # until no other channel can have an earlier one
        kept = covered = 0

        def release(before: float) -> list[Window]:
            nonlocal kept, covered
            held.sort(key=lambda window: window.positions[0])
            ready = [window for window in held if window.positions[0] < before]
            del held[: len(ready)]
            for window in ready:
                kept += FRAME * int((window.positions >= covered).sum())
                covered = max(covered, window.positions[-1] + 1)
            return ready

        with closing(self._reader()) as reader:
            for block in _with_speech(self._voices(reader), len(cutters)):
                self.duration = reader.samples
                for (channel, cutter), voice in zip(cutters.items(), block, strict=True):
                    held += (self._tagged(window, channel) for window in cutter.feed(*voice))
                yield release(min(cutter.next_start for cutter in cutters.values()))
            self.warnings += reader.warnings
        held += (self._tagged(w, channel) for channel in cutters for w in cutters[channel].finish())
        last = release(float("inf"))
        self.skipped = max(0, self.duration - kept)
        self.is_read = True
        yield last

    def _voices(self, reader: FileReader | HelperReader) -> Iterator[Samples]:
        """Blocks of (voices, samples): the speakers' channels, or one mix of all."""
        blocks = map(without_offset, reader.blocks())
        if self.channels:
            return (found.samples for found in self._separated(b[self.channels] for b in blocks))
        return (downmix(block, reader.channel_names)[None] for block in blocks)

    def _survey_channels(self) -> Generator[list[Window], None, list[int]]:
        """A first pass over the file, to find the channels that hold different people."""
        survey = None
        with closing(self._reader()) as reader:
            several = takewhile(lambda block: len(block) > 1, reader.blocks())
            for found in self._separated(map(without_offset, several)):
                survey = survey or ChannelSurvey(len(found.samples))
                survey.add(found)
                yield []
        channels, self.spoken = (survey.speakers(), survey.spoken()) if survey else ([], [])
        if not channels and not self._options.by_voice:
            self.warnings.append(ONE_SPEAKER)
        # With fewer people than channels, someone is on two of them.
        return channels if len(channels) <= (self._options.most_speakers or len(channels)) else []

    def _reader(self) -> FileReader | HelperReader:
        wish = TrackWish(self._options.audio_track, self._options.languages)
        return self._opener(self._file, wish, self.pace, self._limits)

    def _tagged(self, window: Window, channel: int) -> Window:
        by_channel = self.channels or (self._options.has_speakers and not self._options.by_voice)
        return replace(window, channel=channel) if by_channel else window

    def _separated(self, blocks: Iterable[Samples]) -> Iterator["Separation"]:
        from asr_server.diarization.bleed import separated  # SciPy takes 30 MB

        for found in separated(blocks):
            # Separation runs a block behind, so what the reader earns cannot pay for the last.
            self.pace.earn(math.comb(len(found.samples), 2) * CREDIT_PER_PAIR)
            yield found


def _with_speech(blocks: Iterable[Samples], voices: int) -> Iterator[list[tuple[Samples, Samples]]]:
    """Each block's voices, with their probabilities of speech.

    The detector works in other threads, while this one decodes the next blocks.
    """
    detectors = [SpeechDetector() for _ in range(voices)]
    begun: deque[list[tuple[Samples, Callable[[], Samples]]]] = deque()
    for block in blocks:
        begun.append([(own, each.begin(own)) for each, own in zip(detectors, block, strict=True)])
        if len(begun) > AT_ONCE:
            yield [(samples, found()) for samples, found in begun.popleft()]
    for rest in begun:
        yield [(samples, found()) for samples, found in rest]
