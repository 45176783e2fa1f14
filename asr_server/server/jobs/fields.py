"""The fields that a job has beyond those of a transcription."""

import json
from contextlib import suppress
from typing import Any

from pydantic import JsonValue, TypeAdapter
from starlette.datastructures import FormData

from asr_server.errors import InvalidOption, TooLarge
from asr_server.jobs.job import Job, Order, Task
from asr_server.pool.pool import Pool
from asr_server.request import Request
from asr_server.transcripts.formats.render import request_warnings

MOST_METADATA_BYTES = 8192
MOST_URL_CHARACTERS = 2000
FIELDS = {
    "task": "`transcribe`, the default, or `translate` for English",
    "keep": "`true` keeps the job until it is deleted, unless the operator has set a retention",
    "webhook_url": "Gets a signed POST when the job ends. Its host must be in `webhook_hosts`",
    "metadata": "A JSON object of your own, which comes back with the job",
}
NAMES = (*FIELDS, "translate")
# In a retry, a new value for one of these drops the old values of the others.
_ALTERNATIVES = [
    ("language", "languages"),
    ("speakers", "min_speakers", "max_speakers"),
    ("prompt", "initial_prompt"),
]

_OBJECT, _FLAG = TypeAdapter(dict[str, JsonValue]), TypeAdapter(bool)


def order_in(
    form: FormData, request: Request, warnings: list[str], pool: Pool, earlier: Job | None = None
) -> Order:
    """It blocks. In a retry, what the form leaves out stays as in the `earlier` job."""
    if request.stream:
        raise InvalidOption("A job cannot be streamed. Leave stream out.", "stream")
    task = _task_in(form) or (earlier.task if earlier else "transcribe")
    model, _ = pool.resolve(request, task == "translate")
    has_metadata = any(key.startswith("metadata") and _text(form, key) for key in form)
    return Order(
        request=request,
        model=model.checkpoint.name,
        task=task,
        warnings=[*warnings, *request_warnings(request)],
        metadata=earlier.metadata if earlier and not has_metadata else _metadata_in(form),
        webhook_url=_webhook_url_in(form) or (earlier.webhook_url if earlier else None),
        keep=_keep_in(form, bool(earlier and earlier.keep)),
    )


def changed_request(earlier: Request, given: dict[str, Any]) -> Request:
    kept = earlier.model_dump(exclude_defaults=True)
    for names in _ALTERNATIVES:
        if given.keys() & names:
            kept = {name: value for name, value in kept.items() if name not in names}
    return Request.parse(kept | given)


def _task_in(form: FormData) -> Task | None:
    task = _text(form, "task").lower()
    if task not in ("", "transcribe", "transcription", "translate", "translation"):
        raise InvalidOption("task must be transcribe or translate.", "task")
    flag = _text(form, "translate").lower()
    if task.startswith("translat") or flag not in ("", "false", "0", "no", "off", "none", "null"):
        return "translate"
    return "transcribe" if task else None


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
    """From one part that holds JSON, or from parts such as `metadata[name]`."""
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
