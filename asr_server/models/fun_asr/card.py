"""One description of a Fun-ASR checkpoint, from any of its three published layouts."""

from dataclasses import dataclass
from typing import Any, Literal

import yaml

from asr_server.errors import ModelLoadError
from asr_server.models.base import Capabilities, Recognizer
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.fun_asr.sizes import AdaptorSize, CtcSize, EncoderSize
from asr_server.settings import Settings
from asr_server.worker.scheduler import Scheduler

# As the prompt must spell them. Nano knows the first three, MLT-Nano all.
LANGUAGE_NAMES = {
    "zh": "中文", "en": "英文", "ja": "日文", "yue": "粤语", "ko": "韩文", "vi": "越南语",
    "id": "印尼语", "th": "泰语", "ms": "马来语", "tl": "菲律宾语", "ar": "阿拉伯语",
    "hi": "印地语", "bg": "保加利亚语", "hr": "克罗地亚语", "cs": "捷克语", "da": "丹麦语",
    "nl": "荷兰语", "et": "爱沙尼亚语", "fi": "芬兰语", "el": "希腊语", "hu": "匈牙利语",
    "ga": "爱尔兰语", "lv": "拉脱维亚语", "lt": "立陶宛语", "mt": "马耳他语", "pl": "波兰语",
    "pt": "葡萄牙语", "ro": "罗马尼亚语", "sk": "斯洛伐克语", "sl": "斯洛文尼亚语", "sv": "瑞典语",
}  # fmt: skip
CTC_VOCABULARY = "multilingual.tiktoken"
WINDOW_SECONDS = 15  # on longer audio the model is reported to drop text


@dataclass(frozen=True)
class CheckpointLayout:
    kind: Literal["original", "vllm", "hf"]
    encoder: EncoderSize
    adaptor: AdaptorSize
    text: dict[str, Any]  # the decoder's config
    tokenizer_folder: str
    low_frame_rate: bool  # only the first ceil(T / 8) rows reach the decoder
    languages: tuple[str, ...]


def recognises(checkpoint: Checkpoint) -> bool:
    config = checkpoint.json("config.json")
    return (
        config.get("model_type") == "fun_asr_nano"
        or "audio_encoder_conf" in config
        or _original_config(checkpoint).get("model") == "FunASRNano"
    )


def completed(checkpoint: Checkpoint) -> Checkpoint:
    return checkpoint


def capabilities(checkpoint: Checkpoint) -> Capabilities:
    return Capabilities(
        languages=read_layout(checkpoint).languages,
        window_seconds=WINDOW_SECONDS,
        word_times=ctc_size(checkpoint) is not None,
        itn_switch=True,
        writes_cache=True,  # the decoder, as vLLM takes it
    )


def load(checkpoint: Checkpoint, settings: Settings, scheduler: Scheduler) -> Recognizer:
    from asr_server.models.fun_asr.model import Model
    from asr_server.models.tokens.recognizer import TokenRecognizer

    return TokenRecognizer(Model, checkpoint, settings, scheduler)


