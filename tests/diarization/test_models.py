import asyncio
import hashlib
import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import librosa
import numpy as np
import pytest
import torch
from huggingface_hub import constants
from torchaudio.compliance import kaldi

from asr_server.audio.recording import Recording
from asr_server.audio.spectra import kaldi_levels
from asr_server.diarization import lazy_model as speaker_model
from asr_server.diarization import model_files as speaker_models
from asr_server.diarization.model_files import CAMPPLUS_FILE, find_speaker_model
from asr_server.diarization.networks.campplus import CamPlusPlus
from asr_server.diarization.networks.resemblyzer import Resemblyzer
from asr_server.diarization.networks.snippet_finder import SnippetFinder
from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints import modelscope
from asr_server.models.checkpoints.pickles import read_pickle
from asr_server.options import Options
from asr_server.pipeline.speakers import SpeakerLabeller
from tests.diarization import make_campplus_fixtures as recorded
from tests.support.media import wav
from tests.support.server import MODEL, run, started
from tests.support.speech import SENTENCES, conversation, join, say

THREADS = 2


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A ModelScope on loopback, which answers with whatever its `content` is.

    First it plays its `faults`: a status, "cut" for half a body, or "whole" to ignore a range.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.server.ranges.append(asked := self.headers["Range"])
            fault = self.server.faults.pop(0) if self.server.faults else None
            if isinstance(fault, int):
                return self.send_error(fault)
            start = int(asked[len("bytes=") : -1]) if asked and fault != "whole" else 0
            body = self.server.content[start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            return self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.ranges, server.faults = [], [], []
        monkeypatch.setattr(modelscope, "RETRY", modelscope.RETRY.new(backoff_factor=0))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MODELSCOPE_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(constants, "HF_HOME", str(tmp_path))
        yield server
        server.shutdown()


def test_the_default_is_fetched_once(hub, campplus):
    hub.content = (campplus / CAMPPLUS_FILE).read_bytes()
    first, second = find_speaker_model(None), find_speaker_model("campplus")
    assert first == second and (first.kind, first.warnings) == ("campplus", ())
    assert len(hub.asked) == 1 and CAMPPLUS_FILE in hub.asked[0]
    assert "Revision=v1.0.0" in hub.asked[0]


def fetch_from(hub, faults):
    hub.content, hub.faults = bytes(range(200)), faults
    return modelscope.fetch("a/b", "c.pt", "v1", hashlib.sha256(hub.content).hexdigest())


@pytest.mark.parametrize(
    ("faults", "ranges"),
    [
        ([503, "cut", 429, "cut"], [None, None, "bytes=100-", "bytes=100-", "bytes=150-"]),
        (["cut", "whole"], [None, "bytes=100-"]),
        ([404], [None, None]),
    ],
)
def test_a_download_is_tried_again_and_resumed(hub, faults, ranges):
    assert fetch_from(hub, faults) == hub.content and hub.ranges == ranges


def test_it_is_given_up_after_five_tries(hub):
    with pytest.raises(ModelLoadError, match="status 503"):
        fetch_from(hub, [503] * 9)
    assert len(hub.asked) == 5


def test_either_variable_names_the_mirror(monkeypatch):
    monkeypatch.setenv("MODELSCOPE_DOMAIN", "mirror.example")
    monkeypatch.setenv("MODELSCOPE_ENDPOINT", "http://127.0.0.1:1/")
    assert modelscope.endpoint() == "http://127.0.0.1:1"
    monkeypatch.delenv("MODELSCOPE_ENDPOINT")
    assert modelscope.endpoint() == "https://mirror.example"


def test_the_stand_in_gives_way_once_the_default_can_be_fetched(hub, campplus, monkeypatch):
    async def run():
        model = SimpleNamespace(speaker_model=speaker_model.LazySpeakerModel(None))
        window = SimpleNamespace(channel=None)

        def recording():
            return SpeakerLabeller(model, Options(diarize=True), None)

        hub.content, begun = b"", recording()
        assert (await begun.model_for(window)).kind == "resemblyzer"
        hub.content = (campplus / CAMPPLUS_FILE).read_bytes()
        monkeypatch.setattr(speaker_model, "STAND_IN_SECONDS", 0)
        while (await recording().model_for(window)).kind != "campplus":
            await asyncio.sleep(0.05)
        assert (await begun.model_for(window)).kind == "resemblyzer"

    asyncio.run(asyncio.wait_for(run(), 60))


def test_a_download_with_another_digest_is_never_used(hub, monkeypatch):
    hub.content = b"<html>Sign in</html>"
    assert find_speaker_model(None).kind == "resemblyzer"
    with pytest.raises(ModelLoadError, match="wrong digest"):
        find_speaker_model("campplus")
    monkeypatch.setattr(speaker_models, "RESEMBLYZER_SHA256", "")
    with pytest.raises(ModelLoadError, match=r"CAM\+\+.*Resemblyzer"):
        find_speaker_model(None)


def test_download_covers_the_speaker_model():
    result = run("download", "speakers")
    assert result.returncode == 0 and result.stdout.startswith("resemblyzer\t")
    assert run("download", "campplus").returncode == 1


def test_without_a_model_only_speakers_fail_and_nothing_is_loaded_before(meeting, tmp_path):
    with started(
        "--model", MODEL, "--engine", "transformers", "--speaker-model", tmp_path
    ) as server:
        server.wait_until_ready()
        assert server.post(meeting).status_code == 200
        with open(f"/proc/{server.workers()[0].pid}/maps") as maps:
            assert "onnx_cpp2py" not in maps.read()
        answer = server.post(meeting, diarize="true")
        assert answer.status_code == 503 and "speaker_model" in answer.text
        first, second = say(SENTENCES[0]), say(SENTENCES[1], "John")
        call = wav([join(first, 0 * second), join(0 * first, second)])
        answer = server.post(call, diarize="true").json()
        assert [segment["speaker"] for segment in answer["segments"]] == ["A", "B"]
        assert "Each channel was taken for one speaker" in str(answer["warnings"])
        (tmp_path / CAMPPLUS_FILE).write_bytes(b"cut off")
        assert "cannot be loaded" in server.post(meeting, diarize="true").text
        with open(f"/proc/{server.process.pid}/maps") as maps:
            assert "libtorch" not in maps.read()


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_pickle_is_read_as_torch_reads_it(tmp_path, is_zip):
    whole = torch.arange(24.0).view(4, 6)
    saved = {"view": whole[1:, ::2].T, "whole": whole, "count": torch.tensor(7), "x": whole.half()}
    torch.save({"state": saved, "step": 3}, tmp_path / "a", _use_new_zipfile_serialization=is_zip)
    found = read_pickle(tmp_path / "a")
    assert found["step"] == 3
    np.testing.assert_equal(found["state"], {name: saved[name].numpy() for name in saved})


def test_a_pickle_s_code_is_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save(Touch(), tmp_path / "a")
    with pytest.raises(KeyError, match="open"):
        read_pickle(tmp_path / "a")
    assert not (tmp_path / "touched").exists()


def test_the_filterbank_is_kaldi_s():
    clip = next(recorded.clips())
    expected = kaldi.fbank(clip[None], num_mel_bins=80)
    np.testing.assert_allclose(kaldi_levels(clip.numpy(), 80), expected, atol=1e-2)


def test_resemblyzer_gives_the_embedding_of_the_original_network():
    file, clip = find_speaker_model("resemblyzer").weights, say(SENTENCES[0])[: 159 * 160]
    layers = {"lstm": torch.nn.LSTM(40, 256, 3), "linear": torch.nn.Linear(256, 256)}
    state = torch.load(file, "cpu", weights_only=True)["model_state"]
    torch.nn.ModuleDict(layers).requires_grad_(False).load_state_dict(state, strict=False)
    levelled = clip * 10**-1.5 / np.sqrt(np.square(clip).mean())
    mels = librosa.feature.melspectrogram(
        y=levelled, sr=16_000, n_fft=400, hop_length=160, n_mels=40, pad_mode="reflect"
    )
    expected = layers["linear"](layers["lstm"](torch.tensor(mels.T).float())[0][-1]).relu()
    [ours] = Resemblyzer(file, THREADS)([clip])
    np.testing.assert_allclose(ours, expected / expected.norm(), atol=1e-3)


def test_campplus_gives_the_embeddings_of_the_original_network(campplus):
    ours = CamPlusPlus(campplus / CAMPPLUS_FILE, THREADS)(
        [clip.numpy() for clip in recorded.clips()]
    )
    np.testing.assert_allclose(ours, np.load(recorded.FIXTURES), atol=1e-3)


def test_campplus_embeds_clips_together_as_it_does_alone(campplus):
    model = CamPlusPlus(campplus / CAMPPLUS_FILE, THREADS)
    clips = [say(SENTENCES[n])[:length] for n, length in enumerate([8000, 45_001, 16_160])]
    together = model(clips)
    np.testing.assert_allclose(together, np.vstack([model([c]) for c in clips]), atol=1e-3)
    assert (together < 0).mean() > 0.3  # a last ReLU would make all voices alike


@pytest.mark.parametrize("name", ["campplus", "resemblyzer"])
def test_each_snippet_is_most_like_its_own_voice(name, request, meeting, turns):
    model = find_speaker_model(str(request.getfixturevalue(name)) if name == "campplus" else name)
    recording = Recording(io.BytesIO(meeting), Options(), 30)
    heard = SnippetFinder(model, THREADS).snippets(
        next(w for ws in iter(recording.read, None) for w in ws)
    )
    ends = np.cumsum([len(conversation([turn])) for turn in turns])
    voices = np.array([turns[n][0] for n in ends.searchsorted(heard.spans.mean(axis=1))])
    similarities = heard.embeddings @ heard.embeddings.T - 2 * np.eye(len(voices))
    assert len(set(voices)) == 3 and list(voices[similarities.argmax(axis=1)]) == list(voices)
    assert "embeddings" not in repr(heard)
