"""One job's files. docs/jobs.md describes them. All methods block."""

import json
import os
import shutil
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from asr_server.editing.corrections import Correction
from asr_server.errors import JobsUnavailable
from asr_server.formats import stored
from asr_server.jobs.job import Job
from asr_server.request import Request
from asr_server.transcript import Transcript

FORMAT_VERSION = 1  # of the request and the corrections
_REFERENCES = "known_speaker_references"


class Folder:
    def __init__(self, root: Path, job_id: str) -> None:
        self._path = root / job_id
        self.audio = self._path / "audio"
        self.work = self._path / "work"  # voice samples and finished windows, until the job ends

    def create(self, audio: BinaryIO, request: Request) -> None:
        self._path.mkdir()
        self.work.mkdir()
        fields = request.model_dump(exclude_defaults=True, exclude={_REFERENCES})
        _write_json(self._path / "request.json", {"format_version": FORMAT_VERSION} | fields)
        if request.known_speaker_references:
            _write_json(self.work / "references.json", request.known_speaker_references)
        audio.seek(0)
        _write(self.audio, audio)
        _sync(self._path.parent)

    def request(self) -> Request:
        fields = _read_json(self._path / "request.json")
        with suppress(FileNotFoundError):
            fields[_REFERENCES] = json.loads((self.work / "references.json").read_bytes())
        return Request.parse(fields)

    def write_transcript(self, name: str, transcript: Transcript) -> None:
        """Each has a name of its own. It counts once the job's row holds that name."""
        _write(self._transcript(name), BytesIO(stored.written(transcript)))

    def transcript(self, name: str) -> Transcript:
        return stored.read(self._transcript(name).read_bytes())

    def write_corrections(self, name: str, corrections: dict[int, Correction]) -> None:
        segments = {n: each.model_dump(exclude_none=True) for n, each in corrections.items()}
        _write_json(
            self._corrections(name), {"format_version": FORMAT_VERSION, "segments": segments}
        )

    def corrections(self, name: str) -> dict[int, Correction]:
        segments = _read_json(self._corrections(name))["segments"]
        return {int(number): Correction(**each) for number, each in segments.items()}

    def remove_corrections(self, name: str | None) -> None:
        if name:
            self._corrections(name).unlink(missing_ok=True)

    def tidy(self, job: Job) -> None:
        """Remove what a job that has ended no longer needs."""
        shutil.rmtree(self.work, ignore_errors=True)
        if job.status != "completed":
            for file in [self.audio, *self._path.glob("transcript-*")]:
                file.unlink(missing_ok=True)

    def erase(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)  # another replica may be at it too
        if self._path.exists():
            shutil.rmtree(self._path)

    def _corrections(self, name: str) -> Path:
        return self._path / f"corrections-{name}.json"

    def _transcript(self, name: str) -> Path:
        return self._path / f"transcript-{name}.json"


def _read_json(path: Path) -> dict[str, Any]:
    found: dict[str, Any] = json.loads(path.read_bytes())
    if found["format_version"] != FORMAT_VERSION:
        raise JobsUnavailable("This job is from a newer release. Upgrade asr-server.")
    return found


def _write_json(path: Path, value: object) -> None:
    _write(path, BytesIO(json.dumps(value).encode()))


def _write(path: Path, source: BinaryIO) -> None:
    with path.open("wb") as file:
        shutil.copyfileobj(source, file, 2**20)
        file.flush()
        os.fsync(file.fileno())
    _sync(path.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
