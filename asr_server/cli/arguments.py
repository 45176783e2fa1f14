"""From parsed flags to the options, the layout and the formats."""

import json
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from asr_server import fields
from asr_server.cli.flags import SPLIT_AT_COMMAS
from asr_server.errors import InvalidOption
from asr_server.options import Options
from asr_server.transcripts.formats.layout import Layout


def options_in(arguments: Namespace) -> Options:
    """The options that the flags give, but for the model, which is a setting too."""
    given: dict[str, Any] = vars(arguments) | {"model": None}
    for name in SPLIT_AT_COMMAS:
        given[name] = split(given.get(name))
    given["replacements"] = pairs(given.get("replacements"), "--replacements")
    with suppress(KeyError, TypeError, ValueError):
        given["chunking_strategy"] = json.loads(given["chunking_strategy"])
    options = fields.parse(Options, _stated(given))
    return replace(options, task="translate") if given.get("translate") else options


def layout_in(arguments: Namespace) -> Layout:
    return fields.parse(Layout, _stated(vars(arguments)))


def _stated(given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if value is not None}


def formats_in(arguments: Namespace, known: Sequence[str], default: str) -> tuple[str, ...]:
    formats = tuple(dict.fromkeys(map(str.lower, split(arguments.format) or [default])))
    for kind in set(formats) - set(known):
        raise InvalidOption(f"--format takes {', '.join(known)}; not {kind!r}.")
    return formats


def split(values: list[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


def pairs(values: list[str] | None, flag: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for value in values or ():
        old, sign, new = value.partition("=")
        try:
            given = json.loads(value) if value.startswith("{") else {old.strip(): new.strip()}
        except ValueError:
            given = {}
        is_pair = sign or value.startswith("{")
        if not (is_pair and given and all(k and isinstance(v, str) for k, v in given.items())):
            raise InvalidOption(f"{flag} takes OLD=NEW or a JSON object; not {value!r}.")
        found |= given
    return found
