"""From Python's keywords to the options. A misspelt keyword is an error."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from asr_server import fields
from asr_server.errors import InvalidOption
from asr_server.options import Options
from asr_server.python_api.sources import opened

OPTIONS = [*(name for name in fields.names(Options) if name != "model"), "task", "word_timestamps"]


def options_in(keywords: Mapping[str, Any]) -> Options:
    """The options that the keywords give. It blocks, to read any voice samples."""
    given = known(keywords, OPTIONS)
    if (task := given.get("task", "transcribe")) not in ("transcribe", "translate"):
        raise InvalidOption('task must be "transcribe" or "translate".', "task")
    if isinstance(given.get("hotwords"), str):
        given["hotwords"] = [given["hotwords"]]
    if samples := voice_samples(given):
        given = {"diarize": True} | given | {"known_speaker_references": samples}
    is_timed = given.get("word_timestamps", True)
    return replace(
        fields.parse(Options, given), task=task, timing="segments" if is_timed else "none"
    )


def voice_samples(keywords: Mapping[str, Any]) -> list[bytes]:
    found = []
    for reference in keywords.get("known_speaker_references") or ():
        with opened(reference) as file:
            file.seek(0)
            found.append(file.read())
    return found


def known(given: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """The keywords whose value is not None. Each must be one of `names`."""
    for name in given.keys() - names:
        close = difflib.get_close_matches(name, names, n=1)
        advice = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(names)}."
        advice = 'For a beam search, use quality="accurate".' if name == "beam_size" else advice
        raise InvalidOption(f"There is no keyword {name}. {advice}", name)
    return {name: value for name, value in given.items() if value is not None}
