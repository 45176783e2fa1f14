"""Parse the command line. A command's own modules are imported afterwards, so --help is quick."""

import argparse
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from asr_server import __version__
from asr_server.cli.flags import add_align_flags, add_render_flags, add_transcribe_flags
from asr_server.errors import AsrError, InvalidOption, InvalidSettings

BROKEN_PIPE = 141  # the status that a shell gives for SIGPIPE
EXAMPLES = """examples:
  asr-server transcribe talk.mp3                      print the text
  asr-server transcribe talk.mp3 -o talk.srt          write subtitles
  asr-server transcribe call.wav --diarize            say who spoke
  asr-server transcribe talk.mp3 --model turbo        choose from `asr-server models`
  asr-server transcribe recordings -o out -f txt,srt  do a folder; a rerun does what is left
"""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="asr-server", description="Speech to text on vLLM.")
    parser.add_argument("--version", action="version", version=f"asr-server {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add = sub.add_argument_group("model").add_argument
        add("--model", help="a short name, a Hub name, NAME@REVISION or a folder (default: auto)")
        add("--revision", help="a branch, tag or commit on the Hub")
        add("--speaker-model", metavar="M", help="campplus (default), resemblyzer or a folder")
        add("--engine", choices=["auto", "vllm", "transformers"], help="auto: vLLM where it pays")
        add("--device", choices=["auto", "cpu", "cuda"])
        add("--gpus", metavar="0,1|all", help="the cards to use, with a replica on each")
        add("--dtype", choices=["auto", "float32", "bfloat16", "float16"], help="number format")
        add("--threads", type=int, metavar="N", help="CPU threads for the model")
        add("--batch-size", type=int, metavar="N", help="windows decoded at once")
        add("--quality", choices=["fast", "balanced", "accurate"], help="default: balanced")
        add(
            "--short-context",
            action=argparse.BooleanOptionalAction,
            help="encode less of Whisper's padding (default: for checkpoints where it is measured)",
        )
        add("--config", type=Path, metavar="FILE", help="a TOML settings file, as in configs/")
        add("--verbose", action="store_true", default=None, help="show the engine's own log")
        return sub

    serve = command("serve", "Serve OpenAI's audio API over HTTP.")
    serve.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    serve.add_argument("--port", type=int, help="default: 8000")
    serve.add_argument("--wyoming-host", help="the address for Wyoming alone (default: --host)")
    serve.add_argument("--wyoming-port", type=int, help="for Home Assistant, by custom 10300")
    serve.add_argument("--models", nargs="+", metavar="M", help="more models, beside the default")
    serve.add_argument("--api-keys-file", type=Path, metavar="FILE", help="NAME: KEY on each line")
    serve.add_argument("--data-dir", type=Path, metavar="FOLDER", help="where jobs are kept")
    serve.add_argument("--log-format", choices=["text", "json"])

    download = command("download", "Fetch and verify models, for a later start with no network.")
    download.add_argument(
        "names", nargs="*", metavar="MODEL", help="or `speakers` (default: all that serve needs)"
    )
    download.add_argument("--update", action="store_true", help="ask the Hub for a newer revision")

    summary = "List the models that have short names, and say which are on disk."
    commands.add_parser("models", help=summary, description=summary)

    command("doctor", "Check this machine, and print what a bug report needs.")

    summary = "List, hand over or erase the stored jobs of any key."
    _add_jobs_flags(commands.add_parser("jobs", help=summary, description=summary))

    summary = "Transcribe files or folders. A rerun does what is left."
    transcribe = command("transcribe", summary)
    transcribe.usage = "%(prog)s [OPTIONS] INPUT..."
    transcribe.description = f"{summary}\n\n{EXAMPLES}"
    transcribe.formatter_class = argparse.RawDescriptionHelpFormatter
    add_transcribe_flags(transcribe)
    add_align_flags(command("align", "Give times to a script, or mend those of subtitles."))
    summary = "Turn stored json results into other formats, with no model."
    add_render_flags(
        commands.add_parser("render", help=summary, description=summary, allow_abbrev=False)
    )
    return parser


def _add_jobs_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", default="list", choices=["list", "hand-over", "erase"])
    add("ids", nargs="*", metavar="ID", help="the jobs")
    add("--owner", help="all the jobs of this owner, as the list spells it")
    add("--to", metavar="NAME", help="for hand-over: a key's name, or an owner in the list")
    add("--data-dir", type=Path, metavar="FOLDER", help="where jobs are kept")
    add("--api-keys-file", type=Path, metavar="FILE", help="the server's")
    add("--config", type=Path, metavar="FILE", help="the server's settings file")


def main(argv: list[str] | None = None) -> int:
    parser = build_parser()
    arguments, rest = parser.parse_known_args(argv)
    listed = {"transcribe": "inputs", "jobs": "ids"}.get(arguments.command)
    if rest and (not listed or any(a != "-" and a[:1] == "-" for a in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest and listed:  # argparse takes only those that come before the first flag
        setattr(arguments, listed, [*getattr(arguments, listed), *rest])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status: int = import_module(f"asr_server.cli.{arguments.command}").run(arguments)
    except AsrError as error:
        print(f"asr-server: {error}", file=sys.stderr)
        return 2 if isinstance(error, InvalidOption | InvalidSettings) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit flushes it again
        if isinstance(error, BrokenPipeError):  # as in `| head`
            return BROKEN_PIPE
        print(f"asr-server: {error}. Check the disk, and run again.", file=sys.stderr)
        return 1
    return status
