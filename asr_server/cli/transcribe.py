"""asr-server transcribe"""

from argparse import Namespace
from typing import BinaryIO

from asr_server.cli.common import advise_on_engine, configure, note, run_until_signal
from asr_server.errors import UnreadableAudio
from asr_server.families.checkpoint import find_checkpoint
from asr_server.languages import language_code
from asr_server.pipeline.transcriber import Transcriber
from asr_server.transcript import Options


def run(arguments: Namespace) -> int:
    settings = configure(arguments)
    code = language_code(arguments.language)
    options = Options(languages=(code,) if code else (), prompt=arguments.prompt)
    try:
        file = arguments.file.open("rb")
    except OSError as error:
        raise UnreadableAudio(f"Cannot read {arguments.file}: {error.strerror}.") from None
    with file:
        advise_on_engine(settings)
        checkpoint = find_checkpoint(settings.default_model, settings.revision)
        transcriber = Transcriber(checkpoint, settings)
        return run_until_signal(_print(transcriber, file, transcriber.checked(options)))


async def _print(transcriber: Transcriber, file: BinaryIO, options: Options) -> int:
    try:
        await transcriber.worker.start()
        transcript = await transcriber.transcribe(file, options)
    finally:
        await transcriber.worker.close()
    for warning in transcript.warnings:
        note(f"Warning: {warning}")
    print(transcript.text)
    return 0
