"""Parity with transformers' Qwen3-ASR, on a small seeded checkpoint."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file

from asr_server.models.checkpoints.find import find_checkpoint
from asr_server.models.qwen3_asr.network import AudioTower
from asr_server.options import Options
from tests.support import seeded
from tests.support.models import generate, load_family, start_engine

AUDIO = {"encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 96, "d_model": 64,
         "downsample_hidden_size": 8, "output_dim": 128}  # fmt: skip
CHAT = (
    "<|im_start|>system\n{}<|im_end|>\n<|im_start|>user\n<|audio_start|>{}<|audio_end|><|im_end|>\n"
    "<|im_start|>assistant\n{}"
)
# Seconds, options, language, and what those should put in the prompt.
CASES = [
    (0.3, Options(), None, "", ""),
    (8.0, Options(), "de", "", "language German<asr_text>"),
    (19.37, Options(prompt="A talk.", keywords=("a", "b")), None, "A talk.\na, b", ""),
]
ORIGINAL_NAMES = {
    "model.audio_tower.": "thinker.audio_tower.",
    "model.multi_modal_projector.linear_": "thinker.audio_tower.proj",
    "model.language_model.": "thinker.model.",
    "lm_head.": "thinker.lm_head.",
}


@pytest.fixture(scope="module")
def reference():
    config = transformers.Qwen3ASRConfig(
        audio_config=dict(AUDIO),
        text_config=dict(seeded.TEXT),
        audio_token_id=seeded.TEXT["vocab_size"] - 3,
        eos_token_id=seeded.TEXT["eos_token_id"],
        pad_token_id=0,
        tie_word_embeddings=False,
    )
    model = transformers.Qwen3ASRForConditionalGeneration(config).eval()
    model.load_state_dict(seeded.seeded(model.state_dict()))
    return model


def write(reference, folder, layout):
    seeded.write_tokenizer(folder)
    if layout == "hf":
        reference.save_pretrained(folder)
    else:
        tensors = {
            new + name.removeprefix(old): tensor
            for name, tensor in reference.state_dict().items()
            for old, new in ORIGINAL_NAMES.items()
            if name.startswith(old)
        }
        save_file(tensors, folder / "model.safetensors")
        rope = {"rope_scaling": {"mrope_section": [6, 5, 5], "rope_type": "default"}}
        thinker = reference.config.to_dict() | {"text_config": seeded.TEXT | rope}
        config = {"model_type": "qwen3_asr", "thinker_config": thinker}
        (folder / "config.json").write_text(json.dumps(config))
    return load_family(find_checkpoint(str(folder)))


@pytest.mark.parametrize(("layout", "engine"), [("hf", "vllm"), ("original", "transformers")])
@torch.no_grad()
def test_parity(reference, tmp_path, layout, engine):
    model = write(reference, tmp_path, layout)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(tmp_path / "tokenizer.json")
    )
    heard = model.encode([seeded.sound(case[0]) for case in CASES])
    prompts = [model.prompt(audio, *case[1:3]) for audio, case in zip(heard, CASES, strict=True)]
    answers = generate(start_engine(model, engine), prompts, room=seeded.NEW_TOKENS)
    assert len({answer.tokens for answer in answers}) == len(CASES)
    for (seconds, _, _, system, forced), prompt, answer in zip(
        CASES, prompts, answers, strict=True
    ):
        found = transformers.Qwen3ASRFeatureExtractor()(
            seeded.sound(seconds), sampling_rate=16_000, padding=True, return_attention_mask=True
        )
        audio = {
            "input_features": found.input_features,
            "input_features_mask": found.attention_mask,
        }
        rows = reference.model.get_audio_features(**audio).pooler_output
        np.testing.assert_allclose(prompt.rows, rows, atol=1e-3)
        ids = tokenizer.encode(CHAT.format(system, "<|audio_pad|>" * len(rows), forced))
        assert prompt.tokens == tuple(ids)
        expected = reference.generate(
            input_ids=torch.tensor([ids]),
            **audio,
            max_new_tokens=seeded.NEW_TOKENS,
            output_logits=True,
            return_dict_in_generate=True,
        )
        assert answer.tokens == tuple(expected.sequences[0, len(ids) :].tolist())
        logprobs = torch.cat(expected.logits).log_softmax(-1).amax(-1)
        np.testing.assert_allclose(answer.logprobs, logprobs, atol=2e-3)


@pytest.mark.parametrize(("name", "code"), [("Cantonese", "yue"), ("None", None)])
def test_the_language_tag_is_read_and_kept_out_of_the_text(reference, tmp_path, name, code):
    model = write(reference, tmp_path, "hf")
    text = model.vocabulary.encode
    tokens = [*text(f"language {name}"), model.vocabulary.control("<asr_text>"), *text("language")]
    pieces, language = model.read(tokens)
    assert (b"".join(pieces), language) == (b"language", code)


@torch.no_grad()
def test_clips_in_one_batch_get_the_rows_that_they_get_alone():
    """As on a GPU."""
    tower = AudioTower(transformers.Qwen3ASRConfig(audio_config=dict(AUDIO)).audio_config.to_dict())
    tower.load_state_dict(seeded.seeded(tower.state_dict()))
    random = torch.Generator().manual_seed(0)
    clips = [torch.randn(frames, 128, generator=random) for frames in (50, 800, 1937, 333)]
    torch.testing.assert_close(tower(clips), [tower([c])[0] for c in clips], atol=1e-4, rtol=1e-4)


def test_full_size_shapes_match_transformers():
    config = transformers.Qwen3ASRConfig()
    with torch.device("meta"):
        theirs = transformers.Qwen3ASRModel(config)
        ours = AudioTower(config.audio_config.to_dict())
    projector = theirs.multi_modal_projector.state_dict()
    expected = theirs.audio_tower.state_dict()
    expected |= {name.replace("linear_", "proj"): tensor for name, tensor in projector.items()}
    assert {k: v.shape for k, v in ours.state_dict().items()} == {
        k: v.shape for k, v in expected.items()
    }
