"""The large published models, for the tests that need their real weights."""

import pytest

from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints.find import find_checkpoint


def published(name):
    try:
        return find_checkpoint(name)
    except ModelLoadError as error:
        pytest.skip(str(error))
