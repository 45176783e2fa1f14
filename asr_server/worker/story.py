"""One window's story: encode, detect, decode, check, retry."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from asr_server import sampling
from asr_server.errors import TranscriptionFailed
from asr_server.families.base import Encoded, SupportsTranscription
from asr_server.transcript import Options, Segment, Token, seconds
from asr_server.window import Window
from asr_server.worker.batcher import Batcher
from asr_server.worker.checks import Attempt, is_noise, is_sparse
from asr_server.worker.hints import fitted
from asr_server.worker.messages import Job, Outcome

MOST_SPLITS = 3  # so a window ends in at most 8 pieces
SHORTEST_SPLIT_SECONDS = 4
LAST_RESORT = sampling.SamplingRequest(temperature=0.4, seed=0)  # seeded: a file has one text


class Story:
    def __init__(self, job: Job, model: SupportsTranscription, batcher: Batcher) -> None:
        self._job = job
        self._model = model
        self._batcher = batcher
        self._language = job.voted
        self._options, self._trimmed = fitted(job.options, model)

    async def run(self, announce_vote: Callable[[str | None], None]) -> Outcome:
        windows = self._job.windows
        heard = await asyncio.gather(*map(self._encode, windows))
        self._language = self._language or vote(windows, heard, self._job.options.languages)
        announce_vote(self._language)
        return sum(
            await asyncio.gather(*map(self._transcribe, windows, heard)), Outcome((), self._trimmed)
        )

    async def _transcribe(self, window: Window, audio: Encoded, splits: int = 0) -> Outcome:
        options = self._options
        attempt = await self._decode(window, audio, options)
        if is_noise(window, audio, attempt):
            return _noise(window, attempt)
        if attempt.complete and not is_sparse(window, attempt):
            return self._outcome(window, audio, attempt)

        if splits < MOST_SPLITS and window.seconds >= SHORTEST_SPLIT_SECONDS:
            pieces = await self._in_halves(window, splits + 1)
            found = sum(len(segment.tokens) for segment in pieces.segments)
            if not attempt.complete or found > 1.2 * len(attempt.tokens):
                return pieces
        if attempt.finish_reason == "repetition":
            # People do repeat themselves. If so, the model stops when they do.
            attempt = await self._decode(window, audio, options, stop_loops=False)
        if not attempt.complete or not attempt.has_words:
            shaken = replace(options, sampling=LAST_RESORT)
            second = await self._decode(window, audio, shaken)
            attempt = second if second.complete and second.logprob > -1 else attempt
        return self._outcome(window, audio, attempt)

    async def _in_halves(self, window: Window, splits: int) -> Outcome:
        async def transcribe(half: Window) -> Outcome:
            return await self._transcribe(half, await self._encode(half), splits)

        halves = [h for h in window.halves() if h.is_speech.any() or not window.is_speech.any()]
        return sum(await asyncio.gather(*map(transcribe, halves)), Outcome())

    async def _encode(self, window: Window) -> Encoded:
        return await self._batcher.encode(window.samples, self._job.due)

    async def _decode(
        self, window: Window, audio: Encoded, options: Options, stop_loops: bool = True
    ) -> Attempt:
        decoder = self._model.decoder
        prompt = self._model.prompt(audio, options, self._language)
        parameters = sampling.resolve(
            options.sampling,
            embeddings_in_prompt=decoder.embeddings_in_prompt,
            audio_seconds=window.seconds,
            room=decoder.context - len(prompt.tokens),
            stop_loops=stop_loops,
        )
        answer = await self._batcher.decode(prompt, parameters, self._job.due)
        if answer.finish_reason in ("abort", "error"):
            raise TranscriptionFailed(f"The engine failed on {_where(window)}. Try again.")
        pieces, named = self._model.read(answer.tokens)
        tokens = [t for t in map(Token, answer.tokens, pieces, answer.logprobs) if t.data]
        return Attempt(
            tuple(tokens), answer.finish_reason, self._language or named, parameters.temperature
        )

    def _outcome(self, window: Window, audio: Encoded, attempt: Attempt) -> Outcome:
        warnings = []
        if not attempt.complete:
            attempt = attempt.without_loop()
            warnings.append(
                f"The text for {_where(window)} may be wrong or cut short: the model did not come "
                f"to an end, even on retries (finish reason: {attempt.finish_reason})."
            )
        elif is_sparse(window, attempt):
            warnings.append(f"Words may be missing from {_where(window)}: little text came of it.")
        if not attempt.has_words:
            return Outcome((), tuple(warnings))
        no_speech = audio.no_speech_prob
        segment = Segment(
            *window.extent(),
            text=attempt.text,
            language=attempt.language,
            tokens=attempt.tokens,
            temperature=attempt.temperature,
            no_speech_prob=1 - window.speech_confidence if no_speech is None else no_speech,
            finish_reason=attempt.finish_reason,
        )
        return Outcome((segment,), tuple(warnings))


def vote(
    windows: Sequence[Window], heard: Sequence[Encoded], candidates: Sequence[str]
) -> str | None:
    """The likeliest language, each window counting by its seconds of believable speech."""
    tally: dict[str, float] = defaultdict(float)
    for window, audio in zip(windows, heard, strict=True):
        weight = (window.speech_seconds or window.seconds) * (1.01 - (audio.no_speech_prob or 0))
        for language, probability in audio.languages.items():
            tally[language] += weight * probability
    return max(candidates or tally, key=lambda language: tally[language]) if tally else None


def _noise(window: Window, attempt: Attempt) -> Outcome:
    if not attempt.has_words:
        return Outcome()
    return Outcome((), (f"The sound in {_where(window)} was taken for noise, and left out.",))


def _where(window: Window) -> str:
    start, end = window.extent()
    return f"{seconds(start):.1f}-{seconds(end):.1f} s"
