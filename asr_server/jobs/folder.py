"""One job's files. docs/jobs.md describes them. All methods block."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from asr_server import fields
from asr_server.errors import Conflict, DamagedJob, InvalidOption
from asr_server.jobs.job import Job
from asr_server.options import Options
from asr_server.system.portable import sync_folder
from asr_server.text.data_urls import from_data_url
from asr_server.transcript import Transcript
from asr_server.transcripts.editing.corrections import Correction
from asr_server.transcripts.formats import stored
from asr_server.transcripts.formats.layout import Layout

FORMAT_VERSION = 1  # of the request and the corrections
_REFERENCES = "known_speaker_references"
_REMEDIES = {
    "audio": "Send the recording again.",
    "request": "Retry the job with its options, or send the recording again.",
    "voice samples": "Retry the job with known_speaker_references, or send the recording again.",
    "transcript": "Its /audio can be fetched and sent again.",
    "corrections": "content?original=true gives the text without them.",
}


class Folder:
    """The job's row names the files that count. So a new file takes effect only with its row."""

    def __init__(self, root: Path, job: Job) -> None:
        self._job, self._path = job, root / job.id
        self.audio = self._path / "audio"
        self.work = self._path / "work"  # voice samples and finished windows, until the job ends
        self.index = self._path / f"segments-{job.attempt}.zip"
        suffix = f"-{job.request}" if job.request else ""
        self._request = self._path / f"request{suffix}.json"
        self._references = self.work / f"references{suffix}.json"
        self._transcript = self._path / f"transcript-{job.attempt}.json"
        self._corrections = self._path / f"corrections-{job.correction}.json"

    def create(self, audio: BinaryIO, asked: dict[str, Any]) -> None:
        self._path.mkdir()
        self.write_request(asked)
        audio.seek(0)
        _write(self.audio, audio)
        sync_folder(self._path.parent)

    def open_audio(self) -> BinaryIO:
        self.audio_status()
        return self.audio.open("rb")

    def audio_status(self) -> os.stat_result:
        if (
            self._job.status == "failed"
            and self._job.audio_bytes is None
            and not self.audio.exists()
        ):
            raise Conflict("Release 0.1.0 erased this failed job's audio. Send it again.")
        with self._reading("audio"):
            status = self.audio.stat()
            if self._job.audio_bytes not in (None, status.st_size):
                raise ValueError
        return status

    def write_request(self, asked: dict[str, Any]) -> None:
        """Store the job's options and layout.

        Voice samples go in a file of their own, which is erased when the job ends.
        """
        self.work.mkdir(exist_ok=True)
        request = {"format_version": FORMAT_VERSION} | asked
        if samples := request.pop(_REFERENCES, None):
            _write_json(self._references, samples)
            request["has_references"] = True  # without them, the names would go to other voices
        _write_json(self._request, request)

    def request(self, with_references: bool = True) -> tuple[Options, Layout]:
        with self._reading("request"):
            request = _read_json(self._request)
            options = replace(fields.parse(Options, request), task=self._job.task)
            layout = fields.parse(Layout, request)
        if with_references and (request.get("has_references") or self._references.exists()):
            with self._reading("voice samples"):
                samples = tuple(map(from_data_url, json.loads(self._references.read_bytes())))
            options = replace(options, known_speaker_references=samples)
        return options, layout

    def write_transcript(self, written: bytes) -> None:
        _write(self._transcript, BytesIO(written))

    def transcript(self) -> Transcript:
        with self._reading("transcript"):
            return stored.read(self._transcript.read_bytes())

    def size_of_text(self) -> int:
        """The bytes of the transcript, and of any file of corrections."""
        files = (self._transcript, self._corrections)
        return sum(file.stat().st_size for file in files if file.exists())

    def filed_corrections(self, segments: int) -> dict[int, Correction]:
        """The corrections that version 1 of the schema kept in a file, for so many segments."""
        with self._reading("corrections"):
            filed = _read_json(self._corrections)["segments"]
            found = {int(number): Correction(**each) for number, each in filed.items()}
            if not found.keys() <= set(range(segments)):
                raise ValueError
        return found

    def remove_filed_corrections(self) -> None:
        self._corrections.unlink(missing_ok=True)

    def tidy(self) -> None:
        """Remove what a job that has ended no longer needs. A failed one keeps all, for a retry."""
        if self._job.status == "failed":
            return
        shutil.rmtree(self.work, ignore_errors=True)
        needed = {self._request}
        if self._job.status == "completed":
            needed |= {self.audio, self._transcript, self.index}
        patterns = ("audio", "request*", "transcript-*", "segments-*")
        for file in {file for each in patterns for file in self._path.glob(each)} - needed:
            with suppress(OSError):  # it goes with the job
                file.unlink()

    def erase(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)  # another replica may be at it too
        if self._path.exists():
            shutil.rmtree(self._path)

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        """Turn whatever is wrong with a file into one error. A fault of the storage may pass."""
        try:
            yield
        except FileNotFoundError:
            if not any(self._path.parent.glob("database-*")):  # the storage is not mounted
                raise
            raise self.damaged(part, "missing") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, InvalidOption):
            raise self.damaged(part) from None
        except IsADirectoryError:
            raise self.damaged(part) from None

    def damaged(self, part: str, state: str = "damaged") -> DamagedJob:
        return DamagedJob(
            f"The file with this job's {part} is {state} on the server, whose operator can restore "
            f"{self._job.id} from a backup. {_REMEDIES[part]}"
        )


def _read_json(path: Path) -> dict[str, Any]:
    found: dict[str, Any] = json.loads(path.read_bytes())
    if found["format_version"] != FORMAT_VERSION:  # a newer release is refused by its schema
        raise ValueError
    return found


def _write_json(path: Path, value: object) -> None:
    _write(path, BytesIO(json.dumps(value).encode()))


def _write(path: Path, source: BinaryIO) -> None:
    with path.open("wb") as file:
        shutil.copyfileobj(source, file, 2**20)
        file.flush()
        os.fsync(file.fileno())
    sync_folder(path.parent)
