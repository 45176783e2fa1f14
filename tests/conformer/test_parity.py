"""Each head gives what transformers gives: on small seeded checkpoints, and on the real weights."""

import json

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models

from asr_server.catalogue import GRANITE, PARAKEET
from asr_server.errors import ModelLoadError
from asr_server.models import registry
from asr_server.models.checkpoints.find import find_checkpoint
from asr_server.models.conformer.config import Config
from asr_server.models.conformer.ctc import CtcHead
from asr_server.models.conformer.export_encoder import export_encoder
from asr_server.models.conformer.export_head import export_head
from asr_server.models.conformer.features import features
from asr_server.models.conformer.onnx_encoder import OnnxEncoder, weight_bits
from asr_server.models.conformer.phrases import Phrases
from asr_server.models.conformer.search import Wanted, search
from asr_server.models.conformer.torch_encoder import TorchEncoder
from asr_server.models.conformer.transducer import TransducerHead
from asr_server.models.tokens.layers import torchaudio_import
from asr_server.settings import Settings
from tests.support.published import published
from tests.support.speech import SENTENCES, say, talk

pytestmark = pytest.mark.model

SIZE = 40
ENCODER = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_attention_heads": 2,
    "num_hidden_layers": 4,
}
TRANSDUCER = {"decoder_hidden_size": 16, "blank_token_id": SIZE - 1, "max_symbols_per_step": 3}
KINDS = {
    "granite": ("GraniteSpeech5ForCTC", {"pad_token_id": 0}),
    "ctc": ("ParakeetForCTC", {"pad_token_id": SIZE - 1}),
    "rnnt": ("ParakeetForRNNT", TRANSDUCER),
    "tdt": ("ParakeetForTDT", TRANSDUCER | {"durations": [0, 1, 2]}),
}


@pytest.fixture(scope="module")
def clips():
    """Of lengths that are odd and even at each level, and on both sides of a block."""
    return [talk(SENTENCES[:3])[:-77], say(SENTENCES[3])[:16_321], say(SENTENCES[4])[4000:7000]]


@pytest.fixture(scope="module", params=KINDS)
def seeded(request, tmp_path_factory):
    """A checkpoint, and transformers' model of it."""
    (name, own), folder = KINDS[request.param], tmp_path_factory.mktemp(request.param)
    kind, encoder = getattr(transformers, name), ENCODER | {"subsampling_conv_channels": 8}
    if request.param == "granite":
        encoder = ENCODER | {"head_dim": 16, "vocab_size": SIZE, "context_size": 24}
    torch.manual_seed(0)
    encoder |= {"num_key_value_heads": 2}
    model = kind(kind.config_class(encoder_config=encoder, vocab_size=SIZE, **own)).eval()
    for key, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            scale = tensor[0].numel() ** -0.5 if tensor.ndim > 1 else 0.2
            is_gain = key.endswith("running_var") or ("norm" in key and key.endswith("weight"))
            tensor.copy_(is_gain + scale * torch.randn_like(tensor))
    if request.param == "tdt":
        model.joint.head.bias.data[SIZE] = -20  # transformers has no limit on tokens in one row
    model.generation_config.decoder_start_token_id = SIZE - 1
    model.generation_config.suppress_tokens = [SIZE, SIZE + 1, SIZE + 2] * (request.param == "tdt")
    model.save_pretrained(folder)
    Tokenizer(models.BPE({f"▁w{n}": n for n in range(SIZE)}, [])).save(f"{folder}/tokenizer.json")
    return find_checkpoint(str(folder)), model


def their_inputs(config, clip):
    torchaudio_import.load()
    bands = config.encoder["num_mel_bins"]
    if config.is_granite:
        extractor = transformers.GraniteSpeech5FeatureExtractor(bands)
    else:
        extractor = transformers.ParakeetFeatureExtractor(bands)
    return extractor([clip], sampling_rate=16_000, return_tensors="pt", return_attention_mask=True)


def their_tokens(model, config, clip):
    limit = {} if config.head == "ctc" else {"max_new_tokens": 2000}
    found = model.generate(**their_inputs(config, clip), **limit)
    found = found[0].unique_consecutive() if config.head == "ctc" else found.sequences[0]
    return [token for token in found.tolist() if token != config.blank]


@torch.no_grad()
def their_rows(model, config, clip):
    inputs = their_inputs(config, clip)
    encoded = model.encoder(**inputs)
    head = model.ctc_head if config.head == "ctc" else model.encoder_projector
    return head(encoded.last_hidden_state)[0, encoded.attention_mask[0].bool()].numpy()


