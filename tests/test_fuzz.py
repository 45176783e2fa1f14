"""Our parsers give a result or one of our errors, whatever they are sent."""

import base64
import json
from pathlib import Path

import numpy as np

from asr_server.batch.inputs import RECORD_NAME
from asr_server.batch.manifest import read_manifest
from asr_server.batch.record import Record
from asr_server.errors import AsrError
from asr_server.transcripts.editing.alignment import aligned
from asr_server.transcripts.editing.script import read_script
from asr_server.transcripts.formats import edited, render, scripted, stored
from asr_server.transcripts.formats.layout import Layout
from benchmarks.mutations import mutated
from tests.editing import test_retimed_files as retimed_files
from tests.support.damage import CASES, SEED, damaged_bytes, damaged_json
from tests.support.media import read
from tests.support.speech import SENTENCES, say

ARCHIVE = Path(__file__).with_name("released") / "archive/out"


def survives(parse, cases):
    """Some cases must pass and some be refused, or the damage is too heavy or too light."""
    refused = []
    for number, case in enumerate(cases):
        try:
            parse(case)
            refused.append(False)
        except AsrError:
            refused.append(True)
        except Exception as error:
            error.add_note(f"Seed {SEED}, case {number}: {case!r:.600}")
            raise
    return any(refused) and not all(refused)


def test_containers():
    def parse(data):
        assert all(np.isfinite(window.samples).all() for window in read(data)[1])

    assert survives(parse, mutated(say(SENTENCES[0])[:24_000], CASES, SEED))


def test_manifests(tmp_path):
    row = {"path": "a.wav", "language": "fr", "prompt": "Zoë", "text": 'He said "no".'}
    table = 'path,language,text\r\na.wav,en,"One, two"\r\nb/é.mp3,,"He said ""no""."\r\n'
    originals = [table.encode(), table.replace(",", "\t").encode(), table.encode("utf-16")]

    def parse_as(suffix):
        def parse(data):
            (file := tmp_path / f"list{suffix}").write_bytes(data)
            assert read_manifest(file)[0]

        return parse

    assert survives(parse_as(".csv"), damaged_bytes(*originals))
    assert survives(parse_as(".tsv"), damaged_bytes(*originals))
    assert survives(parse_as(".jsonl"), damaged_bytes(json.dumps(row).encode()))
    assert survives(parse_as(".jsonl"), (json.dumps(r).encode() for r in damaged_json(row)))


def test_stored_results():
    originals = [file.read_bytes() for file in sorted(ARCHIVE.rglob("*.json"))]

    def parse(data):
        transcript = stored.read(data)
        for kind in ("text", "srt", "vtt", "tsv", "md", "verbose_json", "diarized_json"):
            render.render(transcript, kind, Layout(word_timestamps=True)).encode()

    assert survives(parse, damaged_bytes(*originals))
    trees = damaged_json(*map(json.loads, originals))
    assert survives(parse, (json.dumps(tree).encode() for tree in trees))


def test_edited_results(tmp_path):
    def parse(data):
        (tmp_path / "a.json").write_bytes(data)
        assert render.render(edited.read(tmp_path / "a.json"), "vtt", Layout()).encode()

    trees = damaged_json(json.loads((ARCHIVE / "garden.opus.json").read_bytes()))
    assert survives(parse, (json.dumps(tree).encode() for tree in trees))


def test_scripts():
    heard = edited.read(ARCHIVE / "garden.opus.json")
    srt = (ARCHIVE / "garden.opus.srt").read_bytes()

    def parse(data):
        result = aligned(heard, read_script(data.decode("latin-1")))
        assert render.render(result, "srt", Layout(max_line_width=20)).encode()

    assert survives(parse, damaged_bytes(srt, b"WEBVTT\n\n" + srt.replace(b",", b"."), b"Garden."))


def test_subtitle_files():
    files = [write(3).encode() for _, write in retimed_files.FILES]
    heard = retimed_files.heard()

    def parse(data):
        found = scripted.Alignment(heard, data.decode("latin-1"), Layout())
        assert render.render(found.transcript, "verbose_json", Layout()).encode()
        assert all(text.encode() for text in found.subtitles.values())

    assert survives(parse, damaged_bytes(*files, b"[00:01.00]Hello"))


def test_batch_records(tmp_path):
    def parse(data):
        (tmp_path / RECORD_NAME).write_bytes(data)
        Record(str(tmp_path))

    assert survives(parse, damaged_bytes((ARCHIVE / RECORD_NAME).read_bytes()[:1200]))


def test_live_events(digits_server):
    """Each damaged frame is followed by a marked one, whose answer shows that the session lives."""
    settings = {
        "format": {"type": "audio/pcm", "rate": 24_000},
        "transcription": {"model": "whisper-1", "language": "en", "prompt": "a", "keywords": ["b"]},
        "turn_detection": {"type": "server_vad", "threshold": 0.5, "silence_duration_ms": 200},
    }
    originals = [
        {"type": "session.update", "session": {"audio": {"input": settings}, "include": ["a"]}},
        {"type": "input_audio_buffer.append", "audio": base64.b64encode(b"ab" * 99).decode()},
        {"type": "input_audio_buffer.commit", "event_id": "a"},
    ]
    texts = damaged_bytes(*(json.dumps(event).encode() for event in originals))
    frames = [*map(json.dumps, damaged_json(*originals)), *(t.decode("latin-1") for t in texts)]
    answers = set()
    with digits_server.websocket() as session:
        for frame in frames:
            session.send(frame)
            session.send(json.dumps({"type": "marker", "event_id": "marker"}))
            while '"event_id": "marker"' not in (answer := session.recv(60)):
                answers.add(json.loads(answer)["type"])
    assert {"error", "session.updated"} <= answers and "Traceback" not in digits_server.log
