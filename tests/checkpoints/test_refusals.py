"""Checkpoints that would give wrong text, or none, are refused by the name of their format."""

import json
import struct

import pytest
import torch
from compressed_tensors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from ctranslate2.converters import TransformersConverter

from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints.find import find_checkpoint
from tests.support.models import load_family


def refusal(path):
    with pytest.raises(ModelLoadError) as raised:
        load_family(find_checkpoint(str(path)))
    return str(raised.value)


def test_fp8_from_compressed_tensors(original, tmp_path):
    scheme = QuantizationConfig(config_groups={"FP8_DYNAMIC": ["Linear"]}, ignore=["proj_out"])
    apply_quantization_config(original, scheme)
    for layer in original.modules():
        if hasattr(layer, "weight_scale"):
            layer.weight_scale.data = layer.weight.abs().amax(1, keepdim=True) / 448
    compressor = ModelCompressor.from_pretrained_model(original)
    compressor.compress_model(original)
    original.save_pretrained(tmp_path)
    assert "quantised" in refusal(tmp_path) and "float8_e4m3fn" in refusal(tmp_path)
    compressor.update_config(tmp_path)
    assert "quantised (compressed-tensors, float-quantized)" in refusal(tmp_path)


def test_a_quantisation_that_only_the_config_states(original, tmp_path):
    original.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    stated = {"quantization_config": {"quant_method": "bitsandbytes", "load_in_4bit": True}}
    (tmp_path / "config.json").write_text(json.dumps(config | stated))
    assert "quantised (bitsandbytes)" in refusal(tmp_path)


def test_ctranslate2(checkpoint, tmp_path):
    folder = TransformersConverter(str(checkpoint.folder)).convert(str(tmp_path / "converted"))
    for path in (folder, f"{folder}/model.bin"):
        assert "CTranslate2" in refusal(path) and "openai/whisper-small" in refusal(path)


@pytest.mark.parametrize("name", ["ggml-tiny.bin", "renamed.bin"])
def test_ggml(tmp_path, name):
    """The header that whisper.cpp's converter writes: its magic number, then tiny's sizes."""
    sizes = (51_865, 1500, 384, 6, 4, 448, 384, 6, 4, 80, 1)
    (tmp_path / name).write_bytes(struct.pack("12i", 0x67676D6C, *sizes))
    assert "ggml (whisper.cpp)" in refusal(tmp_path / name)


def test_openais_own_format(original, tmp_path):
    saved = {"dims": {"n_mels": 80, "n_vocab": 51_865}, "model_state_dict": original.state_dict()}
    torch.save(saved, tmp_path / "tiny.pt")
    for path in (tmp_path, tmp_path / "tiny.pt"):
        assert "OpenAI's .pt" in refusal(path) and "convert_openai_to_hf" in refusal(path)
