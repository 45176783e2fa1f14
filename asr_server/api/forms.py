"""A form's fields, in any of the spellings that clients use, and their schema."""

import json
import re
from collections.abc import Iterable
from typing import Any, get_origin

from starlette.datastructures import FormData

from asr_server.request import Request

_LISTS = {name for name, f in Request.model_fields.items() if get_origin(f.annotation) is list}
_KEY = re.compile(r"(\w+)(?:\[(\w*)\])?")  # name, name[], name[0] or name[key]


def read_fields(form: FormData) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    chunking: dict[str, Any] = {}
    for key, value in form.multi_items():
        if not isinstance(value, str) or not value.strip() or not (parts := _KEY.fullmatch(key)):
            continue  # an empty part means that the field is absent
        name, inner = parts.groups()
        if name in _LISTS:
            items = _from_json(value, list)
            fields.setdefault(name, []).extend([value] if items is None else items)
        elif name == "chunking_strategy" and inner:
            chunking[inner] = value
        elif name == "chunking_strategy":
            settings = _from_json(value, dict)
            fields[name] = value.strip('"') if settings is None else settings
        else:
            fields[name] = value
    return fields | ({"chunking_strategy": chunking} if chunking else {})


def _from_json(value: str, kind: type) -> Any:
    """Some clients put a list or an object in one part, as JSON."""
    try:
        parsed = json.loads(value)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, kind) else None


def form_schema(own: dict[str, str] | None = None) -> dict[str, Any]:
    """For /docs, since FastAPI does not read the form. `own` describes a route's own fields."""
    schema = Request.model_json_schema()
    chunking = schema.pop("$defs")["Chunking"]["properties"]
    fields = {"file": {"type": "string", "format": "binary", "description": "Audio or video"}}
    fields |= {name: {"type": "string", "description": text} for name, text in (own or {}).items()}
    for name, field in schema["properties"].items():
        kinds = field.pop("anyOf", [{}])  # a form has no null, and no nested object
        field |= {"type": "string"} if {"type": "string"} in kinds else kinds[0]
        fields[f"{name}[]" if name in _LISTS else name] = {
            key: value for key, value in field.items() if value is not None
        }
    fields |= {f"chunking_strategy[{name}]": _without_default(f) for name, f in chunking.items()}
    form = {"type": "object", "required": ["file"], "properties": fields}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": form}}}}


def _without_default(field: dict[str, Any]) -> dict[str, Any]:
    """The form in /docs would send a default, and so override `chunking_strategy`."""
    return {"description": f"Default: {field.pop('default')}"} | field


def query_schema(names: Iterable[str]) -> dict[str, Any]:
    fields = Request.model_json_schema()["properties"]
    parameters = [{"name": n, "in": "query", "schema": _without_default(fields[n])} for n in names]
    return {"parameters": parameters}
