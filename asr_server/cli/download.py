"""asr-server download"""

from argparse import Namespace

from asr_server.audio import smart_turn
from asr_server.catalogue import GRANITE, PARAKEET
from asr_server.cli.common import configure, note, run_until_signal
from asr_server.diarization.model_files import SEGMENTATION, find_speaker_model
from asr_server.diarization.snippets import CALIBRATIONS
from asr_server.errors import ModelLoadError
from asr_server.models import registry
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.checkpoints.verify import verified
from asr_server.pool.model import ServedModel
from asr_server.settings import AUTO, Settings

SPEAKER_NAMES = ("speakers", SEGMENTATION, *CALIBRATIONS)


def run(arguments: Namespace) -> int:
    settings = configure(arguments)
    wanted = dict.fromkeys(arguments.names, settings.revision) or _all_models(settings)
    if AUTO in wanted:
        del wanted[AUTO]
        wanted |= _all_models(settings.model_copy(update={"model": None, "revision": None}))
    for name, revision in wanted.items():
        if name in SPEAKER_NAMES:
            print(_speaker_model(name if name in CALIBRATIONS else settings.speaker_model))
            continue
        note(f"Fetching and checking {name} ...")
        checkpoint = verified(name, revision, arguments.update)
        # The first load writes out a decoder or a merged adapter, which a read-only cache forbids.
        exports = registry.capabilities(checkpoint).writes_cache or checkpoint.base
        if exports and (status := run_until_signal(_load_once(checkpoint, settings))):
            return status
        print(f"{checkpoint.name}\t{checkpoint.revision}\t{checkpoint.folder}")
    try:
        if not arguments.names:
            note(_speaker_model(settings.speaker_model))
    except ModelLoadError as error:
        if settings.speaker_model:
            raise
        note(f"Warning: {error} Everything else works.")
    try:
        if not arguments.names:
            smart_turn.model_file()
    except ModelLoadError as error:
        note(f"Warning: {error} Without it, the end of a live turn is judged by its words alone.")
    return 0


def _all_models(settings: Settings) -> dict[str, str | None]:
    models = settings.named_models() | dict.fromkeys(
        (GRANITE, PARAKEET) if settings.is_auto else ()
    )
    if settings.translator:
        models.setdefault(settings.translator, None)
    return models


def _speaker_model(name: str | None) -> str:
    note("Fetching and checking the speaker model ...")
    model = find_speaker_model(name)
    return f"{model.kind}\t{model.weights}\t{model.segmentation}"


async def _load_once(checkpoint: Checkpoint, settings: Settings) -> int:
    light = {
        "engine": "transformers",
        "device": "cpu",
        "batch_size": 1,
        "gpus": [],
        "model_gpus": {},
    }
    model = ServedModel(checkpoint, settings.model_copy(update=light))
    try:
        await model.start()
    finally:
        await model.close()
    return 0
