"""Turn named values into a frozen dataclass and back, for the options and the layout.

A field is declared once, in its dataclass. The HTTP form, the flags, the Python keywords and a
stored job all follow from that declaration.
"""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from asr_server.errors import InvalidOption

Value = TypeVar("Value")


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter  # late, so that declaring a field needs no library

    return TypeAdapter(kind)


def option(default: Any, description: str, example: Any = None, **checks: Any) -> Any:
    """Declare a field that callers may set. Other fields are set by our own code alone."""
    if default == ():
        checks["fail_fast"] = True  # or each of a great many bad items gets an error of its own
    examples = None if example is None else [example]
    metadata = {"description": description, "examples": examples, **checks}
    return dataclasses.field(default=default, metadata=metadata)


def names(kind: Any) -> list[str]:
    """The fields that callers may set. Those that the class inherits come last."""
    public = [field.name for field in dataclasses.fields(kind) if field.metadata]
    return sorted(public, key=lambda name: name not in kind.__annotations__)


def parse(kind: type[Value], given: Mapping[str, Any]) -> Value:
    """Check the values and build a `kind` of them. Names that it does not have are passed over."""
    return validated(kind, {name: given[name] for name in names(kind) if name in given})


def validated(kind: type[Value], given: Mapping[str, Any]) -> Value:
    from pydantic import ValidationError

    try:
        value: Value = _adapter(kind).validate_python(given)  # type: ignore[arg-type]
    except ValidationError as error:
        problem = max(error.errors(), key=lambda problem: len(problem["loc"]))
        name = str(problem["loc"][0])
        raise InvalidOption(f"{name} is not valid: {problem['msg']}.", name) from None
    return value


def changed(value: Any) -> dict[str, Any]:
    """The fields that differ from their defaults, in the form that `parse` takes."""
    kind: Any = type(value)
    return dict(_adapter(kind).dump_python(value, include=set(names(kind)), exclude_defaults=True))


def schema(kind: Any) -> dict[str, dict[str, Any]]:
    """The JSON schema of each field."""
    properties = _adapter(kind).json_schema()["properties"]
    return {name: properties[name] for name in names(kind)}
