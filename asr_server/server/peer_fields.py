"""Fields of other speech servers that this one does not apply. None is ignored in silence."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from asr_server.errors import InvalidOption
from asr_server.server.forms import NAMES

_VAD = "Use chunking_strategy, with threshold, prefix_padding_ms and silence_duration_ms."
_ADVICE = {
    "beam_size best_of patience length_penalty use_beam_search num_beams": (
        "For a beam search, use quality=accurate."
    ),
    "temperature_inc temperature_increment_on_fallback compression_ratio_threshold entropy_thold "
    "log_prob_threshold logprob_threshold logprob_thold hallucination_silence_threshold": (
        "Suspect text is retried automatically, and named in warnings if it stays so."
    ),
    "condition_on_previous_text max_context prefix carry_initial_prompt": (
        "Use prompt, which applies to every window."
    ),
    "vad_parameters vad_options vad_threshold vad_onset vad_offset no_speech_threshold "
    "no_speech_thold min_silence_duration_ms speech_pad_ms chunk_length chunk_size": _VAD,
    "diarization diarize_model speaker_labels tinydiarize spk": "Use diarize=true.",
    "num_speakers speakers_expected": "Use speakers.",
    "multichannel dual_channel": "Use channels=true.",
    "task translate to_language target_lang": (
        "For English, use /v1/audio/translations, or task=translate in a job."
    ),
    "output output_format format": "Use response_format.",
    "lang language_code source_lang": "Use language.",
    "hotword keyterm keyterms word_boost": "Use keywords[].",
    "timestamps return_timestamps without_timestamps align": "Use timestamp_granularities[].",
    "max_len max_words_per_line": "Use max_line_width and max_line_count.",
    "use_itn numerals suppress_numerals": "Use itn.",
    "vad": "Use vad_filter.",
    "punctuate": "The text has the model's own punctuation.",
    "no_repeat_ngram_size min_p suppress_tokens": "Use repetition_penalty, top_p or top_k.",
    "max_tokens max_new_tokens max_completion_tokens": "The limit follows the audio's length.",
    "clip_timestamps offset_t duration": "The whole file is transcribed, so cut it first.",
}
_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}
_HIDING = re.compile(r"redact|profan|censor|anonymi[sz]|(?<![a-z])pii|suppress_regex")
_SHOWING = re.compile(r"(no|un|allow|disable)[_-]?(redact|profan|censor)")
_OFF = {"", "false", "0", "no", "off", "none", "null", "[]", "{}", "raw", "transcribe", "-1"}
_ON_HERE = {"use_itn", "numerals", "vad", "punctuate"}  # these ask for something when they are off


def check_peer_fields(fields: Iterable[tuple[str, Any]], translate: bool = False) -> list[str]:
    """Warnings for the fields that ask for something. One that asks to hide text is refused."""
    warnings = []
    for key, value in fields:
        name = key.lower().partition("[")[0]
        if name != "replacements":
            refuse_hiding(key, value)
        asks = _is_off(value) and value != "" if name in _ON_HERE else not _is_off(value)
        if asks and name in _BY_NAME and not (translate and name in ("task", "translate")):
            warnings.append(f"The field {name} was not applied. {_BY_NAME[name]}")
    return list(dict.fromkeys(warnings))


def _is_off(value: Any) -> bool:
    return str(value)[:20].strip().lower() in _OFF


def refuse_hiding(key: str, value: Any, depth: int = 4) -> None:
    """Refuse a field that asks to hide text, at any depth.

    Some services take all their options in one field, as a JSON object.
    """
    if _HIDING.search(key.lower()) and not _SHOWING.match(key.lower()) and not _is_off(value):
        raise InvalidOption(
            f"{key[:60]} asks to hide part of the text, which this server cannot do. Remove "
            "the field to get the whole text, and filter that yourself.",
            key[:60],
        )
    if isinstance(value, str) and key not in NAMES:
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    for inner in value.items() if depth and isinstance(value, dict) else ():
        refuse_hiding(*inner, depth - 1)
