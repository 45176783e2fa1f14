"""The passes of a model with a text decoder, through the batcher."""

import copy
from dataclasses import replace
from typing import Self

from asr_server import sampling
from asr_server.audio.window import Window
from asr_server.errors import TranscriptionFailed
from asr_server.messages import WorkItem
from asr_server.models.decoding import language
from asr_server.models.decoding.diagnose import is_clear_speech
from asr_server.models.decoding.encoding import Encoding
from asr_server.models.decoding.hypothesis import Decoded, Hypothesis
from asr_server.models.decoding.passes import Passes
from asr_server.models.decoding.placed import PlacedWord, place_words
from asr_server.models.decoding.remedies import REMEDIES
from asr_server.models.tokens.base import Encoded, Reading, SupportsTranscription
from asr_server.models.tokens.batcher import Batcher
from asr_server.models.tokens.fitting import fitted
from asr_server.options import Options, Priority, Quality
from asr_server.text.numbers import is_number
from asr_server.text.words import split_words
from asr_server.transcript import Token
from asr_server.worker.scheduler import Rank

PRECEDING_WORDS = 16  # of the last live piece, as the prompt for the next
SHORTEST_PAIRED_SECONDS = 2  # in less, pairing saves next to nothing


class TokenPasses(Passes):
    remedies = REMEDIES

    def __init__(
        self,
        item: WorkItem,
        rank: Rank,
        model: SupportsTranscription,
        batcher: Batcher,
        checks_coverage: bool,
    ) -> None:
        super().__init__(item, batcher.scheduler, checks_coverage)
        self._model, self._batcher, self._rank = model, batcher, rank
        self.aligns_roughly, self.thresholds = model.aligns_roughly, model.thresholds
        self.continues_prompt = model.continues_prompt
        self.options, self.hint_warnings = fitted(item.options, model)

    @property
    def quality(self) -> Quality:
        """The quality to work at.

        A partial result is replaced within a second, so it is not worth a beam search.
        """
        asked = self.options.quality or "balanced"
        is_partial = self.options.priority is Priority.PARTIAL
        return "balanced" if is_partial and asked == "accurate" else asked

    @property
    def _searches(self) -> bool:
        return self.quality == "accurate" and self._model.beams > 1

    def without_search(self) -> Self | None:
        embeddings_in_prompt = self._model.decoder.embeddings_in_prompt
        if not (self._searches and sampling.allows_search(self.options, embeddings_in_prompt)):
            return None
        greedy = copy.copy(self)
        greedy.options = replace(self.options, quality="balanced")
        greedy.unhinted = replace(self.unhinted, quality="balanced")
        return greedy

    async def first_encoding(self, window: Window) -> Encoded:
        """Encode a window for the first time.

        Only this one may have paired rows. What is heard again is heard in full detail.

        Only English is paired. Other languages come out worse, and are retried so often that they
        take longer too.
        """
        is_english = (self.options.languages or (self.voted,)) == ("en",)
        is_worth_it = self.quality == "fast" and window.seconds >= SHORTEST_PAIRED_SECONDS
        return await self.encode(window, pair=is_english and is_worth_it)

    async def encode(
        self, window: Window, full_context: bool = False, pair: bool = False
    ) -> Encoded:
        """Telling speech from noise, and a close call between languages, take the full context."""
        short = is_clear_speech(window) and not full_context and self.quality != "accurate"
        audio = await self._batcher.encode(
            window.samples, short, self._rank, pair and short, self._searches
        )
        detecting = not self.voted and not self.options.languages
        if audio.short and detecting and language.is_close_call(audio):
            return await self.encode(window, full_context=True)
        return audio

    async def first_decoding(
        self, window: Window, audio: Encoding, choices: language.Choices | None = None
    ) -> Decoded:
        async def best_of(choices: language.Choices) -> Hypothesis:
            found = await self.gather(
                self.decode(window, audio, self.hinted(window, code), code) for code in choices
            )
            return max(found, key=lambda h: (h.complete, h.logprob + choices.get(h.language, 0)))

        candidates = self.options.languages
        contenders = language.contenders(window, audio, candidates, self.voted)
        hypothesis = await best_of(choices or dict.fromkeys(contenders, 0))
        if candidates and hypothesis.language not in (*candidates, None):
            hypothesis = await best_of(dict.fromkeys(candidates, 0))
        return Decoded(window, audio, hypothesis)

    async def decode(
        self,
        window: Window,
        audio: Encoding,
        options: Options,
        language: str | None,
        stop_loops: bool = True,
        most_tokens: int | None = None,
    ) -> Hypothesis:
        assert isinstance(audio, Encoded)
        decoder = self._model.decoder
        prompt = self._model.prompt(audio, options, language)
        parameters = sampling.resolve(
            options,
            embeddings_in_prompt=decoder.embeddings_in_prompt,
            audio_seconds=window.seconds,
            room=most_tokens or decoder.context - len(prompt.tokens),
            stop_loops=stop_loops,
            beams=self._model.beams if self._searches and most_tokens is None else 1,
        )
        answer = await self._batcher.decode(prompt, parameters, self._rank)
        if answer.finish_reason in ("abort", "error"):
            self.counts[f"finish:{answer.finish_reason}"] += 1
            raise TranscriptionFailed(f"The engine failed on {window.extent().times}. Try again.")
        if most_tokens is None:  # a probe of a few tokens is no part of the usage
            self.counts[f"finish:{answer.finish_reason}"] += 1
            self.counts["audio_tokens"] += len(prompt.rows)
            self.counts["text_tokens"] += len(prompt.tokens) - sum(prompt.is_audio or ())
            self.counts["output_tokens"] += len(answer.tokens)
        pieces, named = self._model.read(answer.tokens)
        tokens = tuple(t for t in map(Token, answer.tokens, pieces, answer.logprobs) if t.data)
        return Hypothesis(tokens, answer.finish_reason, language or named, parameters.temperature)

    async def place(self, decoded: Decoded, roughly: bool = False) -> list[PlacedWord] | None:
        audio, hypothesis = decoded.audio, decoded.hypothesis
        assert isinstance(audio, Encoded)
        prompt = self._model.prompt(audio, self.unhinted, hypothesis.language)
        reading = Reading(audio, prompt, hypothesis.tokens, len(decoded.window.samples))
        spans = await self._batcher.align(reading, roughly, self._rank)
        return None if spans is None else place_words(decoded, spans, self.options)

    def tokens_of(self, text: str, logprob: float) -> list[Token]:
        vocabulary = self._model.vocabulary
        return [Token(id, vocabulary.bytes_of(id), logprob) for id in vocabulary.encode(text)]

    def hinted(self, window: Window, language: str | None) -> Options:
        if not is_clear_speech(window):
            return self.unhinted  # over noise, a model writes out its prompt
        if self.options != self.unhinted:
            return self.options
        prompt = self._model.default_prompt(self.options, language) + self._preceding(language)
        return replace(self.options, prompt=prompt)

    def continues_text(self, language: str | None) -> bool:
        return self._model.continues_prompt and bool(
            self.options != self.unhinted or self._preceding(language)
        )

    def _preceding(self, language: str | None) -> str:
        """The last words of the previous live piece.

        Text in another language is left out, because it would lead the model to translate. So is
        text that ends in a number: the model would repeat its digits, or skip the next ones.
        """
        if not (
            self._follows and self._follows.language == language and self._model.continues_prompt
        ):
            return ""
        words = split_words(self._follows.text)[-PRECEDING_WORDS:]
        return "" if words and is_number(words[-1], language) else "".join(words).strip()