def ours(checkpoint, folder, bits):
    """The encoder, and a function from its outputs to their tokens."""
    config = Config.of(checkpoint)
    export_encoder(checkpoint, folder, bits)
    head = CtcHead(config.blank)
    if config.head != "ctc":
        export_head(checkpoint, folder, bits)
        head = TransducerHead(folder, config, 2)

    def tokens(outputs):
        nothing = np.zeros(config.vocabulary_size, bool)
        batch = [Wanted(head.prepared(output), Phrases(()), nothing) for output in outputs]
        return [[each.token for each in found] for found in search(head, [], batch)]

    return OnnxEncoder(folder, config, 2), tokens


def test_the_features_are_theirs(seeded, clips):
    config = Config.of(seeded[0])
    for clip in clips:
        theirs = their_inputs(config, clip)
        expected = theirs["input_features"][theirs["attention_mask"].bool()]
        np.testing.assert_allclose(features(clip, config), expected, atol=5e-3)


def test_a_pack_has_the_rows_and_tokens_of_each_clip_alone(seeded, clips, tmp_path):
    (checkpoint, model), config = seeded, Config.of(seeded[0])
    encoder, tokens = ours(checkpoint, tmp_path, None)
    outputs = encoder.encode(clips)
    for clip, output in zip(clips, outputs, strict=True):
        np.testing.assert_allclose(output, their_rows(model, config, clip), atol=5e-3)
    assert tokens(outputs) == [their_tokens(model, config, clip) for clip in clips]


@pytest.mark.parametrize("stops_early", [False, True])
def test_a_batch_in_torch_has_the_same_rows(seeded, clips, tmp_path, stops_early):
    checkpoint, settings = seeded[0], Settings(device="cpu", dtype="float32")
    expected = ours(checkpoint, tmp_path, None)[0].encode(clips, stops_early)
    found = TorchEncoder(checkpoint, Config.of(checkpoint), settings).encode(clips, stops_early)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-3)


@pytest.mark.parametrize("bits", [7, 8])
def test_int8_is_near_and_no_bit_depends_on_the_neighbours(seeded, clips, tmp_path, bits):
    (checkpoint, model), config = seeded, Config.of(seeded[0])
    encoder, _ = ours(checkpoint, tmp_path, min(bits, weight_bits()))
    for clip, packed in zip(clips, encoder.encode(clips), strict=True):
        expected = their_rows(model, config, clip)
        assert np.linalg.norm(packed - expected) < 0.1 * np.linalg.norm(expected)
        np.testing.assert_array_equal(packed, encoder.encode([clip])[0])


def test_a_checkpoint_may_name_its_languages(seeded):
    checkpoint = seeded[0]
    assert registry.capabilities(checkpoint).languages == ("en",)
    file = checkpoint.folder / "config.json"
    file.write_text(json.dumps(checkpoint.json("config.json") | {"languages": ["vi"]}))
    assert registry.capabilities(checkpoint).default_language == "vi"


def test_a_config_that_is_not_the_weights_is_an_error(seeded, tmp_path):
    config = seeded[0].json("config.json")
    config["encoder_config"]["num_hidden_layers"] += 2
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").symlink_to(seeded[0].folder / "model.safetensors")
    with pytest.raises(ModelLoadError, match=r"lacks the tensor encoder\.layers\.4"):
        export_encoder(find_checkpoint(str(tmp_path)), tmp_path, None)


@pytest.mark.parametrize(
    ("name", "kind"), [(GRANITE, "GraniteSpeech5ForCTC"), (PARAKEET, "ParakeetForTDT")]
)
def test_the_published_weights_in_int8_give_the_tokens_of_float32(name, kind, tmp_path):
    checkpoint = published(name)
    config, clips = Config.of(checkpoint), [talk(SENTENCES[:2]), say(SENTENCES[4], "John")]
    model = getattr(transformers, kind).from_pretrained(checkpoint.folder, dtype=torch.float32)
    encoder, tokens = ours(checkpoint, tmp_path, weight_bits())
    outputs = encoder.encode(clips)
    assert tokens(outputs) == [their_tokens(model, config, clip) for clip in clips]
    expected = their_rows(model, config, clips[0])
    assert np.linalg.norm(outputs[0] - expected) < 0.15 * np.linalg.norm(expected)
    np.testing.assert_array_equal(outputs[1], encoder.encode(clips[1:])[0])
    for file in tmp_path.iterdir():
        file.unlink()  # 600 MB
