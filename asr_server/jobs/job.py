"""A job as it is submitted, as callers see it, and as the database holds it."""

import hashlib
import json
import re
import secrets
import time
from dataclasses import dataclass
from io import BufferedReader
from typing import Any, BinaryIO, Literal, cast

from pydantic import BaseModel, ConfigDict, Field

from asr_server.editing.corrections import Correction
from asr_server.request import Request

Status = Literal["queued", "running", "completed", "failed", "cancelled"]
# Callers never see these. A row stands for as long as its folder may, so no file is forgotten.
HiddenStatus = Literal["uploading", "erasing"]
UNFINISHED = ("queued", "running")
ID = re.compile(r"job_[0-9a-f]{46}")


def new_id() -> str:
    """Ids sort by time, so a page's last id still marks its place after that job is deleted."""
    return f"job_{time.time_ns() // 1000:014x}{secrets.token_hex(16)}"


class JobError(BaseModel):
    message: str
    code: str | None = None
    param: str | None = None


class JobBody(BaseModel):
    id: str
    object: Literal["audio.job"] = "audio.job"
    status: Status
    task: Literal["transcribe", "translate"]
    model: str
    filename: str
    progress: float = Field(description="From 0 to 1")
    processed_seconds: float
    duration: float | None = Field(description="From the file's header, until the job completes")
    created_at: int = Field(description="Like the other times, in seconds since 1970")
    started_at: int | None
    finished_at: int | None
    expires_at: int | None
    revision: int = Field(description="How many times the transcript has been corrected")
    warnings: list[str]
    error: JobError | None
    metadata: dict[str, Any]


class Job(BaseModel):
    id: str
    owner: str
    status: Status | HiddenStatus
    task: Literal["transcribe", "translate"]
    model: str
    filename: str
    is_long: bool
    created_at: float
    duration: float | None = None
    metadata: dict[str, Any] = {}
    webhook_url: str | None = None
    idempotency_key: str | None = None  # its digest
    fingerprint: str | None = None  # a digest of the audio and the fields
    replica: str | None = None  # the process that uploads or runs it
    attempt: str | None = None  # only this run may change the job, and its name is the transcript's
    fruitless_starts: int = 0  # since it last made progress
    processed_seconds: float = 0
    started_at: float | None = None
    finished_at: float | None = None
    expires_at: float | None = None
    revision: int = 0
    correction: str | None = None  # the name of the file that holds its corrections
    warnings: list[str] = []
    error: JobError | None = None

    def body(self) -> JobBody:
        fields = dict(self)
        times = {name: int(at) for name, at in fields.items() if name.endswith("_at") and at}
        share = min(0.99, self.processed_seconds / self.duration) if self.duration else 0
        progress = 1 if self.status == "completed" else round(share, 3)
        return JobBody.model_validate(fields | times | {"progress": progress})


@dataclass(frozen=True)
class Submission:
    owner: str
    audio: BinaryIO
    filename: str
    request: Request
    model: str
    task: Literal["transcribe", "translate"]
    warnings: list[str]
    metadata: dict[str, Any]
    webhook_url: str | None
    idempotency_key: str | None

    def fingerprint(self) -> str:
        self.audio.seek(0)
        digest = hashlib.file_digest(cast(BufferedReader, self.audio), "sha256")
        fields = self.request.model_dump(exclude_defaults=True)
        asked = [fields, self.task, self.metadata, self.webhook_url]
        digest.update(json.dumps(asked, sort_keys=True).encode())
        return digest.hexdigest()


class SegmentEdit(Correction):
    model_config = ConfigDict(extra="ignore")  # so that a segment can be sent back whole

    id: int = Field(description="As in `verbose_json`")


class Edit(BaseModel):
    model_config = ConfigDict(extra="forbid")

    revision: int = Field(description="The job's, as you last read it")
    segments: list[SegmentEdit] = Field([], fail_fast=True)
    speakers: dict[str, str] = Field({}, description="A new name for each of these speakers")
