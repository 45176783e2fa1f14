"""The flags of transcribe, render and align. Those of the options follow from their fields."""

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from asr_server import fields
from asr_server.options import Options
from asr_server.transcripts.formats.layout import CueLimits

SPLIT_AT_COMMAS = ("languages", "known_speaker_names")
_SETTINGS = ("model", "quality")  # they have flags as settings
_REPLACEMENTS = "whole words to write otherwise; repeat for more, or give a JSON object"


def add_transcribe_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", metavar="INPUT", help="files, folders, manifests, or - for a pipe"
    )
    add = parser.add_argument_group("run").add_argument
    add("--manifest", type=Path, action="append", default=[], metavar="FILE", help="CSV or JSONL")
    place = parser.add_mutually_exclusive_group().add_argument
    _add_places(place)
    place("--beside", action="store_true", help="write beside each source, as movie.en.srt")
    add(
        "-f",
        "--format",
        action="append",
        help="any of txt,md,docx,srt,vtt,json,tsv,jsonl (default: txt)",
    )
    add(
        "--overwrite",
        action="store_true",
        help="also replace edits, other languages and other people's files",
    )
    add("--exclude", action="append", default=[], metavar="PATTERN", help="such as '*sample*'")
    add(
        "--skip-subtitled",
        action="store_true",
        help="pass over videos that have subtitles in the language",
    )
    add("--dry-run", action="store_true", help="say what would be done")
    add("--server", metavar="URL", help="send the work there; ASR_API_KEY holds its key")
    add("--keep", action="store_true", help="with --server, leave each recording in its library")
    add("--watch", action="store_true", help="go on, and transcribe files as they arrive")
    add("--concurrency", type=int, default=16, metavar="N", help="files at once, with --server")

    add("--translate", action="store_true", help="write English")
    add("--known-speakers", type=Path, metavar="FOLDER", help="voice samples, such as Alice.wav")
    others = (*_SETTINGS, "priority", "known_speaker_references")
    _add_fields(parser, "options", Options, (n for n in fields.names(Options) if n not in others))
    _add_layout_flags(parser)


def add_render_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="RESULT", help="json results, or folders of them")
    _add_output_flags(parser, "txt")
    add("--rename", action="append", metavar="A=NAME", help="a speaker; repeat for more")
    _add_fields(parser, "options", Options, ["replacements"])
    _add_layout_flags(parser)


def add_align_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("recording", help="audio or video, or - for a pipe")
    add("script", type=Path, help="what is said, as text, SRT, WebVTT, ASS, SSA or SBV")
    _add_output_flags(parser, "srt", ", or the script's own ass, ssa or sbv")
    _add_fields(parser, "options", Options, ["language", "diarize", "audio_track"])
    _add_layout_flags(parser)


def _add_places(add: Callable[..., object]) -> None:
    add("-o", "--output", metavar="OUT", help="a file such as talk.srt, or else a folder")
    add("--output-dir", metavar="FOLDER", help="write into this folder (default: print)")


def _add_output_flags(parser: ArgumentParser, default: str, others: str = "") -> None:
    add = parser.add_argument
    _add_places(parser.add_mutually_exclusive_group().add_argument)
    add(
        "-f",
        "--format",
        action="append",
        help=f"any of txt,md,docx,srt,vtt,json,tsv{others} (default: {default})",
    )
    add("--overwrite", action="store_true", help="replace files that are there")


def _add_layout_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("layout, as in the API").add_argument
    add("--timestamp-granularities", action="append", choices=["word", "segment"])
    add(
        "--word-times",
        dest="timestamp_granularities",
        action="append_const",
        const="word",
        help="short for --timestamp-granularities word",
    )
    add("--include", action="append", choices=["logprobs"], help="in the JSON")
    _add_fields(parser, "subtitles", CueLimits, fields.names(CueLimits))


def _add_fields(parser: ArgumentParser, title: str, kind: type, names: Iterable[str]) -> None:
    """A flag for each of these fields. `fields.parse` checks and converts the values."""
    group, schema = parser.add_argument_group(f"{title}, as in the API"), fields.schema(kind)
    for name in names:
        field = schema[name]
        types = {each.get("type") for each in field.get("anyOf", [field])}
        how: dict[str, Any] = {"metavar": "X", "help": field["description"].replace("`", "")}
        if name == "replacements":
            how = {"action": "append", "metavar": "OLD=NEW", "help": _REPLACEMENTS}
        elif "array" in types:
            how |= {"action": "append", "metavar": "A,B" if name in SPLIT_AT_COMMAS else "X"}
            how["help"] += ". Repeat for more"
        elif "boolean" in types:
            how = {"action": BooleanOptionalAction, "help": how["help"]}
        elif field["default"]:
            how["help"] += f". Default: {field['default']}"
        group.add_argument(f"--{name.replace('_', '-')}", **how)
