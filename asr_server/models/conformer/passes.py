"""A conformer's passes for one work item. It decodes by a search, and times words as it goes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from asr_server.audio.window import Window
from asr_server.messages import WorkItem
from asr_server.models.conformer.batcher import Batcher
from asr_server.models.conformer.config import LEAD_ROWS, ROW
from asr_server.models.conformer.languages import Languages
from asr_server.models.conformer.phrases import phrases_of
from asr_server.models.conformer.remedies import remedies
from asr_server.models.conformer.search import Emitted, Wanted
from asr_server.models.conformer.vocabulary import Vocabulary
from asr_server.models.decoding.encoding import Encoding, Thresholds
from asr_server.models.decoding.hypothesis import Decoded, Hypothesis
from asr_server.models.decoding.language import Choices, contenders
from asr_server.models.decoding.passes import Passes
from asr_server.models.decoding.placed import PlacedWord, place_words
from asr_server.options import Options
from asr_server.transcript import Span, Token
from asr_server.worker.scheduler import Rank

LONGEST_TOKEN_ROWS = 4  # a CTC head marks only a token's start, and it lasts until the next
LAG = ROW // 2  # samples by which both families mark a token late


@dataclass(frozen=True, eq=False)
class Rows(Encoding):
    rows: Any  # as the head has prepared them
    lead: int  # rows of silence that were put before the window
    # What each search has found, by its keywords. The last is the latest.
    found: list[tuple[tuple[str, ...], tuple[Emitted, ...]]] = field(default_factory=list)


class ConformerPasses(Passes):
    thresholds = Thresholds(low_logprob=-0.6, fluent_logprob=-0.25, brief_logprob=-0.2)

    def __init__(
        self,
        item: WorkItem,
        rank: Rank,
        batcher: Batcher,
        vocabulary: Vocabulary,
        languages: Languages,
        checks_coverage: bool,
    ) -> None:
        super().__init__(item, batcher.scheduler, checks_coverage)
        self._rank, self._batcher = rank, batcher
        self._vocabulary, self._languages = vocabulary, languages
        self.remedies = remedies(item)
        if unused := item.options.for_text_decoders:
            self.hint_warnings = (
                f"This model takes no {' or '.join(unused)}, so that was not used. Use keywords to "
                "favour words, or a Whisper model.",
            )

    async def encode(self, window: Window, full_context: bool = False) -> Rows:
        """Where the language is open, the window is read at once, since only its text tells."""
        stops_early = self.options.quality == "fast"
        lead = max(0, LEAD_ROWS - window.speech()[0].start // ROW)
        samples = np.pad(window.samples, (lead * ROW, 0))
        audio = Rows(await self._batcher.encode(samples, stops_early, self._rank), lead)
        if len(self.options.languages) == 1:
            return audio
        reading = await self.decode(window, audio, self.options, None)
        return replace(audio, languages=self._languages.odds(reading.text))

    async def first_decoding(
        self, window: Window, audio: Encoding, choices: Choices | None = None
    ) -> Decoded:
        """A language changes only the script, so the text's own is taken wherever it is sure."""
        language = contenders(window, audio, self.options.languages, self.voted)[-1] or self.voted
        if choices and language not in choices and None not in choices:
            language = max(choices, key=choices.__getitem__)
        if not language:
            reading = await self.decode(window, audio, self.options, None)
            language = self._languages.guess(reading.text, self.options.languages)
        return Decoded(window, audio, await self.decode(window, audio, self.options, language))

    async def decode(
        self,
        window: Window,
        audio: Encoding,
        options: Options,
        language: str | None,
        stop_loops: bool = True,
        most_tokens: int | None = None,
    ) -> Hypothesis:
        assert isinstance(audio, Rows)
        banned, data = self._vocabulary.foreign_to(language), self._vocabulary.data
        earlier = (found for keywords, found in audio.found if keywords == options.keywords)
        emitted = next((e for e in earlier if not any(banned[each.token] for each in e)), None)
        if emitted is None:
            wanted = Wanted(audio.rows, phrases_of(options.keywords), banned)
            emitted = await self._batcher.search(wanted, self._rank)
            emitted = tuple(each for each in emitted if data[each.token])
            self.counts.update({"finish:stop": 1, "output_tokens": len(emitted)})
            self.counts["audio_tokens"] += len(audio.rows)
        audio.found.append((options.keywords, emitted))
        tokens = tuple(Token(each.token, data[each.token], each.logprob) for each in emitted)
        return Hypothesis(tokens, "stop", language, 0)

    async def place(self, decoded: Decoded, roughly: bool = False) -> list[PlacedWord] | None:
        assert isinstance(decoded.audio, Rows)
        tokens = decoded.hypothesis.tokens
        ids = [token.id for token in tokens]
        readings = (emitted for _, emitted in decoded.audio.found)
        nearest = min(readings, key=lambda e: Levenshtein.distance(ids, [each.token for each in e]))
        spans = _spans(tokens, nearest, decoded.audio)
        return place_words(decoded, spans, self.options)

    def tokens_of(self, text: str, logprob: float) -> list[Token]:
        vocabulary = self._vocabulary
        return [Token(id, vocabulary.data[id], logprob) for id in vocabulary.encode(text)]


def _spans(tokens: Sequence[Token], emitted: Sequence[Emitted], audio: Rows) -> list[Span]:
    """Each token's samples. Tokens that the search did not find share the time between those."""
    numbers, found, rows = [-1], [0], len(audio.rows)
    early = LAG + audio.lead * ROW
    blocks = Levenshtein.opcodes([token.id for token in tokens], [each.token for each in emitted])
    for block in blocks:
        if block.tag != "delete" and block.src_start < block.src_end:
            numbers += range(block.src_start, block.src_end)
            found += (each.start for each in emitted[block.dest_start : block.dest_end])
    starts = np.interp(range(len(tokens)), [*numbers, len(tokens)], [*found, rows])
    spans, end = [], float(rows)
    for token, start in zip(reversed(tokens), starts[::-1], strict=True):
        last = min(max(end, start + 0.5), start + LONGEST_TOKEN_ROWS)
        spans.append(Span(max(0, round(start * ROW) - early), max(1, round(last * ROW) - early)))
        end = start if token.is_spoken else end
    return spans[::-1]
