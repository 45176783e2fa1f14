"""Fields of other speech servers that this one does not apply. None is ignored in silence."""

import re
from collections.abc import Iterable
from typing import Any

from asr_server.errors import InvalidOption

_SPEAKERS = "Use response_format=diarized_json, which tells speakers apart by channel."
_VAD = "Use chunking_strategy, with threshold, prefix_padding_ms and silence_duration_ms."
_ADVICE = {
    "beam_size best_of patience length_penalty use_beam_search num_beams": (
        "Decoding is greedy, or sampled if you set temperature."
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
    "diarize diarization diarize_model speaker_labels speakers num_speakers min_speakers "
    "max_speakers speakers_expected tinydiarize spk": _SPEAKERS,
    "multichannel dual_channel": "Use channels=true.",
    "task translate to_language target_lang": "For English, use /v1/audio/translations.",
    "output output_format format": "Use response_format.",
    "lang language_code source_lang": "Use language.",
    "hotword keyterm keyterms word_boost": "Use keywords[].",
    "timestamps return_timestamps align": "Use timestamp_granularities[] with verbose_json.",
    "max_len max_words_per_line": "Use max_line_width and max_line_count.",
    "use_itn numerals": "Use itn.",
    "no_repeat_ngram_size min_p suppress_tokens": "Use repetition_penalty, top_p or top_k.",
    "max_tokens max_new_tokens max_completion_tokens": "The limit follows the audio's length.",
    "clip_timestamps offset_t duration": "The whole file is transcribed, so cut it first.",
}
_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}
_HIDING = re.compile(r"redact|profan|censor|anonymi[sz]|(?<![a-z])pii|suppress_regex")
_OFF = {"", "false", "0", "no", "off", "none", "null", "[]", "{}", "raw", "transcribe", "-1"}


def check_peer_fields(fields: Iterable[tuple[str, Any]], translate: bool = False) -> list[str]:
    """Warnings for the fields that ask for something. One that asks to hide text is refused."""
    warnings = []
    for key, value in fields:
        said, name = str(value)[:20].strip().lower(), key.lower().partition("[")[0]
        if said in _OFF or (translate and name in ("task", "translate")):
            continue
        if _HIDING.search(key.lower()):
            raise InvalidOption(
                f"{key[:60]} asks to hide part of the text, which this server cannot do. Remove "
                "the field to get the whole text, and filter that yourself.",
                key[:60],
            )
        if advice := _BY_NAME.get(name):
            warnings.append(f"The field {name} was not applied. {advice}")
    return list(dict.fromkeys(warnings))
