"""Markdown for reading: paragraphs, each with its speaker and the time at which it starts."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from asr_server.text.words import columns, ends_sentence
from asr_server.transcript import SAMPLE_RATE, Segment, Transcript, Word
from asr_server.transcripts.segments import running_words

# A paragraph ends at the first word that meets one of these rows. Each has the least width so far
# in columns, the least pause after the word in seconds, and whether it must end a sentence.
_BREAKS = (
    (0, 5.0, False),
    (80, 2.0, True),
    (350, 0.7, True),
    (600, 0.0, True),
    (900, 0.3, False),  # these two are for text that has no punctuation
    (1200, 0.0, False),
)
_MARKUP = re.compile(r"[\\`*_\[\]<>~|$]|&(?=#?\w+;)")


def markdown(transcript: Transcript) -> str:
    blocks = []
    for speaker, segments in groupby(transcript.segments, lambda segment: segment.speaker):
        for words in paragraphs(list(segments)):
            who = f"**{_escaped(speaker)}** " if speaker else ""
            text = _escaped("".join(word.text for word in words))
            blocks.append(f"{who}({clock(words[0].start)}) {text}\n")
    return "\n".join(blocks)


def paragraphs(segments: Sequence[Segment]) -> Iterator[list[Word]]:
    words: list[Word] = []
    width = 0
    for word in running_words(segments):
        if words and _ends_paragraph(width, words[-1], word, segments[0].language):
            yield words
            words, width = [], 0
        words.append(word)
        width += columns(word.text)
    yield words


def _ends_paragraph(width: int, word: Word, following: Word, language: str | None) -> bool:
    is_end = ends_sentence(word.text, following.text, language)
    pause = max(0, following.start - word.end) / SAMPLE_RATE
    return any(
        width >= least_width and pause >= least_pause and (is_end or not ended)
        for least_width, least_pause, ended in _BREAKS
    )


def _escaped(text: str) -> str:
    """The text with its inline markup escaped. It never starts a line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def clock(samples: int) -> str:
    seconds = samples // SAMPLE_RATE
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
