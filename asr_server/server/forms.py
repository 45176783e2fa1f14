"""A form's fields, in any of the spellings that clients use, and their schema."""

import copy
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import parse_qsl

from pydantic import BaseModel
from starlette.datastructures import FormData

from asr_server import fields
from asr_server.errors import InvalidOption
from asr_server.options import Chunking, Options, Task
from asr_server.text.data_urls import from_data_url
from asr_server.transcripts.formats.layout import Layout

REFERENCES = "known_speaker_references"
_STREAM: dict[str, Any] = {
    "type": "boolean",
    "description": "Send server-sent events as the text is found",
}
_SCHEMA = fields.schema(Options) | fields.schema(Layout) | {"stream": _STREAM}
NAMES = frozenset(_SCHEMA)
_LISTS = {name for name, field in _SCHEMA.items() if field.get("type") == "array"}
_KEY = re.compile(r"(\w+)(?:\[(\w*)\])?")  # name, name[], name[0] or name[key]


@dataclass(frozen=True)
class Asked:
    """A form's fields, as they were given."""

    options: Options
    layout: Layout
    stream: bool = False

    @classmethod
    def parse(cls, given: dict[str, Any]) -> "Asked":
        """Check the fields.

        Unknown fields are no error, since clients send those of other servers.
        """
        stream = fields.validated(_Streaming, given).stream
        if stream and given.get("response_format") == "docx":
            raise InvalidOption("docx cannot be streamed. Leave stream out.", "stream")
        return cls(fields.parse(Options, given), fields.parse(Layout, given), stream)

    def call(self, task: Task = "transcribe") -> tuple[Options, Layout]:
        """The options to transcribe with, and the layout of the answer."""
        options = replace(self.layout.applied_to(self.options), task=task)
        return options, self.layout.showing(options)


class _Streaming(BaseModel):
    stream: bool = False


def read_fields(form: FormData) -> dict[str, Any]:
    found: dict[str, Any] = {}
    chunking: dict[str, Any] = {}
    replacements: dict[str, Any] = {}
    for key, value in form.multi_items():
        if isinstance(value, str) and key.startswith("replacements["):
            replacements[key.removeprefix("replacements[").removesuffix("]")] = value
            continue
        if key.startswith(REFERENCES) and not isinstance(value, str):
            found.setdefault(REFERENCES, []).append(value.file.read())
        if not isinstance(value, str) or not value.strip() or not (parts := _KEY.fullmatch(key)):
            continue  # an empty part means that the field is absent
        name, inner = parts.groups()
        if name in _LISTS:
            items = _from_json(value, list)
            found.setdefault(name, []).extend([value] if items is None else items)
        elif name == "replacements":
            if (pairs := _from_json(value, dict)) is None:
                raise InvalidOption(f'{name} must be a JSON object, as in {{"old": "new"}}.', name)
            replacements |= pairs
            found[name] = replacements  # also if it is empty, which clears those of a retried job
        elif name == "chunking_strategy" and inner:
            chunking[inner] = value
        elif name == "chunking_strategy":
            settings = _from_json(value, dict)
            found[name] = value.strip('"') if settings is None else settings
        else:
            found[name] = value
    found |= {"replacements": replacements} if replacements else {}
    if REFERENCES in found:
        names = found.get("known_speaker_names", [])
        found[REFERENCES] = [_voice_sample(s, n, names) for n, s in enumerate(found[REFERENCES])]
    return found | ({"chunking_strategy": chunking} if chunking else {})


def _voice_sample(given: object, number: int, names: list[Any]) -> bytes:
    """A voice sample's bytes.

    OpenAI's clients send one as a data URL. With curl, a file is easier.
    """
    try:
        return given if isinstance(given, bytes) else from_data_url(str(given))
    except ValueError:
        name = str(names[number]) if number < len(names) else ""
        raise InvalidOption(
            f"The voice sample for {name[:100]!r} ({REFERENCES}[{number}]) is not a data URL. Send "
            "`data:audio/wav;base64,` and the file in Base64.",
            REFERENCES,
        ) from None


def fields_of_body(body: bytes) -> list[tuple[str, str]]:
    """A JSON object or a URL-encoded form, as a form's parts. `curl -d` labels both as a form."""
    text = body.decode(errors="replace").strip()
    if not text.startswith(("{", "[")):
        return parse_qsl(text)
    if (fields := _from_json(text, dict)) is None:
        raise InvalidOption("The body is not a JSON object. Send one, or a form.")
    given = ((name, value) for name, value in fields.items() if value is not None)
    return [(name, v if isinstance(v, str) else json.dumps(v)) for name, v in given]


def _from_json(value: str, kind: type) -> Any:
    """Parse a part as JSON of that kind, or give None.

    Some clients put a list or an object in one part, as JSON.
    """
    try:
        parsed = json.loads(value)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, kind) else None


def form_schema(
    own: dict[str, str] | None = None, without: Iterable[str] = (), has_file: bool = True
) -> dict[str, Any]:
    """A form's schema for /docs, which FastAPI cannot see. `own` has a route's own fields."""
    parts = {name: {"type": "string", "description": text} for name, text in (own or {}).items()}
    for name, field in _parts().items():
        if name not in without:
            parts[f"{name}[]" if name in _LISTS else name] = field
    parts |= {f"chunking_strategy[{n}]": field for n, field in fields.schema(Chunking).items()}
    file = {"type": "string", "format": "binary", "description": "Audio or video"}
    blank = {name: _blank(field) for name, field in parts.items()}
    form: dict[str, Any] = {"type": "object", "properties": blank}
    if has_file:
        form |= {"required": ["file"], "properties": {"file": file} | blank}
    content = {"multipart/form-data": {"schema": form}}
    return {"requestBody": {"required": has_file, "content": content}}


def query_schema(names: Iterable[str]) -> dict[str, Any]:
    parts = _parts()
    return {"parameters": [{"name": n, "in": "query", "schema": _blank(parts[n])} for n in names]}


def body_schema(model: type[BaseModel]) -> dict[str, Any]:
    """The schema of a JSON body that a route reads for itself. Lists may hold other models."""
    schema = model.model_json_schema()
    inner = schema.pop("$defs", {})
    for own in (schema, *inner.values()):
        for field in own["properties"].values():
            if name := field.get("items", {}).get("$ref"):
                field["items"] = inner[name.rpartition("/")[2]]
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def _parts() -> dict[str, dict[str, Any]]:
    """Each field's schema as a part of a form, which has no null and no nested object."""
    parts = copy.deepcopy(_SCHEMA)
    parts[REFERENCES]["items"] = {"type": "string"}
    for field in parts.values():
        kinds = field.pop("anyOf", [{}])
        is_text = {"type": "string"} in kinds or field.get("type") == "object"
        field |= {"type": "string"} if is_text else kinds[0]
    return parts


def _blank(field: dict[str, Any]) -> dict[str, Any]:
    """The form in /docs sends whatever it shows, and makes up a value where there is no default."""
    default, examples = field.pop("default", None), field.pop("examples", [])
    notes = [field.get("description"), *(f"For example `{example}`" for example in examples)]
    notes += [] if default in (None, "", [], {}) else [f"Default: `{json.dumps(default)}`"]
    empty: object = [] if field.get("type") == "array" else ""
    return field | {"description": ". ".join(filter(None, notes)), "default": empty}
