import os
import shutil

import pytest

from tests.support.digits import FOLDER
from tests.support.server import MODEL, run


def test_a_damaged_file_is_fetched_again(checkpoint, tmp_path):
    repository = checkpoint.folder.parents[1]
    copy = shutil.copytree(repository, tmp_path / "hub" / repository.name, symlinks=True)
    vocabulary = copy / "snapshots" / checkpoint.revision / "vocab.json"
    whole = vocabulary.read_bytes()
    vocabulary.write_bytes(whole[::-1])  # of the same size, so that only its digest tells
    cache = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub")}

    result = run("download", MODEL, env=cache)
    assert result.returncode == 0, result.stderr
    assert vocabulary.read_bytes() == whole and checkpoint.revision in result.stdout

    vocabulary.write_bytes(whole[:100])  # as an interrupted copy leaves it
    result = run("download", MODEL, env=cache | {"HF_HUB_OFFLINE": "1"})
    assert result.returncode == 1 and "Traceback" not in result.stderr


@pytest.mark.model
def test_a_decoder_is_exported_ahead_of_time(tmp_path):
    result = run("download", "--model", FOLDER, env=os.environ | {"HF_HOME": str(tmp_path)})
    assert result.returncode == 0, result.stderr
    assert len(list(tmp_path.glob("asr-server/*/*/model.safetensors"))) == 1
