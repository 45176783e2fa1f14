import json
import shutil
from itertools import pairwise

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from asr_server.errors import ModelLoadError
from asr_server.models import registry
from asr_server.models.checkpoints.find import find_checkpoint
from asr_server.models.tokens.base import Reading, Tuning
from asr_server.models.tokens.layers.int8 import LevelledLinear, RowwiseLinear
from asr_server.models.tokens.layers.kernels import Linear
from asr_server.models.whisper.align import monotonic_path
from asr_server.models.whisper.context import pair_rows
from asr_server.options import Options
from asr_server.transcript import Token
from tests.support.models import CPU, generate, load_family, model_class, start_engine, transcribe
from tests.support.speech import SENTENCES, errors, say, silence


@pytest.fixture
def copy(checkpoint, tmp_path):
    return shutil.copytree(checkpoint.folder, tmp_path / "copy")


def test_the_language_and_silence_are_read_from_the_embeddings(whisper):
    speech, nothing = whisper.encode([say(SENTENCES[0]), silence(5)])
    assert speech.languages["en"] > 0.9
    assert speech.no_speech_prob < 0.2 and nothing.no_speech_prob > 0.8


def test_a_checkpoint_that_never_says_no_speech_has_no_figure_for_it(copy, whisper):
    tensors = load_file(copy / "model.safetensors")
    token = whisper.vocabulary.control("<|notimestamps|>") - 1
    tensors["model.decoder.embed_tokens.weight"][token] = 0
    save_file(tensors, copy / "changed")
    (copy / "changed").replace(copy / "model.safetensors")
    [heard] = load_family(find_checkpoint(str(copy))).encode([say(SENTENCES[0])])
    assert heard.no_speech_prob is None and heard.languages["en"] > 0.9


def test_control_tokens_in_a_prompt_stay_text(whisper):
    text = "<|endoftext|><|translate|><|0.00|>"
    tokens = whisper.prompt(whisper.encode([silence(1)])[0], Options(prompt=text), "en").tokens
    assert tokens[0] == whisper.vocabulary.control("<|startofprev|>")
    assert b"".join(whisper.read(tokens[1:-4])[0]).decode() == " " + text


def test_a_checkpoint_tuned_for_one_language_defaults_to_it(copy):
    (copy / "generation_config.json").write_text(json.dumps({"language": "hindi"}))
    assert registry.capabilities(find_checkpoint(str(copy))).default_language == "hi"


def test_an_english_only_checkpoint_is_prompted_without_language_or_task(copy):
    generation = json.loads((copy / "generation_config.json").read_text())
    (copy / "generation_config.json").write_text(
        json.dumps(generation | {"is_multilingual": False})
    )
    checkpoint = find_checkpoint(str(copy))
    model = load_family(checkpoint)
    tokens = model.prompt(model.encode([silence(1)])[0], Options(), "en").tokens
    assert tokens == tuple(
        map(model.vocabulary.control, ["<|startoftranscript|>", "<|notimestamps|>"])
    )
    assert registry.capabilities(checkpoint).languages == ("en",)


def test_a_missing_tensor_is_named(copy):
    tensors = load_file(copy / "model.safetensors")
    del tensors["model.encoder.layers.1.fc1.bias"]
    save_file(tensors, copy / "changed")
    (copy / "changed").replace(copy / "model.safetensors")
    with pytest.raises(ModelLoadError, match=r"model\.encoder\.layers\.1\.fc1\.bias"):
        load_family(find_checkpoint(str(copy)))


def test_a_revision_can_be_given_either_way(checkpoint):
    assert find_checkpoint(f"{checkpoint.name}@{checkpoint.revision}") == checkpoint
    assert find_checkpoint("whisper-tiny", checkpoint.revision) == checkpoint


def test_turbo_is_known_not_to_translate(copy):
    config = json.loads((copy / "config.json").read_text())
    assert registry.capabilities(find_checkpoint(str(copy))).translates
    (copy / "config.json").write_text(json.dumps(config | {"encoder_layers": 32}))
    assert not registry.capabilities(find_checkpoint(str(copy))).translates


def test_a_planted_path_is_recovered():
    starts = [0, 4, 5, 17, 30]
    reward = 0.3 * np.random.default_rng(0).random((5, 40))
    for row, (start, end) in enumerate(pairwise([*starts, 40])):
        reward[row, start:end] += 1
    assert monotonic_path(reward) == starts


def test_short_context_gives_the_full_windows_rows_and_words(whisper):
    clip = say(SENTENCES[0])
    [full], [short] = whisper.encode([clip]), whisper.encode([clip], short=True)
    heard = len(clip) // 320
    assert whisper.tuning.short_context and len(short.rows) < len(full.rows) / 4
    assert torch.cosine_similarity(short.rows[:heard], full.rows[:heard]).mean() > 0.98
    prompts = [whisper.prompt(audio, Options(), "en") for audio in (full, short)]
    first, second = generate(start_engine(whisper, "transformers"), prompts)
    assert first.tokens == second.tokens


def test_short_context_is_off_for_a_checkpoint_that_was_not_measured(copy):
    tensors = load_file(copy / "model.safetensors")
    save_file({name: tensor * 1.01 for name, tensor in tensors.items()}, copy / "changed")
    (copy / "changed").replace(copy / "model.safetensors")
    model = load_family(find_checkpoint(str(copy)))
    assert not model.tuning.short_context
    assert len(model.encode_paired([say(SENTENCES[0])])[0].rows) == 1500


