"""Recognise the formats that are not read as scripts, so that none is taken for prose."""

import re

from asr_server.errors import InvalidOption

READ = "plain text, SRT, WebVTT, ASS, SSA or SBV"
# Formats that their first characters give away.
_OPENINGS = {
    "PDF": r"%PDF-",
    "RTF": r"\{\\rtf",
    "EBU STL": r"\d{3}STL\d\d\.",
    "SCC": r"Scenarist_SCC",
    "MCC": r"File Format=MacCaption",
    "a VobSub index": r"# VobSub",
    "a Praat TextGrid": r'File type = "ooTextFile',
    "SAMI": r"(?i:<sami\b)",
    "TTML": r"(?=<)(?s:.{0,1000}?)<(?:\w+:)?tt[\s>]",
    "HTML": r"(?i:<!doctype html|<html\b)",
    "XML": r"<\?xml|<(?:transcript|timedtext|window)(?:>|\s+[\w:]+=)",
    "JSON": r'(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*[,\]]',
    "a table (CSV or TSV)": r'(?i:(?:.{0,60}[,;\t])?"?start(?:[ _]?time)?"?[,;\t]"?end(?:\b|_|t))',
}
# Formats with times at the start of a line. A verse or an hour, as in "9:30 Tea", is prose.
_LINES = {
    "LRC": r"\[\d+:\d\d[.:]\d+\](?<!:\d\d:\d\d\])",
    "MicroDVD": r"\{\d+\}\{\d*\}",
    "MPL2": r"\[\d+\]\[\d*\]",
    "TMPlayer": r"\d\d?:\d\d:\d\d[:=](?!\d\d)",
    "Spruce STL": r"(?:\d\d:){3}\d\d ?, ?\d\d:",
    "a list of Audacity labels": r"\d+[.,]\d+\t\d+[.,]\d+\t",
    "text with timestamps": r"(?:\*\*)?[\[(]\d+:\d\d|\d+:\d\d(?:$|[:.,]\d)",
}
LEAST_TIMED_LINES = 0.25  # as a share. Prose may note the time now and then


def require_prose(text: str) -> None:
    """Raise InvalidOption for another format. Its lines have no spaces at their ends."""
    if name := _format_of(text):
        raise InvalidOption(
            f"The script is {name}, which cannot be aligned. Convert it to {READ}.", "text"
        )


def _format_of(text: str) -> str | None:
    for name, opening in _OPENINGS.items():
        if re.match(opening, text):
            return name
    lines = list(filter(None, text.split("\n")))
    for name, opening in _LINES.items():
        timed = sum(map(bool, map(re.compile(opening).match, lines)))
        if timed and timed >= LEAST_TIMED_LINES * len(lines):
            return name
    return None
