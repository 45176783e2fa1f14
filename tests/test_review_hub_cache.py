import json

from huggingface_hub import constants

from asr_server.models.checkpoints import hub

COMMIT = "1" * 40


def test_an_earlier_download_that_has_lost_a_file_is_not_taken_for_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    folder = tmp_path / "models--test--small" / "snapshots" / COMMIT
    folder.mkdir(parents=True)
    files = ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"]
    for file in files:
        (folder / file).write_text("{}")
    (folder / "asr-server-files-v1.json").write_text(json.dumps(dict.fromkeys(files, 2)))
    assert hub.cached("test/small", COMMIT) == folder
    (folder / "generation_config.json").unlink()
    assert hub.cached("test/small", COMMIT) is None
