"""The default model as users meet it: the published conformers, with whisper-tiny behind them."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from asr_server.catalogue import GRANITE, PARAKEET
from asr_server.models.checkpoints.find import find_checkpoint
from tests.support.live import connected, deltas, manual_turn
from tests.support.media import wav
from tests.support.published import published
from tests.support.server import MODEL, run, started
from tests.support.speech import (
    RATE,
    SENTENCES,
    chords,
    conversation,
    errors,
    join,
    pink_noise,
    say,
    say_in,
    silence,
    talk,
)

pytestmark = pytest.mark.model

WITH_TINY = [
    sys.executable,
    "-c",
    f"from asr_server import settings; settings.CPU_MODEL = {MODEL!r}\n"
    "from asr_server.cli.main import main; raise SystemExit(main())",
]
DUTCH = "Morgen gaan we met de trein naar het strand, als het niet regent. De winkel is gesloten."
TURKISH = "Yarın sabah trenle sahile gideceğiz. Kardeşim şehirdeki büyük bir hastanede çalışıyor."
CONFORMERS = pytest.mark.parametrize("model", [GRANITE, PARAKEET])


@pytest.fixture(scope="module")
def auto():
    published(GRANITE), published(PARAKEET)
    flags = ["--device", "cpu", "--models", GRANITE, PARAKEET]
    with started(*flags, command=WITH_TINY) as running:
        yield running.wait_until_ready()


def test_it_is_listed_first_and_says_who_wrote_the_text(auto):
    assert [model.id for model in auto.client.models.list()][:2] == ["auto", MODEL]
    answer = auto.transcribe(wav(say(SENTENCES[0])))
    assert (answer.text, answer.model) == (SENTENCES[0], GRANITE)
    assert answer.to_dict()["languages"] == [{"code": "en"}]


@pytest.mark.parametrize("asked", [{"model": MODEL}, {"prompt": "Hello."}, {"temperature": 0.2}])
def test_whisper_answers_when_it_is_named_or_needed(auto, asked):
    assert auto.transcribe(wav(say(SENTENCES[0])), **asked).model == MODEL


def test_each_language_goes_to_its_model(auto):
    dutch = auto.post(wav(say_in("nl", DUTCH)), language="nl").json()
    assert dutch["model"] == PARAKEET and "trein" in dutch["text"]
    assert auto.post(wav(say_in("tr", TURKISH))).json()["model"] != GRANITE
    german = wav(say_in("de", "Guten Morgen, meine Damen und Herren."))
    assert "morning" in auto.post(german, "translations").json()["text"].lower()


def test_only_a_sentence_with_a_number_gets_a_second_opinion(auto):
    def asks_whisper(spoken):
        before = auto.metric("asr_finish_reasons_total", model=MODEL)
        found = auto.timed(wav(talk(spoken, 0.8)), language="en")
        return found, auto.metric("asr_finish_reasons_total", model=MODEL) > before

    assert not asks_whisper(SENTENCES[:2])[1]
    found, has_asked = asks_whisper(
        [SENTENCES[0], "The code is four seven nine one.", SENTENCES[1]]
    )
    assert has_asked and "4791" in found.text
    assert found.model == found.segments[0].model == found.segments[-1].model == GRANITE


@CONFORMERS
def test_a_long_recording_is_whole_and_timed(auto, model):
    found = auto.timed(wav(talk(SENTENCES)), model=model)
    assert errors(SENTENCES, found.text) <= 1
    assert {segment.language for segment in found.segments} == {"en"}
    starts = [len(talk(SENTENCES[:n])) / RATE if n else 0 for n in range(len(SENTENCES))]
    assert [segment.start for segment in found.segments] == pytest.approx(starts, abs=0.3)


@CONFORMERS
def test_callers_at_once_get_what_each_gets_alone(auto, model):
    def timed(sentence):
        return auto.timed(wav(say(sentence)), model=model).model_dump()

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(timed, SENTENCES[:6])) == list(map(timed, SENTENCES[:6]))


@CONFORMERS
def test_keywords_are_found_and_not_invented(auto, model):
    clip = wav(say("I spoke to Katherine about the garden."))
    for name in ("Catherine", "Katherine"):
        keywords = {"keywords[]": [name, "Kubernetes", "Gordon Brown"]}
        text = auto.post(clip, model=model, **keywords).json()["text"]
        assert text == f"I spoke to {name} about the garden."


@CONFORMERS
def test_an_unknown_language_gives_a_warning_and_no_nonsense(auto, model):
    answer = auto.post(wav(say_in("tr", TURKISH)), model=model).json()
    assert not answer["text"] and answer["warnings"]
    assert "does not know" in auto.post(wav(silence(1)), model=model, language="tr").text


@pytest.mark.parametrize("model", ["auto", GRANITE, PARAKEET])
def test_noise_and_scraps_give_no_text(auto, model):
    for sound in (join(chords(4), pink_noise(3, 0.05)), silence(2), pink_noise(0.01, 0.1)):
        assert auto.transcribe(wav(sound), model=model).text == ""


def test_fillers_are_kept_only_when_asked_for(auto):
    clip = wav(talk(["I would like, um,", "a cup of coffee."], 0.2))
    assert "um" not in auto.post(clip, model=PARAKEET).json()["text"].lower()
    assert "um" in auto.post(clip, verbatim="true", language="en").json()["text"].lower()


def test_a_named_conformer_says_what_it_cannot_follow(auto):
    answer = auto.post(wav(say(SENTENCES[0])), model=GRANITE, prompt="Hi.", quality="fast").json()
    assert errors(SENTENCES[0], answer["text"]) <= 1 and answer["model"] == GRANITE
    assert "takes no prompt" in answer["warnings"][0]


def test_speakers_jobs_alignment_and_live_speech(auto):
    turns = [(voice, SENTENCES[n]) for n, voice in enumerate(["Linda", "John"] * 2)]
    clip = wav(conversation(turns))
    job = auto.ended(auto.submit(clip, response_format="diarized_json"))
    assert job["model"] == GRANITE
    assert [each["speaker"] for each in auto.content(job["id"]).json()["segments"]] == list("ABAB")
    script = "\n".join(SENTENCES[:4]).replace("brother", "brothers")
    aligned = auto.post(clip, "alignments", text=script, response_format="srt")
    assert aligned.text.count("-->") >= 4 and "brothers" in aligned.text
    with connected(auto, turn_detection=None) as connection:
        events = manual_turn(connection, talk(SENTENCES[:2]))
    assert deltas(events) == events[-1].transcript == " ".join(SENTENCES[:2])


def test_a_command_needs_only_the_model_that_it_uses(tmp_path):
    """With no network, and with only that model on disk."""
    (clip := tmp_path / "a.wav").write_bytes(wav(say(SENTENCES[0])))
    for checkpoint in (published(GRANITE), find_checkpoint(MODEL)):
        (cache := tmp_path / checkpoint.revision).mkdir()
        repository = checkpoint.folder.parents[1]
        (cache / repository.name).symlink_to(repository)
        variables = {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}
        flags = ["--device", "cpu", "--engine", "transformers", "-f", "json"]
        done = run("transcribe", clip, *flags, command=WITH_TINY, variables=variables)
        assert f'"model": "{checkpoint.name}"' in done.stdout, done.stderr
