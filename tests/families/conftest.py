import pytest
from huggingface_hub import constants


@pytest.fixture(scope="module", autouse=True)
def scratch_exports(tmp_path_factory):
    """Seeded checkpoints are exported to a scratch folder, not to the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HOME", str(tmp_path_factory.mktemp("exports")))
        yield
