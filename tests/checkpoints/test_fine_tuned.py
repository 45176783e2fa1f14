"""Checkpoints made from whisper-tiny with the libraries that people train with."""

import copy
import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from huggingface_hub import constants, save_torch_state_dict
from safetensors.torch import save_file

from asr_server.errors import ModelLoadError
from asr_server.models import registry
from asr_server.models.checkpoints.find import find_checkpoint
from asr_server.models.tokens.base import Reading
from asr_server.models.whisper import lora
from asr_server.options import Options
from asr_server.transcript import Token
from tests.support.media import wav
from tests.support.models import load_family, transcribe
from tests.support.server import MODEL, run
from tests.support.speech import RATE, SENTENCES, errors, say, talk

NEW_WORD = "Blumenmeer"


def our_text(folder, clips, engine="transformers"):
    return transcribe(load_family(find_checkpoint(str(folder))), clips, engine)


def fine_tune(model, processor, features, texts, folder, steps, rate):
    """A real Trainer run. It leaves its last checkpoint in `folder`."""
    processor.tokenizer.set_prefix_tokens(language="en", task="transcribe")
    with torch.no_grad():  # the encoder is not trained, so it runs once
        rows = model.get_encoder()(features).last_hidden_state[:, :300]
    labels = [torch.tensor(processor.tokenizer(" " + text).input_ids[1:]) for text in texts]
    batch = {
        "encoder_outputs": (rows,),
        "labels": torch.nn.utils.rnn.pad_sequence(labels, True, padding_value=-100),
    }
    arguments = transformers.TrainingArguments(
        folder, max_steps=steps, save_steps=steps, learning_rate=rate, use_cpu=True, seed=0,
        lr_scheduler_type="constant", remove_unused_columns=False, disable_tqdm=True,
    )  # fmt: skip
    transformers.Trainer(model, arguments, lambda _: dict(batch), train_dataset=[{}]).train()
    return folder / f"checkpoint-{steps}"


def test_a_fine_tune_with_an_added_token_writes_what_transformers_writes(
    original, processor, features, clips, their_text, tmp_path
):
    processor.tokenizer.add_tokens([NEW_WORD])
    torch.manual_seed(0)
    original.resize_token_embeddings(len(processor.tokenizer), pad_to_multiple_of=64)
    texts = [SENTENCES[0].replace(" many yellow flowers", NEW_WORD), SENTENCES[1].lower()]
    folder = fine_tune(original, processor, features[:2], texts, tmp_path, steps=25, rate=3e-4)
    expected = their_text(original)
    assert NEW_WORD in expected[0] and expected[1] == texts[1]
    assert (folder / "optimizer.pt").exists()

    with pytest.raises(ModelLoadError, match=r"no tokenizer.*processor\.save_pretrained"):
        find_checkpoint(str(folder))
    with pytest.raises(ModelLoadError, match=r"such as .*checkpoint-25"):
        find_checkpoint(str(tmp_path))
    processor.save_pretrained(tmp_path)  # beside the checkpoints, as training scripts do
    # vLLM's own loader would read this file too.
    stale = {name: torch.zeros_like(tensor) for name, tensor in original.state_dict().items()}
    save_file(stale, folder / "z-ema.safetensors")
    assert our_text(folder, clips, "vllm") == our_text(folder, clips) == expected


def test_an_added_token_keeps_letters_outside_ascii(original, processor, tmp_path):
    processor.tokenizer.add_tokens(["Blütenmeer"])
    original.resize_token_embeddings(len(processor.tokenizer))
    original.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    vocabulary = load_family(find_checkpoint(str(tmp_path))).vocabulary
    assert vocabulary.bytes_of(len(processor.tokenizer) - 1).decode() == "Blütenmeer"


def test_rows_that_only_pad_the_vocabulary_are_never_written(
    original, processor, clips, their_text, tmp_path
):
    expected, size = their_text(original), original.config.vocab_size
    embeddings = original.resize_token_embeddings(size, pad_to_multiple_of=128).weight.data
    embeddings[size:] = 2 * embeddings[processor.tokenizer.convert_tokens_to_ids("ĠThe")]
    original.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    assert our_text(tmp_path, clips) == expected


def test_an_added_language_can_be_asked_for(original, processor, clips, tmp_path):
    processor.tokenizer.add_tokens(["<|lg|>"], special_tokens=True)
    processor.save_pretrained(tmp_path)
    original.save_pretrained(tmp_path)
    with pytest.raises(ModelLoadError, match="resize_token_embeddings"):
        load_family(find_checkpoint(str(tmp_path)))
    original.resize_token_embeddings(len(processor.tokenizer))
    original.save_pretrained(tmp_path)
    checkpoint = find_checkpoint(str(tmp_path))
    model = load_family(checkpoint)
    assert "lg" in registry.capabilities(checkpoint).languages
    prompt = model.prompt(model.encode(clips[:1])[0], Options(), "lg")
    assert prompt.tokens[1] == processor.tokenizer.convert_tokens_to_ids("<|lg|>")


def test_a_trained_lora_adapter_is_merged_once_and_writes_what_peft_writes(
    original, processor, features, clips, their_text, tmp_path, monkeypatch
):
    plain = their_text(original)
    original.name_or_path = MODEL
    torch.manual_seed(0)
    config = peft.LoraConfig(r=4, lora_alpha=32, target_modules=r".*decoder.*(q_proj|v_proj|fc2)")
    model = peft.get_peft_model(original, config)
    texts = [sentence.lower() for sentence in SENTENCES[:2]]
    fine_tune(model, processor, features[:2], texts, tmp_path / "run", steps=8, rate=2e-3)
    model.save_pretrained(tmp_path / "adapter")
    expected = their_text(model)
    assert expected != plain

    assert our_text(tmp_path / "adapter", clips) == expected
    monkeypatch.setattr(lora, "_merge", lambda *_: pytest.fail("it was merged again"))
    assert our_text(tmp_path / "adapter", clips) == expected


