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

from asr_server import fields
from asr_server.keyring import Caller
from asr_server.options import Options, Task
from asr_server.text.data_urls import data_url
from asr_server.transcripts.editing.corrections import Correction
from asr_server.transcripts.editing.restructuring import Insert, Join, Put, Retime, Split
from asr_server.transcripts.formats.layout import Layout

Status = Literal["queued", "running", "completed", "failed", "cancelled"]
HiddenStatus = Literal["uploading", "erasing"]  # callers never see these
UNFINISHED = ("queued", "running")
ID = re.compile(r"job_[0-9a-f]{46}")


def new_id() -> str:
    """Ids sort by time, so a page's last id still marks its place after that job is deleted."""
    return f"job_{time.time_ns() // 1000:014x}{secrets.token_hex(16)}"


def webhook_host(url: str | None) -> str | None:
    """The host and port, by which events share the sending."""
    if url is None:
        return None
    return re.split("[/?#]", url.partition("://")[2])[0].rpartition("@")[2].lower()


class JobError(BaseModel):
    message: str
    code: str | None = None
    param: str | None = None


class Hit(BaseModel):
    """A place where what was searched for is said."""

    segment: int = Field(description="Its id in `verbose_json`")
    text: str
    start: float = Field(description="Of the first word that was searched for")
    end: float


class Voice(BaseModel):
    id: str
    object: Literal["audio.speaker"] = "audio.speaker"
    name: str
    created_at: int


class JobBody(BaseModel):
    id: str
    object: Literal["audio.job"] = "audio.job"
    status: Status
    task: Task
    model: str
    filename: str
    progress: float = Field(description="From 0 to 1")
    processed_seconds: float
    duration: float | None = Field(description="From the file's header, until the job completes")
    created_at: int = Field(description="Like the other times, in seconds since 1970")
    started_at: int | None
    finished_at: int | None
    expires_at: int | None = Field(description="Null until it ends, and for a job that is kept")
    revision: int = Field(description="How many times the transcript has been corrected")
    warnings: list[str]
    error: JobError | None
    metadata: dict[str, Any]


class Job(BaseModel):
    id: str
    owner: str
    status: Status | HiddenStatus
    task: Task
    model: str
    filename: str
    is_long: bool
    created_at: float
    duration: float | None = None
    metadata: dict[str, Any] = {}
    webhook_url: str | None = None
    idempotency_key: str | None = None  # its digest
    fingerprint: str | None = None  # a digest of the audio and the fields
    replica: str | None = None  # the process that uploads or runs it, until its files are tidy
    attempt: str | None = None  # only this run may change the job, and its name is the transcript's
    fruitless_starts: int = 0  # since it last made progress
    processed_seconds: float = 0
    started_at: float | None = None
    finished_at: float | None = None
    expires_at: float | None = None
    revision: int = 0
    correction: str | None = None  # names a file of corrections that version 1 of the schema wrote
    warnings: list[str] = []
    error: JobError | None = None
    key_digest: str | None = None  # of the API key that it follows to a new name
    audio_bytes: int | None = None
    keep: bool = False  # only the operator's own retention erases it
    touched_at: float = 0  # when it was last queued, ended or corrected
    request: str | None = None  # names the file of its options, once a retry has changed them
    retries: int = 0
    faults: int = 0  # of the server's, since it last made progress
    unexplained_faults: int = 0  # those of them that may lie with the recording
    not_before: float = 0  # it waits out a fault until then
    waits_for: str | None = None  # that fault
    webhook_host: str | None = None
    webhook_tries: int = 0
    webhook_due_at: float | None = None
    is_indexed: bool = False  # the search knows its present name and text

    def body(self) -> JobBody:
        own = dict(self)
        times = {name: int(at) for name, at in own.items() if name.endswith("_at") and at}
        share = min(0.99, self.processed_seconds / self.duration) if self.duration else 0
        progress = 1 if self.status == "completed" else round(share, 3)
        if self.waits_for:
            own["warnings"] = [*self.warnings, f"The job will be tried again. {self.waits_for}"]
        return JobBody.model_validate(own | times | {"progress": progress})


@dataclass(frozen=True)
class Order:
    """What is to be done with a recording. A retry may change any of it."""

    options: Options
    layout: Layout
    model: str
    warnings: list[str]
    metadata: dict[str, Any]
    webhook_url: str | None
    keep: bool

    def columns(self) -> dict[str, Any]:
        own = {
            name: value for name, value in vars(self).items() if name not in ("options", "layout")
        }
        return own | {"task": self.options.task, "webhook_host": webhook_host(self.webhook_url)}

    def asked(self) -> dict[str, Any]:
        """The options and the layout as JSON, the way that a job's folder holds them."""
        asked = fields.changed(self.options) | fields.changed(self.layout)
        if samples := self.options.known_speaker_references:
            asked["known_speaker_references"] = list(map(data_url, samples))
        return asked


@dataclass(frozen=True)
class Submission:
    caller: Caller
    audio: BinaryIO
    filename: str
    order: Order
    idempotency_key: str | None

    def fingerprint(self) -> str:
        self.audio.seek(0)
        digest, order = hashlib.file_digest(cast(BufferedReader, self.audio), "sha256"), self.order
        given = order.asked() | ({"keep": True} if order.keep else {})
        asked = [given, order.options.task, order.metadata, order.webhook_url]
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
    put: list[Put] = Field(
        [], fail_fast=True, description="Whole segments, with their words' times"
    )
    split: list[Split] = Field([], fail_fast=True)
    join: list[Join] = Field([], fail_fast=True)
    insert: list[Insert] = Field([], fail_fast=True)
    retime: list[Retime] = Field([], fail_fast=True)

    @property
    def ids(self) -> set[int]:
        """Of the segments that are given whole, or changed."""
        return {each.id for each in self.segments} | {each.id for each in self.put}

    @property
    def steps(self) -> list[Split | Join | Insert | Retime]:
        return [*self.split, *self.join, *self.insert, *self.retime]


def shown_name(filename: str) -> str:
    return "".join(filter(str.isprintable, filename[:255]))
