"""The flags of transcribe, render and align. They stand apart, so that --help imports little."""

from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path
from typing import Any

_REPLACEMENTS: dict[str, Any] = {
    "action": "append",
    "metavar": "OLD=NEW",
    "help": "whole words to write otherwise; repeat for more, or give a JSON object",
}


def add_transcribe_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", metavar="INPUT", help="files, folders, manifests, or - for a pipe"
    )
    add = parser.add_argument_group("run").add_argument
    add("--manifest", type=Path, action="append", default=[], metavar="FILE", help="CSV or JSONL")
    place = parser.add_mutually_exclusive_group().add_argument
    place(
        "-o",
        "--output-dir",
        metavar="OUT",
        help="write the results into this folder (default: print)",
    )
    place("--beside", action="store_true", help="write beside each source, as movie.en.srt")
    add(
        "-f",
        "--format",
        action="append",
        help="any of txt,md,srt,vtt,json,tsv,jsonl (default: txt)",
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
    add("--concurrency", type=int, default=16, metavar="N", help="files at once, with --server")

    add = parser.add_argument_group("options, as in the API").add_argument
    add("--language", help="a code or a name (default: detect)")
    add("--languages", action="append", metavar="A,B", help="the candidates")
    add("--translate", action="store_true", help="write English")
    add("--prompt", help="text that the recording follows on from")
    add("--keywords", action="append", metavar="TERM", help="a term to favour; repeat for more")
    add("--hotwords", action="append", metavar="A,B", help="the same, split at commas")
    add("--replacements", **_REPLACEMENTS)
    add("--diarize", action="store_true", default=None, help="say who speaks")
    add("--speakers", type=int, metavar="N", help="how many speak (default: found)")
    add("--min-speakers", type=int, metavar="N")
    add("--max-speakers", type=int, metavar="N")
    add("--known-speakers", type=Path, metavar="FOLDER", help="voice samples, such as Alice.wav")
    add("--channels", action="store_true", help="take each channel for a speaker")
    add("--known-speaker-names", action="append", metavar="A,B", help="for speakers, in order")
    add("--audio-track", metavar="TRACK", help="a number from 0, a title or a language")
    add("--itn", action=BooleanOptionalAction, help="write numbers as figures")
    add("--vad-filter", action=BooleanOptionalAction, help="leave out what is not speech")
    add("--chunking-strategy", metavar="S", help="auto, none, or a JSON object")
    for name in (
        "temperature",
        "top-p",
        "repetition-penalty",
        "presence-penalty",
        "frequency-penalty",
    ):
        add(f"--{name}", type=float, metavar="X")
    for name in ("top-k", "seed"):
        add(f"--{name}", type=int, metavar="N")
    _add_layout_flags(parser)


def add_render_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="RESULT", help="json results, or folders of them")
    _add_output_flags(parser, "txt")
    add("--rename", action="append", metavar="A=NAME", help="a speaker; repeat for more")
    add("--replacements", **_REPLACEMENTS)
    _add_layout_flags(parser)


def add_align_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("recording", help="audio or video, or - for a pipe")
    add("script", type=Path, help="what is said, as text, SRT or WebVTT")
    _add_output_flags(parser, "srt")
    add("--language", help="a code or a name (default: detect)")
    add("--diarize", action="store_true", default=None, help="say who speaks")
    add("--audio-track", metavar="TRACK", help="a number from 0, a title or a language")
    _add_layout_flags(parser)


def _add_output_flags(parser: ArgumentParser, default: str) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output-dir",
        type=Path,
        metavar="OUT",
        help="write into this folder (default: print)",
    )
    add(
        "-f",
        "--format",
        action="append",
        help=f"any of txt,md,srt,vtt,json,tsv (default: {default})",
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
    add("--max-line-width", type=int, metavar="N", help="of subtitles (default: 42)")
    add("--max-line-count", type=int, metavar="N", help="of a cue (default: 2)")
    add("--max-cue-seconds", type=float, metavar="S", help="default: 7")
    add("--min-cue-seconds", type=float, metavar="S", help="where pauses allow (default: 1)")
    add("--max-chars-per-second", type=float, metavar="N", help="reading speed (default: 17)")
