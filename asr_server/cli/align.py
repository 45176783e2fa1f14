"""asr-server align"""

import os
from argparse import Namespace

from asr_server.batch.inputs import collect
from asr_server.cli.common import advise_on_engine, configure, local_backend, run_until_signal
from asr_server.cli.results import Results
from asr_server.editing.alignment import aligned
from asr_server.editing.script import read_script, spoken_text
from asr_server.errors import InvalidOption
from asr_server.text_files import read_text_file


def run(arguments: Namespace) -> int:
    settings, results = configure(arguments), Results(arguments, "srt", 1)
    try:
        script = read_script(read_text_file(arguments.script, east_asian=True).text)
    except OSError as error:
        raise InvalidOption(f"Cannot read {arguments.script}: {error.strerror}.") from None
    item, *others = collect([arguments.recording], []).items
    if others:
        raise InvalidOption("Name one recording, and then its script.")
    stem = "stdin" if item.spool else os.path.basename(item.path)
    results.require_free(stem)
    backend = local_backend(arguments, settings, translate=False, fetch=True)
    request = results.request.model_copy(update={"timestamp_granularities": ["word"]})
    backend.fetch()
    backend.check(request)
    advise_on_engine(settings)

    async def align() -> int:
        try:
            await backend.start()
            with item.open() as file:
                heard = await backend.transcribe(
                    file, request, lambda seconds: None, spoken_text(script)
                )
        finally:
            await backend.close()
        results.put(aligned(heard, script), stem, item.label)
        return 0

    return run_until_signal(align())
