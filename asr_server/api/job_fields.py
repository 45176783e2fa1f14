"""The fields that a job has beyond those of a transcription."""

import json
from contextlib import suppress
from typing import Any, Literal

from pydantic import JsonValue, TypeAdapter
from starlette.datastructures import FormData

from asr_server.errors import InvalidOption, TooLarge

MOST_METADATA_BYTES = 8192
MOST_URL_CHARACTERS = 2000
FIELDS = {
    "task": "`transcribe`, the default, or `translate` for English",
    "webhook_url": "Gets a signed POST when the job ends. Its host must be in `webhook_hosts`",
    "metadata": "A JSON object of your own, which comes back with the job",
}
NAMES = (*FIELDS, "translate")

_OBJECT = TypeAdapter(dict[str, JsonValue])


def task_in(form: FormData) -> Literal["transcribe", "translate"]:
    task = _text(form, "task").lower()
    if task not in ("", "transcribe", "transcription", "translate", "translation"):
        raise InvalidOption("task must be transcribe or translate.", "task")
    is_flagged = _text(form, "translate").lower() not in (
        "",
        "false",
        "0",
        "no",
        "off",
        "none",
        "null",
    )
    return "translate" if task.startswith("translat") or is_flagged else "transcribe"


def webhook_url_in(form: FormData) -> str | None:
    url = _text(form, "webhook_url")
    if len(url) > MOST_URL_CHARACTERS:
        raise TooLarge(f"webhook_url is over {MOST_URL_CHARACTERS} characters.", "webhook_url")
    return url or None


def metadata_in(form: FormData) -> dict[str, Any]:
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
