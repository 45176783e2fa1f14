"""The API's fields as typed keywords. docs/api.md describes each."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from asr_server.errors import InvalidOption
from asr_server.python_api.sources import Audio
from asr_server.transcript import Quality


class Options(TypedDict, total=False):
    task: Literal["transcribe", "translate"]
    language: str | None
    languages: Sequence[str]
    quality: Quality | None
    prompt: str | None
    keywords: Sequence[str]
    replacements: Mapping[str, str]
    itn: bool
    word_timestamps: bool  # on by default
    vad_filter: bool
    chunking_strategy: Literal["auto", "none"] | Mapping[str, float]
    audio_track: int | str | None
    diarize: bool | None
    speakers: int | None
    min_speakers: int | None
    max_speakers: int | None
    channels: bool
    known_speaker_names: Sequence[str]
    known_speaker_references: Sequence[Audio]
    temperature: float
    top_p: float
    top_k: int
    seed: int | None
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    initial_prompt: str | None
    hotwords: str | Sequence[str] | None
    priority: Literal["normal", "low"]


class Layout(TypedDict, total=False):
    max_line_width: int
    max_line_count: int
    max_cue_seconds: float
    min_cue_seconds: float
    max_chars_per_second: float
    word_timestamps: bool
    include: Sequence[Literal["logprobs", "subtitles"]]


def known(given: Mapping[str, Any], names: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None. A misspelt keyword must not be passed over."""
    for name in given.keys() - names.keys():
        close = difflib.get_close_matches(name, names, n=1)
        advice = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(names)}."
        advice = 'For a beam search, use quality="accurate".' if name == "beam_size" else advice
        raise InvalidOption(f"There is no keyword {name}. {advice}", name)
    return {name: value for name, value in given.items() if value is not None}
