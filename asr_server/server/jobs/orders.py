"""From a form to a job's order: a transcription's fields, and those that only a job has."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import JsonValue, TypeAdapter
from starlette.datastructures import FormData

from asr_server import fields
from asr_server.errors import DamagedJob, InvalidOption, TooLarge
from asr_server.jobs.folder import Folder
from asr_server.jobs.job import Job, Order
from asr_server.options import Options, Task
from asr_server.pool.pool import Pool
from asr_server.server.forms import Asked, read_fields
from asr_server.server.peer_fields import check_peer_fields
from asr_server.transcripts.formats.layout import Layout

MOST_METADATA_BYTES = 8192
MOST_URL_CHARACTERS = 2000
FIELDS = {
    "task": "`transcribe`, the default, or `translate` for English",
    "keep": "`true` keeps the job until it is deleted, unless the operator has set a retention",
    "webhook_url": "Gets a signed POST when the job ends. Its host must be in `webhook_hosts`",
    "metadata": "A JSON object of your own, which comes back with the job",
}
# In a retry, a new value for one of these drops the old values of the others.
_ALTERNATIVES = [
    ("language", "languages"),
    ("speakers", "min_speakers", "max_speakers"),
    ("prompt", "initial_prompt"),
]

_OBJECT, _FLAG = TypeAdapter(dict[str, JsonValue]), TypeAdapter(bool)


def order_in(
    form: FormData, asked: Asked, warnings: list[str], pool: Pool, earlier: Job | None = None
) -> Order:
    """Check a job's fields, in a thread. In a retry, those left out are the `earlier` job's."""
    if asked.stream:
        raise InvalidOption("A job cannot be streamed. Leave stream out.", "stream")
    task = _task_in(form) or (earlier.task if earlier else "transcribe")
    model, _ = pool.resolve(asked.call(task)[0])
    has_metadata = any(key.startswith("metadata") and _text(form, key) for key in form)
    return Order(
        options=replace(asked.options, task=task),
        layout=asked.layout,
        model=model.name,
        warnings=warnings,
        metadata=earlier.metadata if earlier and not has_metadata else _metadata_in(form),
        webhook_url=_webhook_url_in(form) or (earlier.webhook_url if earlier else None),
        keep=_keep_in(form, bool(earlier and earlier.keep)),
    )


def order_for_retry(form: FormData, job: Job, folder: Folder, pool: Pool) -> Order:
    """The job's earlier order, with the form's fields in place of its own. It blocks."""
    if "file" in form:
        raise InvalidOption("A retry uses the stored recording. Leave file out.", "file")
    parts = [part for part in form.multi_items() if part[0].partition("[")[0] not in FIELDS]
    given, warnings = read_fields(FormData(parts)), check_peer_fields(parts)
    try:
        options, layout = folder.request(with_references=False)
    except DamagedJob:
        if not given:
            raise
        options, layout = Options(), Layout()
        warnings.append("The job's earlier options were damaged, so only the new ones apply.")
    else:
        if "known_speaker_references" not in given:
            options, _ = folder.request()
    kept = fields.changed(options) | fields.changed(layout)
    for names in _ALTERNATIVES:
        if given.keys() & names:
            kept = {name: value for name, value in kept.items() if name not in names}
    return order_in(form, Asked.parse(kept | given), warnings, pool, job)


def _task_in(form: FormData) -> Task | None:
    match _text(form, "task").lower():
        case "":
            return None
        case "transcribe":
            return "transcribe"
        case "translate":
            return "translate"
    raise InvalidOption("task must be transcribe or translate.", "task")


def _keep_in(form: FormData, default: bool) -> bool:
    try:
        return _FLAG.validate_python(_text(form, "keep") or default)
    except ValueError:
        raise InvalidOption("keep must be true or false.", "keep") from None


def _webhook_url_in(form: FormData) -> str | None:
    url = _text(form, "webhook_url")
    if len(url) > MOST_URL_CHARACTERS:
        raise TooLarge(f"webhook_url is over {MOST_URL_CHARACTERS} characters.", "webhook_url")
    return url or None


def _metadata_in(form: FormData) -> dict[str, Any]:
    """The metadata, from one part that holds JSON, or from parts such as `metadata[name]`."""
    pairs = {key[9:].removesuffix("]"): _text(form, key) for key in form if key[:9] == "metadata["}
    with suppress(ValueError):
        metadata = _OBJECT.validate_json(_text(form, "metadata") or "{}") | pairs
        if (
            len(json.dumps(metadata, allow_nan=False, ensure_ascii=False).encode())
            <= MOST_METADATA_BYTES
        ):
            return metadata
        raise TooLarge(f"metadata is over {MOST_METADATA_BYTES} bytes. Shorten it.", "metadata")
    raise InvalidOption('metadata must be a JSON object, such as {"case": "17"}.', "metadata")


def _text(form: FormData, name: str) -> str:
    value = form.get(name, "")
    if not isinstance(value, str):
        raise InvalidOption(f"Send {name[:100]} as a field, with no filename.", name[:100])
    return value.strip()
