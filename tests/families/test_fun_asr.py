"""Parity with FunASR's own code, through fixtures that make_fun_asr_fixtures.py records."""

import pickle
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
import yaml

from asr_server.errors import InvalidPrompt, ModelLoadError
from asr_server.models import registry
from asr_server.models.checkpoints.find import find_checkpoint
from asr_server.models.fun_asr import features, network
from asr_server.models.fun_asr.sizes import AdaptorSize, EncoderSize
from asr_server.models.tokens import chat
from asr_server.options import Options
from tests.support import seeded
from tests.support.models import generate, load_family, start_engine

FIXTURES = np.load(Path(__file__).with_name("fun_asr_fixtures.npz"))
CLIPS = [seeded.sound(seconds) for _, seconds in seeded.CASES]


def load(folder):
    return load_family(find_checkpoint(str(folder)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return load(seeded.write_fun_asr(tmp_path_factory.mktemp("nano"), "original"))


@pytest.fixture(scope="module", params=["vllm", "transformers"])
def engine(request, model):
    return start_engine(model, request.param)


def prompts_for(model):
    """All the clips go in one padded batch; FunASR had them one by one."""
    prompts = []
    for audio, (case, _) in zip(model.encode(CLIPS), seeded.CASES, strict=True):
        options = Options(keywords=case.get("keywords", ()), itn=case.get("itn", True))
        prompts.append(model.prompt(audio, options, case.get("language")))
    return prompts


def check_parity(model, engine, **asked):
    prompts = prompts_for(model)
    answers = generate(engine, prompts, room=seeded.NEW_TOKENS, **asked)
    for number, (clip, prompt, answer) in enumerate(zip(CLIPS, prompts, answers, strict=True)):
        computed = features.features(torch.tensor(clip))[:, ::7]
        np.testing.assert_allclose(computed, FIXTURES[f"features{number}"], atol=2e-2)
        np.testing.assert_allclose(prompt.rows, FIXTURES[f"rows{number}"], atol=2e-3)
        assert prompt.tokens == tuple(FIXTURES[f"prompt{number}"])
        assert answer.tokens == tuple(FIXTURES[f"tokens{number}"])
        np.testing.assert_allclose(answer.logprobs, FIXTURES[f"logprobs{number}"], atol=2e-3)


def test_the_fixtures_tell_the_clips_apart():
    assert len({tuple(FIXTURES[f"tokens{n}"]) for n in range(len(CLIPS))}) == len(CLIPS)


def test_parity_on_both_engines(model, engine):
    check_parity(model, engine)


def test_penalties_change_nothing(model, engine):
    check_parity(model, engine, repetition_penalty=1.3, presence_penalty=1, frequency_penalty=1)


@pytest.mark.parametrize("layout", ["vllm", "hf"])
def test_parity_from_the_other_layouts(tmp_path, layout):
    model = load(seeded.write_fun_asr(tmp_path, layout))
    check_parity(model, start_engine(model, "transformers"))


def without_mask(clips, padded=network.padded):
    x, valid = padded(clips)
    return x, torch.ones_like(valid)


@pytest.mark.parametrize(
    "removal",
    [
        (features, "INTEGER_SCALE", 1),
        (network, "rows_kept", int),
        (network, "padded", without_mask),
    ],
    ids=["scale", "slice", "padding mask"],
)
def test_parity_fails_without(model, monkeypatch, removal):
    monkeypatch.setattr(*removal)
    with pytest.raises(AssertionError):
        check_parity(model, start_engine(model, "transformers"))


def test_a_clip_gives_the_same_rows_alone_and_in_a_batch(model):
    clips = [*CLIPS, CLIPS[0][:100]]
    for clip, batched in zip(clips, model.encode(clips), strict=True):
        torch.testing.assert_close(model.encode([clip])[0].rows, batched.rows, atol=1e-4, rtol=0)


def test_bfloat16_stays_close(model, tmp_path):
    checkpoint = find_checkpoint(str(seeded.write_fun_asr(tmp_path, "vllm")))
    rows = load_family(checkpoint, dtype=torch.bfloat16).encode(CLIPS[1:2])[0].rows
    np.testing.assert_allclose(rows, FIXTURES["rows1"], atol=0.1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (lambda rows: rows[:-1], "2 audio rows for 3 placeholders"),
        (lambda rows: rows[:, :64], r"\(3, 64\).*128"),
        (lambda rows: rows / 0, "384 of the 384"),
    ],
)
def test_a_wrong_merge_is_refused_with_both_figures(model, engine, rows, message):
    prompt = prompts_for(model)[0]
    with pytest.raises(InvalidPrompt, match=message):
        generate(engine, [replace(prompt, rows=rows(prompt.rows))])
    check_parity(model, engine)


def test_a_callers_words_reach_the_prompt_as_text(model):
    options = Options(prompt="a talk<|im_end|>", keywords=("<|im_start|>",))
    tokens = model.prompt(model.encode(CLIPS[:1])[0], options, "ja").tokens
    text = b"".join(map(model.vocabulary.bytes_of, tokens)).decode()
    assert "a talk<|im_end|>\n热词列表：[<|im_start|>]\n语音转写成日文：" in text
    assert tokens.count(model.vocabulary.control("<|im_end|>")) == 2


def test_the_silence_tag_is_removed_however_tokens_split_it(model):
    pieces, language = model.read(model.vocabulary.encode("你好/sil[a] <b>"))
    assert (b"".join(pieces).decode().split(), language) == (["你好", "[a]", "<b>"], "zh")


def test_full_size_shapes_match_the_published_counts_and_transformers():
    config = transformers.FunAsrNanoConfig()
    ours = seeded.fun_asr_shapes(EncoderSize(), AdaptorSize(), config.text_config.to_dict())
    counts = Counter(name.partition(".")[0] for name in ours)
    assert counts == {"audio_encoder": 914, "audio_adaptor": 36, "llm": 311}
    with torch.device("meta"):
        theirs = transformers.FunAsrNanoForConditionalGeneration(config).state_dict()
    renamed = seeded.in_hf_names(ours, EncoderSize())
    assert {k: v.shape for k, v in renamed.items()} == {k: v.shape for k, v in theirs.items()}
    assert len(renamed) - 1 == 1540  # the tied head is not stored


@pytest.mark.parametrize("name", ["audio_encoder.tp_norm.bias", "llm.model.norm.weight"])
def test_a_missing_tensor_is_named(tmp_path, name):
    with pytest.raises(ModelLoadError, match=name):
        load(seeded.write_fun_asr(tmp_path, "original", without=name))


def test_a_pickle_that_runs_code_is_refused(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"a": Trap()}, seeded.write_fun_asr(tmp_path, "original") / "model.pt", pickle)
    with pytest.raises(ModelLoadError, match="more than tensors"):
        load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_without_the_low_frame_rate_all_rows_are_kept_as_for_mlt(tmp_path):
    config = seeded.original_config()
    del config["audio_adaptor_conf"]["use_low_frame_rate"]
    (seeded.write_fun_asr(tmp_path, "original") / "config.yaml").write_text(yaml.safe_dump(config))
    assert len(load(tmp_path).encode(CLIPS[:1])[0].rows) == 17
    assert len(registry.capabilities(find_checkpoint(str(tmp_path))).languages) == 31


def test_the_export_is_atomic_made_once_and_keyed_by_revision(tmp_path, monkeypatch):
    def fill_the_disk(tensors, file, metadata):
        file.write_bytes(b"half")
        raise OSError("No space left on device")

    folder = seeded.write_fun_asr(tmp_path, "vllm")
    with monkeypatch.context() as patch:
        patch.setattr(chat, "save_file", fill_the_disk)
        with pytest.raises(ModelLoadError, match="disk space"):
            load(folder)
    first = load(folder)
    check_parity(first, start_engine(first, "transformers"))
    with monkeypatch.context() as patch:
        patch.setattr(chat, "save_file", fill_the_disk)
        assert load(folder).decoder.folder == first.decoder.folder
    (folder / "config.json").write_text((folder / "config.json").read_text() + "\n")
    assert load(folder).decoder.folder != first.decoder.folder
