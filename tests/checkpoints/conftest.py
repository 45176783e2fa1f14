import pytest

from tests.support.speech import RATE, SENTENCES, say


@pytest.fixture
def original(checkpoint):
    """transformers' own whisper-tiny, for a test to change and save."""
    import transformers

    return transformers.WhisperForConditionalGeneration.from_pretrained(checkpoint.folder)


@pytest.fixture
def processor(checkpoint):
    import transformers

    return transformers.WhisperProcessor.from_pretrained(checkpoint.folder)


@pytest.fixture(scope="session")
def clips():
    return [say(sentence) for sentence in SENTENCES[:3]]


@pytest.fixture
def features(processor, clips):
    return processor(clips, sampling_rate=RATE, return_tensors="pt").input_features


@pytest.fixture
def their_text(processor, features):
    """What transformers' own `generate` writes for the clips."""

    def their_text(model):
        tokens = model.eval().generate(input_features=features, language="en", task="transcribe")
        return [text.strip() for text in processor.batch_decode(tokens, skip_special_tokens=True)]

    return their_text
