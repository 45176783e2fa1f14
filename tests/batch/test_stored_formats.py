"""Version 1 of the record and of the JSON result, as literal text. These must always open."""

import hashlib

import pytest

from asr_server.batch import recipe as recipes
from asr_server.batch.recipe import Identity, recipe
from asr_server.batch.record import Record
from asr_server.errors import InvalidOption
from asr_server.options import Chunking, Options, Priority
from asr_server.transcripts.formats import bodies, stored
from asr_server.transcripts.formats.layout import Layout
from asr_server.transcripts.formats.render import render

RECORD = """{"format_version": 1}
{"source": "../a.wav", "stem": "a.wav", "stamp": [1, 2, 3], "sha256": "aa", "recipe": "bb", \
"language": "en", "duration": 2.0, "warnings": [], \
"outputs": {"txt": {"file": "a.wav.txt", "sha256": "cc", "style": ""}}}
"""
RESULT = """{"text": "=Hi there.", "usage": {"type": "duration", "seconds": 2},
"languages": [{"code": "en"}], "task": "transcribe", "duration": 2.0, "skipped_seconds": 0.0,
"model": "m", "model_revision": "r", "server_version": "0.1.0", "format_version": 1,
"language": "english", "segments": [{"id": 0, "seek": 50, "start": 0.5, "end": 1.5,
"text": "=Hi there.", "tokens": [1], "temperature": 0.0, "avg_logprob": -0.1,
"compression_ratio": 1.0, "no_speech_prob": 0.0, "finish_reason": "stop", "language": "en",
"words": [{"word": "=Hi", "start": 0.5, "end": 1.0, "probability": 0.9},
{"word": " there.", "start": 1.0, "end": 1.5, "probability": 0.9}]}]}"""


def test_the_record(tmp_path):
    (tmp_path / ".asr-server-record.jsonl").write_text(RECORD)
    record = Record(str(tmp_path))
    assert record.entries["../a.wav"].stem == "a.wav" and record.wrote("a.wav.txt", "cc")


def test_a_record_from_a_later_release_is_refused(tmp_path):
    (tmp_path / ".asr-server-record.jsonl").write_text(RECORD.replace('version": 1', 'version": 9'))
    with pytest.raises(InvalidOption, match="version 9"):
        Record(str(tmp_path))


def test_the_recipe_of_unchanged_options_does_not_change():
    expected = hashlib.sha256(b'["r", {"languages": ["en"]}]').hexdigest()[:32]
    assert (
        recipe(Identity("r"), Options(language="en", priority=Priority.LOW).resolved()).digest
        == expected
    )
    expected = hashlib.sha256(b'["r p", {"speakers": ["a"]}]').hexdigest()[:32]
    options = Options(channels=True, known_speaker_names=("a",)).resolved()
    assert recipe(Identity("r", extras=("p",)), options).digest == expected


def test_a_changed_default_option_keeps_earlier_recipes(monkeypatch):
    later = Options(chunking_strategy=Chunking(prefix_padding_ms=300))
    unset, stated = (recipe(Identity("r"), options).digest for options in (Options(), later))
    monkeypatch.setattr(recipes, "Options", lambda: later)
    assert {unset, stated} <= recipe(Identity("r"), later).accepted


def test_the_result():
    result = stored.transcript_of(bodies.Verbose.model_validate_json(RESULT))
    made = {kind: render(result, kind, Layout()) for kind in ("text", "srt", "tsv")}
    assert made["text"] == "=Hi there.\n" and made["srt"].startswith("1\n00:00:00,500 --> ")
    assert made["tsv"].endswith("500\t1500\t =Hi there.\n")  # not a spreadsheet's formula
