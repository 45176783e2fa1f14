"""Read a script that is to be aligned: plain text, or subtitles."""

import re
from dataclasses import dataclass

from asr_server.errors import InvalidOption
from asr_server.text.words import bare, join, tidy
from asr_server.transcripts.editing.other_formats import require_prose
from asr_server.transcripts.editing.skips import without_asides
from asr_server.transcripts.editing.subtitle_file import STYLE, subtitle_file

# Marks of direction, word joiners and byte order marks. They are no part of the words.
_INVISIBLE = re.compile("[\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")


@dataclass(frozen=True)
class Passage:
    """A paragraph or a cue."""

    text: str
    cue: str | None = None  # with its line breaks and italics
    number: int = 0  # of a cue: its place in `SubtitleFile.cues`


def read_script(text: str) -> list[Passage]:
    if file := subtitle_file(text):
        cues = enumerate(cue.text for cue in file.cues)
        passages = [Passage(_one_line(STYLE.sub("", cue)), cue, number) for number, cue in cues]
    else:
        text = "\n".join(map(str.strip, _INVISIBLE.sub("", text).splitlines())).strip()
        require_prose(text)
        passages = [Passage(_one_line(paragraph)) for paragraph in re.split(r"\n\s*\n", text)]
    if not any(bare(passage.text) for passage in passages):
        raise InvalidOption("The script has no words. Send what is said, or its subtitles.", "text")
    return [passage for passage in passages if passage.text]


def spoken_text(script: list[Passage]) -> str:
    """The words that the model is to listen for."""
    return join(tidy(without_asides(passage.text)) for passage in script)


def _one_line(text: str) -> str:
    return join(map(tidy, _INVISIBLE.sub("", text).split("\n")))
