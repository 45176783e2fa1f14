import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import onnxruntime
import pytest
import torch
from huggingface_hub import constants

from asr_server.audio.recording import Recording
from asr_server.checkpoints import speaker_models
from asr_server.checkpoints.speaker_models import CAMPPLUS_FILE, find_speaker_model
from asr_server.errors import ModelLoadError
from asr_server.transcript import Options
from asr_server.voices.campplus import CamPlusPlus
from asr_server.voices.listener import Listener
from asr_server.voices.segmentation import _CLASSES, CHUNK, Segmentation
from tests.support.server import MODEL, run, started
from tests.support.speech import SENTENCES, conversation, say

CPU = torch.device("cpu")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A ModelScope on loopback, which answers with whatever its `content` is."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.server.content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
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
        (tmp_path / CAMPPLUS_FILE).write_bytes(b"cut off")
        assert "cannot be loaded" in server.post(meeting, diarize="true").text
        with open(f"/proc/{server.process.pid}/maps") as maps:
            assert "libtorch" not in maps.read()


def test_the_segmentation_is_that_of_its_onnx_file(turns):
    file, chunk = find_speaker_model("resemblyzer").segmentation, conversation(turns)[None, :CHUNK]
    [original] = onnxruntime.InferenceSession(file).run(None, {"input_values": chunk[None]})
    ours = Segmentation(file, CPU)(torch.tensor(chunk)).detach().numpy()
    np.testing.assert_allclose(ours, np.exp(original) @ _CLASSES, atol=1e-3)


def test_campplus_embeds_clips_together_as_it_does_alone(campplus):
    model = CamPlusPlus(campplus / CAMPPLUS_FILE, CPU)
    clips = [
        torch.tensor(say(SENTENCES[n])[:length]) for n, length in enumerate([8000, 45_001, 16_160])
    ]
    together = model(clips)
    torch.testing.assert_close(together, torch.cat([model([c]) for c in clips]), atol=1e-3, rtol=0)
    assert (together < 0).float().mean() > 0.3  # a last ReLU would make all voices alike


@pytest.mark.parametrize("name", ["campplus", "resemblyzer"])
def test_each_snippet_is_most_like_its_own_voice(name, request, meeting, turns):
    model = find_speaker_model(str(request.getfixturevalue(name)) if name == "campplus" else name)
    recording = Recording(io.BytesIO(meeting), Options(), 30)
    heard = Listener(model, CPU).snippets(next(w for ws in iter(recording.read, None) for w in ws))
    ends = np.cumsum([len(conversation([turn])) for turn in turns])
    voices = np.array([turns[n][0] for n in ends.searchsorted(heard.spans.mean(axis=1))])
    similarities = heard.embeddings @ heard.embeddings.T - 2 * np.eye(len(voices))
    assert len(set(voices)) == 3 and list(voices[similarities.argmax(axis=1)]) == list(voices)
    assert "embeddings" not in repr(heard)
