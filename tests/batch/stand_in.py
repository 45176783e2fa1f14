"""A backend with no model. A recording for it is a text file: a language's code, then words."""

import json
import os
from pathlib import Path

from asr_server.batch.recipe import Identity
from asr_server.transcript import Segment, Transcript, Word
from asr_server.transcripts.editing.replacements import with_replacements

DEAF = ["--chunking-strategy", '{"threshold": 1}']  # with these flags it finds no speech


class StandIn:
    def __init__(self, heard):
        self._heard = heard

    def fetch(self):
        return False

    def identity(self):
        return Identity("stand-in")

    def check(self, options):
        pass

    async def start(self):
        return 1

    async def transcribe(self, file, options, reached):
        self._heard.append(file.name)
        options = options.resolved()
        spoken, *said = file.read().decode().split()
        language = next(iter(options.languages), spoken)
        if not said or options.detection.threshold == 1:
            return Transcript((), 160_000, task=options.task)
        said += [options.task, language, *options.prompt.split()]
        if options.traditional:
            said.append("traditional")
        words = tuple(Word(8000 * n, 8000 * (n + 1), f" {w}", 1) for n, w in enumerate(said))
        segment = Segment(0, words[-1].end, " ".join(said), language, (), 0, 0, "stop", words)
        heard = Transcript((segment,), 160_000, task=options.task)
        return with_replacements(heard, options.replacements)

    async def release(self, result):
        pass

    async def close(self):
        pass


def recording(name, content="de guten Morgen"):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    os.utime(path, (1e9, 1e9))
    return path


def files(folder):
    return {path.name: path.read_text() for path in Path(folder).glob("[!.]*") if path.is_file()}


def make_record_older(folder, renames=None):
    """Drop the keys that earlier releases did not write, and give files their earlier names."""
    record = Path(folder, ".asr-server-record.jsonl")
    text = record.read_text()
    for new, old in (renames or {}).items():
        text = text.replace(new, old)
        for path in Path(folder).glob(f"*{new}*"):
            path.rename(str(path).replace(new, old))
    lines = [json.loads(line) for line in text.splitlines()]
    kept = ({k: v for k, v in line.items() if k not in ("task", "traditional")} for line in lines)
    record.write_text("".join(json.dumps(line) + "\n" for line in kept))