def read_layout(checkpoint: Checkpoint) -> CheckpointLayout:
    config = checkpoint.json("config.json")
    kind: Literal["original", "vllm", "hf"]
    folder = ""
    if config.get("model_type") == "fun_asr_nano" and "text_config" in config:
        kind, text, config = "hf", config["text_config"], config | _from_hf(config)
    elif "audio_encoder_conf" in config and "hidden_size" in config:
        kind, text, config = "vllm", config, _original_config(checkpoint) | config
    else:
        kind, config = "original", _original_config(checkpoint)
        # The config names this folder by a path on its author's machine.
        found = sorted(file.parent.name for file in checkpoint.folder.glob("*/config.json"))
        if not found:
            raise ModelLoadError(
                f"{checkpoint.name} lacks its decoder's folder, such as Qwen3-0.6B with a "
                "config.json. Fetch the whole checkpoint."
            )
        folder = next((name for name in found if name.startswith("Qwen")), found[0])
        text = checkpoint.json(f"{folder}/config.json")
    adaptor = config.get("audio_adaptor_conf", {})
    _refuse_variants(checkpoint, config)
    # The converted layouts lost this flag. Nano has it on, and MLT-Nano off.
    multilingual = "mlt" in checkpoint.name.rstrip("/").rpartition("/")[2].lower()
    stated = adaptor.get("use_low_frame_rate", config.get("use_low_frame_rate"))
    low_frame_rate = (kind != "original" and not multilingual) if stated is None else stated
    known = tuple(LANGUAGE_NAMES)[: 3 if low_frame_rate and not multilingual else None]
    return CheckpointLayout(
        kind,
        EncoderSize(**_fields(EncoderSize, config["audio_encoder_conf"])),
        AdaptorSize(**_fields(AdaptorSize, adaptor) | {"llm_dim": text["hidden_size"]}),
        text,
        folder,
        low_frame_rate,
        tuple(config.get("languages", known)),
    )


def ctc_size(checkpoint: Checkpoint) -> CtcSize | None:
    """The CTC head, if it is all there. Most copies describe it in the config but lack it."""
    config = _original_config(checkpoint)
    if "ctc_decoder_conf" not in config or not (checkpoint.folder / CTC_VOCABULARY).exists():
        return None
    decoder = AdaptorSize(**_fields(AdaptorSize, config["ctc_decoder_conf"]))
    present = sum(name.startswith(("ctc.", "ctc_decoder.")) for name in checkpoint.tensor_names())
    whole = present == 6 + 16 * decoder.n_layer  # three linear maps, and 16 tensors a layer
    return CtcSize(decoder, config.get("ctc_vocab_size", 60_515)) if whole else None


def _fields(size: type, config: dict[str, Any]) -> dict[str, Any]:
    return {name: config[name] for name in size.__annotations__ if name in config}


def _from_hf(config: dict[str, Any]) -> dict[str, Any]:
    audio, adaptor = config["audio_config"], config["adaptor_config"]
    late = audio["num_timestamp_prediction_layers"]
    return {
        "audio_encoder_conf": {
            "output_size": audio["hidden_size"],
            "attention_heads": audio["num_attention_heads"],
            "linear_units": audio["intermediate_size"],
            "num_blocks": audio["num_hidden_layers"] - late,
            "tp_blocks": late,
            "kernel_size": audio["fsmn_kernel_size"],
        },
        "audio_adaptor_conf": {
            "ffn_dim": adaptor["projector_hidden_size"],
            "n_layer": adaptor["num_hidden_layers"],
            "attention_heads": adaptor["num_attention_heads"],
        },
    }


def _refuse_variants(checkpoint: Checkpoint, config: dict[str, Any]) -> None:
    """Options that change the result but no tensor's shape, so strict loading would miss them."""
    for section, name, supported in [
        ("audio_encoder_conf", "sanm_shfit", 0),  # sic
        ("audio_encoder_conf", "normalize_before", True),
        ("frontend_conf", "cmvn_file", None),
        ("frontend_conf", "lfr_n", 6),
        ("frontend_conf", "window", "hamming"),
        ("llm_conf", "use_lora", False),
    ]:
        if (value := config.get(section, {}).get(name, supported)) != supported:
            raise ModelLoadError(
                f"{checkpoint.name} sets {section}.{name} to {value!r}, and only {supported!r} "
                "is supported, as in the published checkpoints."
            )


def _original_config(checkpoint: Checkpoint) -> dict[str, Any]:
    file = checkpoint.folder / "config.yaml"
    try:
        return dict(yaml.safe_load(file.read_bytes())) if file.exists() else {}
    except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
        raise ModelLoadError(f"Cannot read {file}: {error}. Fetch the model again.") from None