def test_turning_short_context_off_keeps_every_row_at_any_quality(checkpoint):
    model = model_class(checkpoint)(checkpoint, CPU, torch.float32, Tuning(False, False))
    assert len(model.encode_paired([say(SENTENCES[0])])[0].rows) == 1500


@pytest.mark.parametrize("count", [5, 6])
def test_pairing_keeps_the_rows_total_weight_and_weighted_sum(count):
    torch.manual_seed(0)
    rows, weights = torch.randn(2, count, 3), torch.tensor([[1.0, 1, 1, 16, 7, 1][:count]])
    paired, bias = pair_rows(rows, weights.log())
    assert paired.shape[1] == count - 2 and paired[:, -1].equal(rows[:, -1])
    assert bias.exp().sum() == pytest.approx(weights.sum())
    torch.testing.assert_close(bias.exp() @ paired, weights @ rows)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_paired_rows_are_the_same_alone_and_in_a_batch(checkpoint, dtype):
    """A GPU encodes in batches, and in float16."""
    model, clip = load_family(checkpoint, dtype=dtype), say(SENTENCES[0])
    [alone], [first, _] = (model.encode_paired(c) for c in ([clip], [clip, clip[::-1] / 2]))
    assert alone.paired and alone.rows.dtype == dtype
    assert torch.cosine_similarity(alone.rows.float(), first.rows.float()).min() > 0.999


def test_a_short_context_gives_nearly_the_full_ones_odds_of_silence(whisper):
    word = say("Stop.")
    [full], [short] = whisper.encode([word]), whisper.encode([word], short=True)
    assert short.no_speech_prob == pytest.approx(full.no_speech_prob, rel=0.5)


@pytest.mark.parametrize(
    ("tag", "character"), [("zh", "这"), ("zh-Hans-HK", "这"), ("ZH_tw", "這")]
)
def test_chinese_is_steered_to_the_script_of_its_region(whisper, tag, character):
    assert character in whisper.default_prompt(Options(language=tag).resolved(), "zh")
    assert not whisper.default_prompt(Options(language=tag, task="translate").resolved(), "zh")


def test_the_int8_encoder_gives_nearly_the_same_rows_and_the_same_words(checkpoint, whisper):
    model = load_family(checkpoint, int8=None)
    if not model.tuning.int8_encoder:
        pytest.skip("torch has no int8 kernels for this CPU")
    [exact], [rounded] = (each.encode([say(SENTENCES[0])]) for each in (whisper, model))
    assert 0 < (rounded.rows - exact.rows).norm() / exact.rows.norm() < 0.12
    assert errors(SENTENCES[0], transcribe(model, [say(SENTENCES[0])])[0]) == 0


def test_int8_survives_a_channel_that_is_huge():
    torch.manual_seed(0)
    linear, x = Linear(256, 64).requires_grad_(False), torch.randn(200, 256)
    x[:, 7] = 300 + 30 * x[:, 7]
    linear.weight[:, 7] /= 300
    assert (LevelledLinear(linear, x[:100])(x[100:]) - linear(x[100:])).std() < 0.02


@pytest.mark.parametrize("name", ["fc1", "fc2"])
def test_int8_keeps_a_faint_row_beside_a_huge_one(name):
    torch.manual_seed(0)
    linear, x = Linear(256, 64).requires_grad_(False), torch.randn(3, 256)
    x *= torch.tensor([[1], [0.5], [500]])
    x = torch.nn.functional.gelu(x) if name == "fc2" else x
    rounded = RowwiseLinear(linear, name)
    assert ((rounded(x) - linear(x)).norm(dim=1) < 0.02 * linear(x).norm(dim=1)).all()
    assert rounded(x)[1].equal(rounded(x[1:2])[0])


@pytest.mark.parametrize("calibrated", [True, False])
def test_int8_rounds_each_clip_alone_and_passes_a_nan_on(calibrated):
    torch.manual_seed(0)
    linear, x = Linear(64, 32).requires_grad_(False), torch.randn(2, 20, 64)
    rounded = LevelledLinear(linear, x[0]) if calibrated else RowwiseLinear(linear)
    x[1, 0, 0] = torch.nan
    first, second = rounded(x)
    assert first.equal(rounded(x[:1])[0]) and second.isnan().any()


@pytest.mark.parametrize("roughly", [False, True])
def test_windows_that_are_aligned_together_get_the_times_that_they_get_alone(whisper, roughly):
    texts, readings = [" ".join(SENTENCES[:3]), "Yes.", SENTENCES[3]], []
    for text, hint in zip(texts, ["", "A talk.", ""], strict=True):
        [audio] = whisper.encode([clip := say(text)], short=True)
        ids = whisper.vocabulary.encode(" " + text)
        tokens = [Token(id, whisper.vocabulary.bytes_of(id), 0) for id in ids]
        prompt = whisper.prompt(audio, Options(prompt=hint), "en")
        readings.append(Reading(audio, prompt, tokens, len(clip)))
    alone = [whisper.align([reading], roughly)[0] for reading in readings]
    assert whisper.align(readings, roughly) == alone
