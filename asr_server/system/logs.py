"""The log's two formats. Nothing that is logged may hold audio, a transcript or a key."""

import json
import logging
import re
from datetime import UTC, datetime


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = [
            f"{name}={_plain(str(value))}" for name, value in getattr(record, "fields", {}).items()
        ]
        return " ".join([_time(record), record.levelname, record.message, *fields])


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": _time(record), "level": record.levelname, "message": super().format(record)}
        return json.dumps(line | getattr(record, "fields", {}))


def configure(log_format: str, verbose: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("asr_server").setLevel(logging.DEBUG if verbose else logging.INFO)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it quotes uploads' bytes


def _plain(value: str) -> str:
    """A field's value, quoted where it could pass for more fields or another line."""
    return (
        value
        if re.fullmatch(r"[\w./:@{}+-]+", value)
        else json.dumps(value, ensure_ascii=not value.isprintable())
    )


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
