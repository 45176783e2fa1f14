"""asr-server align"""

import os
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from asr_server.batch.inputs import Item, collect
from asr_server.batch.record import Entry
from asr_server.batch.screening import refusal_of
from asr_server.cli.arguments import options_in
from asr_server.cli.common import advise_on_engine, configure, local_backend, run_until_signal
from asr_server.cli.results import Results
from asr_server.errors import InvalidOption
from asr_server.options import Options
from asr_server.text.files import read_text_file
from asr_server.transcripts.editing.other_formats import READ
from asr_server.transcripts.formats import scripted


def run(arguments: Namespace) -> int:
    settings, results = configure(arguments), Results(arguments, "srt", 1, scripted.OWN_FORMATS)
    script = _read(arguments.script)
    spoken = scripted.spoken(script, results.formats, results.layout)
    item, *others = collect([arguments.recording], []).items
    if others:
        raise InvalidOption("Name one recording, and then its script.")
    stem = "stdin" if item.spool else os.path.basename(item.path)
    options = replace(options_in(arguments), timing="words", script=spoken)
    origin = _origin(item, options.resolved())
    results.require_free(stem, origin)
    if refusal := refusal_of(item, options):
        raise refusal
    backend = local_backend(arguments, settings, translate=False, fetch=True)
    backend.fetch()
    backend.check(options)
    advise_on_engine(settings)

    async def align() -> int:
        try:
            await backend.start()
            with item.open() as file:
                heard = await backend.transcribe(file, options, lambda seconds: None)
        finally:
            await backend.close()
        found = origin.model_copy(update={"language": next(iter(heard.languages), None)})
        alignment = scripted.Alignment(heard, script, results.layout)
        results.put(alignment.transcript, stem, item.label, found, alignment.subtitles)
        return 0

    return run_until_signal(align())


def _read(script: Path) -> str:
    try:
        return read_text_file(script).text
    except OSError as error:
        remedy = "" if error.errno else f" Name the recording first, and then {READ}."
        raise InvalidOption(f"Cannot read {script}: {error.strerror}.{remedy}") from None


def _origin(item: Item, options: Options) -> Entry:
    """The alignment as the batch record would describe it, to compare with what is there."""
    try:
        digest = item.digest()
    except OSError as error:
        raise InvalidOption(f"Cannot read {item.label}: {error.strerror}.") from None
    return Entry(
        source=item.path,
        stem="",
        sha256=digest,
        task="transcribe",
        language=next(iter(options.languages), None),
        traditional=options.traditional,
    )