def test_an_adapter_on_the_output_layer_leaves_the_embeddings_alone(
    original, processor, features, clips, their_text, tmp_path
):
    """The two are one tensor in the base model, and stock vLLM keeps them so."""
    original.name_or_path = MODEL
    torch.manual_seed(0)
    model = peft.get_peft_model(original, peft.LoraConfig(r=4, target_modules=["proj_out"]))
    plain = their_text(model)
    texts = [sentence.lower() for sentence in SENTENCES[:2]]
    fine_tune(model, processor, features[:2], texts, tmp_path / "run", steps=6, rate=1e-2)
    model.save_pretrained(tmp_path, save_embedding_layers=False)
    expected = their_text(model)
    assert our_text(tmp_path, clips, "vllm") == expected != plain


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"base_model_name_or_path": "/on/another/machine"}, "base model cannot be used"),
        ({"target_modules": ["q_proj", "k_proj"]}, "does not fit its base"),
    ],
)
def test_an_adapter_that_cannot_be_merged_is_refused(original, tmp_path, change, message):
    original.name_or_path = MODEL
    peft.get_peft_model(original, peft.LoraConfig(target_modules=["q_proj"])).save_pretrained(
        tmp_path
    )
    file = tmp_path / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(ModelLoadError, match=f"{message}.*base_model_name_or_path"):
        load_family(find_checkpoint(str(tmp_path)))


@pytest.mark.parametrize(
    ("pattern", "shard_size", "tokenizer"),
    [
        ("pytorch_model{suffix}.bin", "1GB", "vocab.json"),
        ("pytorch_model{suffix}.bin", "90MB", None),
        ("model{suffix}.safetensors", "90MB", None),
    ],
)
def test_a_trainers_folder_in_any_layout(
    checkpoint, original, clips, their_text, tmp_path, pattern, shard_size, tokenizer
):
    original.config.save_pretrained(tmp_path)
    save_torch_state_dict(
        original.state_dict(), tmp_path, filename_pattern=pattern, max_shard_size=shard_size,
        safe_serialization=pattern.endswith("safetensors"),
        shared_tensors_to_discard=["proj_out.weight"],
    )  # fmt: skip
    for name in ("vocab.json", "merges.txt", "added_tokens.json") if tokenizer else ():
        shutil.copy(checkpoint.folder / name, tmp_path)
    for name in ("optimizer.pt", "optimizer.bin", "training_args.bin", "old.safetensors"):
        (tmp_path / name).write_bytes(b"not the model's weights")
    assert our_text(tmp_path, clips) == their_text(original)


def test_an_absent_shard_is_named(original, tmp_path):
    original.save_pretrained(tmp_path, max_shard_size="90MB")
    [*_, last] = sorted(tmp_path.glob("*.safetensors"))
    last.unlink()
    with pytest.raises(ModelLoadError, match=last.name):
        registry.capabilities(find_checkpoint(str(tmp_path)))


@pytest.mark.parametrize("heads", ["the teacher's", "none"])
def test_a_distilled_model_times_its_words(original, whisper, tmp_path, heads):
    """As in Distil-Whisper, the student starts from layers of its teacher."""
    student = copy.deepcopy(original)
    del student.model.decoder.layers[3]
    student.config.decoder_layers = 3
    if heads == "none":
        del student.generation_config.alignment_heads
    student.save_pretrained(tmp_path)
    model = load_family(find_checkpoint(str(tmp_path)))

    phrases = ["The garden", "behind the old house", "has many", "yellow flowers"]
    clip = talk(phrases, pause=0)
    borders = np.cumsum([0, *(len(say(phrase)) for phrase in phrases)])
    ids = [whisper.vocabulary.encode(" " + phrase) for phrase in phrases]
    tokens = [Token(id, whisper.vocabulary.bytes_of(id), 0) for phrase in ids for id in phrase]
    [audio] = model.encode([clip])
    prompt = model.prompt(audio, Options(), "en")
    [spans] = model.align([Reading(audio, prompt, tokens, len(clip))])
    phrase_of = np.repeat(range(len(ids)), list(map(len, ids)))
    middles, slack = np.mean(spans, axis=1), 0.2 * RATE  # the student has had no training
    assert (borders[phrase_of] - slack < middles).all()
    assert (middles < borders[phrase_of + 1] + slack).all()


def test_the_command_takes_an_adapter_and_times_its_words(original, clips, tmp_path):
    original.name_or_path = MODEL
    peft.get_peft_model(original, peft.LoraConfig(target_modules=["q_proj"])).save_pretrained(
        tmp_path / "adapter"
    )
    (tmp_path / "a.wav").write_bytes(wav(clips[0]))
    result = run(
        "transcribe", "a.wav", "--model", "adapter", "--engine", "transformers", "-f", "json",
        cwd=tmp_path, variables={"HF_HOME": str(tmp_path), "HF_HUB_CACHE": constants.HF_HUB_CACHE},
    )  # fmt: skip
    assert result.returncode == 0, result.stderr
    [segment] = json.loads(result.stdout)["segments"]
    assert errors(SENTENCES[0], segment["text"]) == 0 and len(segment["words"]) == 10
