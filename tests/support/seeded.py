"""Small checkpoints with seeded weights, in every published layout."""

import json
import zlib
from dataclasses import asdict

import numpy as np
import torch
import transformers
import yaml
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from asr_server.models.fun_asr.card import CheckpointLayout
from asr_server.models.fun_asr.hf_names import hf_names
from asr_server.models.fun_asr.model import audio_network
from asr_server.models.fun_asr.sizes import AdaptorSize, EncoderSize

ENCODER = EncoderSize(64, attention_heads=2, linear_units=96, num_blocks=3, tp_blocks=2)
ADAPTOR = AdaptorSize(128, ffn_dim=96)
CONTROLS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|audio_start|>", "<|audio_pad|>",
            "<|audio_end|>", "<asr_text>"]  # fmt: skip
MERGES = [
    ("Ċ", "Ċ"),
    ("e", "r"),
    ("Ġ", "a"),
    ("s", "i"),
    ("Ċ", "è"),
]  # some span the prompt's joins
TEXT = {
    "model_type": "qwen3", "vocab_size": 256 + len(MERGES) + len(CONTROLS), "hidden_size": 128,
    "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4, "head_dim": 32,
    "num_key_value_heads": 2, "rope_theta": 1e6, "tie_word_embeddings": False, "eos_token_id": 263,
}  # fmt: skip

# Options and seconds of audio for each case of the parity fixtures.
CASES = [
    ({}, 1.0),
    ({"language": "zh"}, 7.31),
    ({"language": "en", "keywords": ("vLLM", "开放时间"), "itn": False}, 3.456),
]
NEW_TOKENS = 12


def sound(seconds):
    """A different warble for each length."""
    time = np.arange(round(seconds * 16_000)) / 16_000
    tone = np.sin(2 * np.pi * (200 * seconds * time + 40 * np.sin(5 * time))) * np.sin(3 * time)
    noise = np.random.RandomState(len(time)).randn(len(time))
    return (0.2 * tone + 0.01 * noise).astype(np.float32)


def seeded(expected):
    """Weights large enough that the answer depends on the audio."""
    tensors = {}
    for name, like in expected.items():
        values = np.random.RandomState(zlib.crc32(name.encode())).randn(*like.shape)
        if like.ndim == 1:
            values = 0.1 * values + name.endswith("weight")
        else:
            values *= (1.5 if "llm." in name else 1) / np.sqrt(like[0].numel())
        tensors[name] = torch.tensor(values, dtype=torch.float32)
    return tensors


def write_tokenizer(folder):
    symbols = sorted(pre_tokenizers.ByteLevel.alphabet()) + [a + b for a, b in MERGES]
    tokenizer = Tokenizer(models.BPE({symbol: n for n, symbol in enumerate(symbols)}, MERGES))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(CONTROLS)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder / "tokenizer.json")


def fun_asr_shapes(encoder, adaptor, text):
    """Every tensor of an original checkpoint, on the meta device."""
    with torch.device("meta"):
        model = audio_network(CheckpointLayout("original", encoder, adaptor, text, "", True, ()))
        model["llm"] = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**text))
    return model.state_dict()


def original_config():
    return {
        "model": "FunASRNano",
        "audio_encoder": "SenseVoiceEncoderSmall",
        "audio_encoder_conf": asdict(ENCODER),
        "audio_adaptor": "Transformer",
        "audio_adaptor_conf": asdict(ADAPTOR) | {"downsample_rate": 1, "use_low_frame_rate": True},
    }


def in_hf_names(tensors, encoder):
    renamed = {}
    for name, tensor in tensors.items():
        name = name.replace("llm.model.", "model.language_model.").removeprefix("llm.")
        targets = hf_names(name, encoder)
        renamed |= dict(zip(targets, tensor.chunk(len(targets)), strict=True))
    return renamed


def write_fun_asr(folder, layout, without=None):
    tensors = seeded(fun_asr_shapes(ENCODER, ADAPTOR, TEXT))
    tensors.pop(without, None)
    write_tokenizer(folder / "Qwen3-0.6B" if layout == "original" else folder)
    if layout == "original":
        torch.save({"state_dict": tensors}, folder / "model.pt")
        (folder / "config.yaml").write_text(yaml.safe_dump(original_config()))
        (folder / "Qwen3-0.6B/config.json").write_text(json.dumps(TEXT))
    elif layout == "vllm":
        save_file(tensors, folder / "model.safetensors")
        sizes = {"audio_encoder_conf": asdict(ENCODER), "audio_adaptor_conf": asdict(ADAPTOR)}
        (folder / "config.json").write_text(json.dumps(TEXT | sizes))
    else:
        # Written by transformers' own model, whose strict loading checks our table of names.
        config = transformers.FunAsrNanoConfig(
            audio_config={
                "hidden_size": 64, "num_attention_heads": 2, "intermediate_size": 96,
                "num_hidden_layers": 5, "num_timestamp_prediction_layers": 2,
            },
            adaptor_config={"hidden_size": 128, "intermediate_size": 32,
                            "projector_hidden_size": 96},
            text_config=dict(TEXT),
            tie_word_embeddings=False,
        )  # fmt: skip
        model = transformers.FunAsrNanoForConditionalGeneration(config)
        model.load_state_dict(in_hf_names(tensors, ENCODER))
        model.save_pretrained(folder)
    return folder
