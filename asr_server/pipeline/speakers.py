"""Give a recording's segments their speakers: by channel where those differ, and by voice."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING

from asr_server.audio.recording import Recording
from asr_server.audio.window import Window
from asr_server.diarization.names import Speaker, SpeakerNames
from asr_server.diarization.references import KeptSample, reference_windows
from asr_server.diarization.snippets import SpeakerModel
from asr_server.errors import ModelLoadError
from asr_server.messages import Outcome, WorkItem
from asr_server.options import Options
from asr_server.pipeline.flow import Flow, Origin
from asr_server.pool.model import Lease, Model
from asr_server.transcript import Turn

if TYPE_CHECKING:
    from asr_server.diarization.diarizer import Diarizer

NO_VOICES = (
    "Each channel was taken for one speaker, since the model that tells voices apart could not be "
    "fetched. People who share a channel are shown as one."
)
WORDLESS_CHANNEL = (
    "Each channel was taken for one speaker, to fit the count or the names, and a channel had no "
    "words. If people share a channel, send diarize with no count and no names."
)

log = logging.getLogger(__name__)


class SpeakerLabeller:
    """Adds speakers to the outcomes of a flow.

    Who is who is known only once every window has been heard. Until then, text must wait.
    """

    def __init__(self, model: Model, options: Options, recording: Recording) -> None:
        self._model, self._options, self._recording = model, options, recording
        self._names = SpeakerNames(options)
        self._speaker_model: SpeakerModel | None = None
        self._diarizer: Diarizer | None = None
        self._has_no_model = False
        self._turns: list[Turn] = []  # from the words, where no voice was listened to
        self._worded: set[int | None] = set()  # the channels that have had words

    async def model_for(self, window: Window) -> SpeakerModel | None:
        """The model that is to find the window's snippets, or None if they are not needed."""
        options = self._options
        channels_may_do = (
            window.channel is not None
            and options.fewest_speakers <= len(self._recording.channels)
            and not options.known_speaker_references
        )
        if not options.by_voice or self._has_no_model or (channels_may_do and self._is_one_each):
            return None
        try:
            return await self._use_model()
        except ModelLoadError as error:
            if not channels_may_do:
                raise
            log.warning("%s Each channel is taken for one speaker.", error)
            self._has_no_model = True
            return None

    async def _use_model(self) -> SpeakerModel:
        """One model hears the whole recording, though a better one may arrive meanwhile."""
        current = await self._model.speaker_model.get()
        speaker_model = self._speaker_model = self._speaker_model or current
        if not self._diarizer:
            from asr_server.diarization.diarizer import Diarizer  # SciPy takes 30 MB

            self._diarizer = Diarizer(self._options, self._names, speaker_model)
        return speaker_model

    @property
    def _is_one_each(self) -> bool:
        """Whether the caller has said, in one way or another, that each channel is a person."""
        options, count = self._options, len(self._recording.channels)
        is_named = (
            len(options.known_speaker_names) == count and not options.known_speaker_references
        )
        is_said = options.channels or is_named or options.most_speakers == count
        return is_said and options.fewest_speakers <= count and not self._maybe_noise

    @property
    def _maybe_noise(self) -> set[int]:
        """The channels in use that count as a person only if a voice is found on them."""
        recording = self._recording
        return set() if self._options.channels else {*recording.channels} - {*recording.spoken}

    async def hear_references(self, lease: Lease) -> None:
        """Embed the known speakers' samples. Do it first, so that a bad one is refused at once."""
        options, samples = self._options, self._options.known_speaker_references
        if not samples:
            return
        kept = [sample.heard if isinstance(sample, KeptSample) else {} for sample in samples]
        plain, limits = Options(priority=options.priority), self._model.limits
        new = [number for number, heard in enumerate(kept) if not heard]
        found = await asyncio.to_thread(reference_windows, options, limits, new)
        speech, model = dict(zip(new, found, strict=True)), await self._use_model()
        for number, (name, heard) in enumerate(zip(options.known_speaker_names, kept, strict=True)):
            if model not in heard:
                windows = (
                    speech.get(number)
                    or (await asyncio.to_thread(reference_windows, options, limits, [number]))[0]
                )
                item = WorkItem(tuple(windows), plain, None, transcribe=False, speaker_model=model)
                heard[model] = [each.voices for each in await lease.run(item) if each.voices]
            for snippets in heard[model]:
                assert self._diarizer
                self._diarizer.add_reference(snippets, name)

    async def hear_ahead(self, flow: Flow) -> None:
        """A pass for the voices alone, after which text can be labelled as it comes."""
        async with aclosing(flow.outcomes()) as outcomes:
            async for origin, outcome in outcomes:
                self._hear(origin, outcome)
        await self._settle()

    async def labelled(self, flow: Flow) -> AsyncGenerator[tuple[Origin, Outcome]]:
        """The flow's outcomes. For one that must wait, an empty one shows the progress."""
        held = []
        async with aclosing(flow.outcomes()) as outcomes:
            async for origin, outcome in outcomes:
                if self._hear(origin, outcome):
                    held.append((origin, replace(outcome, voices=None)))
                    yield origin, Outcome()
                else:
                    yield origin, self._labelled(origin, outcome)
        if held:
            await self._settle()
        for origin, outcome in held:
            yield origin, self._labelled(origin, outcome)
            await asyncio.sleep(0)  # hours of words would hold up other requests

    async def turns(self) -> tuple[Turn, ...]:
        """Who speaks when, once all outcomes are labelled."""
        found = await asyncio.to_thread(self._diarizer.turns) if self._diarizer else []
        return tuple(sorted(found + self._turns))

    def all_turns(self) -> list[Turn]:
        """Who is heard when, with words or without, after `hear_ahead`."""
        self._reserve_names(None)
        return self._diarizer.turns(with_text=False) if self._diarizer else []

    @property
    def warnings(self) -> list[str]:
        if self._has_no_model:
            return [NO_VOICES]
        if self._diarizer:
            return self._diarizer.warnings()
        # A song or a murmur can pass for speech, and then it took the place of a person.
        is_short = 0 < len(self._worded) < len(self._recording.channels)
        return [WORDLESS_CHANNEL] if is_short and not self._options.channels else []

    def _hear(self, origin: Origin, outcome: Outcome) -> bool:
        if outcome.voices is None:
            return False
        is_noise = origin.channel in self._maybe_noise and not len(outcome.voices.spans)
        if self._diarizer and not is_noise:
            self._diarizer.add(outcome.voices, origin.channel)
        return True

    async def _settle(self) -> None:
        if self._diarizer:
            count = len(self._recording.channels) if self._is_one_each else None
            await asyncio.to_thread(self._diarizer.settle, count)

    def _reserve_names(self, channel: int | None) -> None:
        """Give the channels their names, unless all the people share one, as in a mono file."""
        counts = list(self._diarizer.voice_counts.values()) if self._diarizer else [1]
        in_use, spoken = self._recording.channels, self._recording.spoken
        if not in_use and len(spoken) == sum(counts) == 1:
            self._names.place_alone(Speaker(channel), spoken[0])
        elif len(counts) != 1 or counts == [1] or self._options.channels:
            self._names.reserve(in_use)

    def _labelled(self, origin: Origin, outcome: Outcome) -> Outcome:
        segments = list(outcome.segments)
        if segments:
            self._worded.add(origin.channel)
        self._reserve_names(origin.channel)
        if self._diarizer:
            segments = self._diarizer.label(segments, origin.channel)
        elif origin.channel is not None:
            name = self._names.of(Speaker(origin.channel))
            segments = [segment.spoken_by(name) for segment in segments]
        if not (self._diarizer and self._diarizer.has_turns(origin.channel)):
            self._turns += (Turn(s.start, s.end, s.speaker) for s in segments if s.speaker)
        return replace(outcome, segments=tuple(segments))
