"""A form's fields, in any of the spellings that clients use, and their schema."""

import json
import re
from collections.abc import Iterable
from typing import Any, get_origin
from urllib.parse import parse_qsl

from pydantic import BaseModel
from starlette.datastructures import FormData

from asr_server.errors import InvalidOption
from asr_server.request import Chunking, Request

_LISTS = {name for name, f in Request.model_fields.items() if get_origin(f.annotation) is list}
_KEY = re.compile(r"(\w+)(?:\[(\w*)\])?")  # name, name[], name[0] or name[key]


def read_fields(form: FormData) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    chunking: dict[str, Any] = {}
    replacements: dict[str, Any] = {}
    for key, value in form.multi_items():
        if isinstance(value, str) and key.startswith("replacements["):
            replacements[key.removeprefix("replacements[").removesuffix("]")] = value
            continue
        if not isinstance(value, str) or not value.strip() or not (parts := _KEY.fullmatch(key)):
            continue  # an empty part means that the field is absent
        name, inner = parts.groups()
        if name in _LISTS:
            items = _from_json(value, list)
            fields.setdefault(name, []).extend([value] if items is None else items)
        elif name == "replacements":
            if (pairs := _from_json(value, dict)) is None:
                raise InvalidOption(f'{name} must be a JSON object, as in {{"old": "new"}}.', name)
            replacements |= pairs
            fields[name] = replacements  # also if it is empty, which clears those of a retried job
        elif name == "chunking_strategy" and inner:
            chunking[inner] = value
        elif name == "chunking_strategy":
            settings = _from_json(value, dict)
            fields[name] = value.strip('"') if settings is None else settings
        else:
            fields[name] = value
    fields |= {"replacements": replacements} if replacements else {}
    return fields | ({"chunking_strategy": chunking} if chunking else {})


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
    """Some clients put a list or an object in one part, as JSON."""
    try:
        parsed = json.loads(value)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, kind) else None


def form_schema(
    own: dict[str, str] | None = None, without: Iterable[str] = (), has_file: bool = True
) -> dict[str, Any]:
    """For /docs, since FastAPI does not read the form. `own` describes a route's own fields."""
    fields = {name: {"type": "string", "description": text} for name, text in (own or {}).items()}
    for name, field in _fields().items():
        if name not in without:
            fields[f"{name}[]" if name in _LISTS else name] = field
    chunking = Chunking.model_json_schema()["properties"]
    fields |= {f"chunking_strategy[{name}]": field for name, field in chunking.items()}
    file = {"type": "string", "format": "binary", "description": "Audio or video"}
    blank = {name: _blank(field) for name, field in fields.items()}
    form: dict[str, Any] = {"type": "object", "properties": blank}
    if has_file:
        form |= {"required": ["file"], "properties": {"file": file} | blank}
    content = {"multipart/form-data": {"schema": form}}
    return {"requestBody": {"required": has_file, "content": content}}


def query_schema(names: Iterable[str]) -> dict[str, Any]:
    fields = _fields()
    return {"parameters": [{"name": n, "in": "query", "schema": _blank(fields[n])} for n in names]}


def body_schema(model: type[BaseModel]) -> dict[str, Any]:
    """For a JSON body that the route reads for itself. Its lists may hold one other model."""
    schema = model.model_json_schema()
    [inner] = schema.pop("$defs").values()
    for field in schema["properties"].values():
        field |= {"items": inner} if "items" in field else {}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def _fields() -> dict[str, dict[str, Any]]:
    """A form has no null, and no nested object."""
    fields: dict[str, dict[str, Any]] = Request.model_json_schema()["properties"]
    for field in fields.values():
        kinds = field.pop("anyOf", [{}])
        is_text = {"type": "string"} in kinds or field.pop("patternProperties", None)
        field |= {"type": "string"} if is_text else kinds[0]
    return fields


def _blank(field: dict[str, Any]) -> dict[str, Any]:
    """The form in /docs sends whatever it shows, and makes up a value where there is no default."""
    default, examples = field.pop("default", None), field.pop("examples", [])
    notes = [field.get("description"), *(f"For example `{example}`" for example in examples)]
    notes += [] if default in (None, "", [], {}) else [f"Default: `{json.dumps(default)}`"]
    empty: object = [] if field.get("type") == "array" else ""
    return field | {"description": ". ".join(filter(None, notes)), "default": empty}
