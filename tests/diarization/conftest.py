import pytest

from tests.support.media import wav
from tests.support.speech import SENTENCES, conversation

ORDER = ["John", "Linda", "John", "Cori", "Linda", "Cori", "John", "Linda", "Cori", "John", "Linda"]


@pytest.fixture(scope="session")
def turns():
    return list(zip([*ORDER, "Cori"], SENTENCES, strict=False))


@pytest.fixture(scope="session")
def meeting(turns):
    """Three voices on one channel, for longer than a window."""
    return wav(conversation(turns))


@pytest.fixture(scope="session")
def samples():
    """Of each voice, with words that the meeting does not have."""
    return {
        name: wav(conversation([(name, text) for text in SENTENCES[-2:]])) for name in set(ORDER)
    }
