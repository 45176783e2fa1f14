"""One window's story: encode, detect, decode, check, retry, align."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from asr_server import sampling
from asr_server.errors import TranscriptionFailed
from asr_server.families.base import Encoded, SupportsTranscription
from asr_server.text import split_words
from asr_server.transcript import Options, Priority, Token, seconds
from asr_server.window import Window
from asr_server.worker import checks, hints
from asr_server.worker.batcher import Batcher
from asr_server.worker.checks import Attempt
from asr_server.worker.language import contenders, vote
from asr_server.worker.messages import Job, Outcome
from asr_server.worker.segments import segments

MOST_SPLITS = 3  # so a window ends in at most 8 pieces
SHORTEST_SPLIT_SECONDS = 4
OPENING_TOKENS = 4
PRECEDING_WORDS = 16
LAST_RESORT = sampling.SamplingRequest(temperature=0.4, seed=0)  # seeded: a file has one text


class Story:
    def __init__(self, job: Job, model: SupportsTranscription, batcher: Batcher) -> None:
        self._job = job
        self._model = model
        self._batcher = batcher
        self._place = batcher.clock.place(job.options.priority, job.seconds, job.backlog)
        self._voted = job.voted
        self._options, self._trimmed = hints.fitted(job.options, model)
        self._unhinted = replace(self._options, prompt="", keywords=())
        self._counts: Counter[str] = Counter()

    async def run(self, announce_vote: Callable[[str | None], None]) -> Outcome:
        windows = self._job.windows
        heard = await asyncio.gather(*map(self._encode, windows))
        self._voted = self._voted or vote(windows, heard)
        announce_vote(self._voted)
        outcomes = await asyncio.gather(*map(self._transcribe, windows, heard))
        return sum(outcomes, Outcome((), self._trimmed, self._counts))

    async def _transcribe(self, window: Window, audio: Encoded, splits: int = 0) -> Outcome:
        attempt = await self._first_attempt(window, audio)
        too_short = checks.wants_full_context(window, audio, attempt)
        is_draft = self._options.priority is Priority.DRAFT
        if is_draft and (too_short or checks.wants_second_opinion(window, attempt)):
            return Outcome()  # not worth a retry: a better one follows
        if too_short:
            self._counts["retries"] += 1
            audio = await self._batcher.encode(window.samples, False, self._place)
            attempt = await self._first_attempt(window, audio)
        if checks.is_noise(window, audio, attempt):
            return _noise(window, attempt)
        if not checks.is_suspect(window, attempt):
            return await self._outcome(window, audio, attempt)

        self._counts["retries"] += 1
        if splits < MOST_SPLITS and window.seconds >= SHORTEST_SPLIT_SECONDS:
            pieces = await self._in_halves(window, splits + 1)
            found = sum(len(segment.tokens) for segment in pieces.segments)
            if not attempt.complete or found > 1.2 * len(attempt.tokens):
                return pieces
        return await self._outcome(window, audio, await self._last_attempt(window, audio, attempt))

    async def _first_attempt(self, window: Window, audio: Encoded) -> Attempt:
        """In the right language, and with the caller's hints unless they mislead the model."""
        candidates = self._options.languages

        async def best_of(languages: list[str | None]) -> Attempt:
            attempts = [
                await self._decode(window, audio, self._hinted(window, code), code)
                for code in languages
            ]
            return max(attempts, key=lambda attempt: (attempt.complete, attempt.logprob))

        attempt = await best_of(contenders(window, audio, candidates, self._voted))
        if candidates and attempt.language not in (*candidates, None):
            attempt = await best_of(list(candidates))
        options = self._hinted(window, attempt.language)
        if checks.wants_full_context(window, audio, attempt):
            return attempt  # that is tried before the hints are blamed
        doubted = checks.wants_second_opinion(window, attempt)
        if options != self._unhinted and (
            doubted
            or hints.may_be_echo(attempt, options)
            or await self._may_skip_opening(window, audio, attempt)
        ):
            self._counts["retries"] += 1
            plain = await self._decode(window, audio, self._unhinted, attempt.language)
            return attempt if hints.confirms(plain, attempt, options) else plain
        return attempt

    async def _may_skip_opening(self, window: Window, audio: Encoded, attempt: Attempt) -> bool:
        """Without the hints, the first few tokens are others."""
        has_words = self._options != self._unhinted or self._preceding(attempt.language)
        if not (has_words and self._model.continues_prompt):
            return False
        parameters = sampling.resolve(
            sampling.SamplingRequest(),
            embeddings_in_prompt=self._model.decoder.embeddings_in_prompt,
            audio_seconds=window.seconds,
            room=OPENING_TOKENS,
        )
        prompt = self._model.prompt(audio, self._unhinted, attempt.language)
        answer = await self._batcher.decode(prompt, parameters, self._place)
        opening = b"".join(self._model.read(answer.tokens)[0]).decode(errors="ignore")
        return not hints.opens_with(attempt, opening)

    def _hinted(self, window: Window, language: str | None) -> Options:
        if window.speech_confidence < checks.SURE_OF_SPEECH:
            return self._unhinted  # over noise, a model writes out its prompt
        if self._options != self._unhinted:
            return self._options
        prompt = self._model.default_prompt(self._options, language) + self._preceding(language)
        return replace(self._options, prompt=prompt)

    def _preceding(self, language: str | None) -> str:
        """In another language, it would lead the model to translate."""
        last = self._job.follows
        if not (last and last.language == language and self._model.continues_prompt):
            return ""
        return "".join(split_words(last.text)[-PRECEDING_WORDS:]).strip()

    async def _last_attempt(self, window: Window, audio: Encoded, attempt: Attempt) -> Attempt:
        if attempt.finish_reason == "repetition":
            # People do repeat themselves. If so, the model stops when they do.
            attempt = await self._decode(window, audio, self._unhinted, attempt.language, False)
        if attempt.complete and attempt.has_words:
            return attempt
        shaken = replace(self._unhinted, sampling=LAST_RESORT)
        second = await self._decode(window, audio, shaken, attempt.language)
        return second if second.complete and second.logprob > -1 else attempt

    async def _in_halves(self, window: Window, splits: int) -> Outcome:
        async def transcribe(half: Window) -> Outcome:
            return await self._transcribe(half, await self._encode(half), splits)

        halves = [h for h in window.halves() if h.is_speech.any() or not window.is_speech.any()]
        return sum(await asyncio.gather(*map(transcribe, halves)), Outcome())

    async def _encode(self, window: Window) -> Encoded:
        # Telling speech from noise, and close calls between languages, get the full context.
        short = self._model.short_context and window.speech_confidence >= checks.SURE_OF_SPEECH
        audio = await self._batcher.encode(window.samples, short, self._place)
        detecting = not self._voted and not self._options.languages
        if audio.short and detecting and max(audio.languages.values(), default=1) < 0.6:
            return await self._batcher.encode(window.samples, False, self._place)
        return audio

    async def _decode(
        self,
        window: Window,
        audio: Encoded,
        options: Options,
        language: str | None,
        stop_loops: bool = True,
    ) -> Attempt:
        decoder = self._model.decoder
        prompt = self._model.prompt(audio, options, language)
        parameters = sampling.resolve(
            options.sampling,
            embeddings_in_prompt=decoder.embeddings_in_prompt,
            audio_seconds=window.seconds,
            room=decoder.context - len(prompt.tokens),
            stop_loops=stop_loops,
        )
        answer = await self._batcher.decode(prompt, parameters, self._place)
        self._counts.update(
            {
                f"finish:{answer.finish_reason}": 1,
                "audio_tokens": len(prompt.rows),
                "text_tokens": len(prompt.tokens) - sum(prompt.is_audio or ()),
                "output_tokens": len(answer.tokens),
            }
        )
        if answer.finish_reason in ("abort", "error"):
            raise TranscriptionFailed(f"The engine failed on {_where(window)}. Try again.")
        pieces, named = self._model.read(answer.tokens)
        tokens = [t for t in map(Token, answer.tokens, pieces, answer.logprobs) if t.data]
        return Attempt(
            tuple(tokens), answer.finish_reason, language or named, parameters.temperature
        )

    async def _outcome(self, window: Window, audio: Encoded, attempt: Attempt) -> Outcome:
        warnings = []
        if not attempt.complete:
            attempt = attempt.without_loop()
            warnings.append(
                f"The text for {_where(window)} may be wrong or cut short: the model did not come "
                f"to an end, even on retries (finish reason: {attempt.finish_reason})."
            )
        elif checks.is_sparse(window, attempt):
            warnings.append(f"Words may be missing from {_where(window)}: little text came of it.")
        if not attempt.has_words:
            return Outcome((), tuple(warnings))
        spans = None
        if self._options.timing != "none":
            prompt = self._model.prompt(audio, self._unhinted, attempt.language)
            spans = await self._batcher.align(
                lambda: self._model.align(audio, prompt, attempt.tokens, len(window.samples)),
                self._place,
            )
            if spans is None and self._options.timing == "words":
                warnings.append(f"The words in {_where(window)} could not be timed.")
        return Outcome(segments(window, audio, attempt, spans, self._options), tuple(warnings))


def _noise(window: Window, attempt: Attempt) -> Outcome:
    if not attempt.has_words:
        return Outcome()
    return Outcome((), (f"The sound in {_where(window)} was taken for noise, and left out.",))


def _where(window: Window) -> str:
    start, end = window.extent()
    return f"{seconds(start):.1f}-{seconds(end):.1f} s"
