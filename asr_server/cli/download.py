"""asr-server download"""

from argparse import Namespace

from asr_server.checkpoints.checkpoint import Checkpoint
from asr_server.checkpoints.verify import verified
from asr_server.cli.common import configure, note, run_until_signal
from asr_server.families import registry
from asr_server.pool.model import ServedModel
from asr_server.settings import Settings


def run(arguments: Namespace) -> int:
    settings = configure(arguments)
    wanted = dict.fromkeys(arguments.names, settings.revision) or settings.named_models()
    for name, revision in wanted.items():
        note(f"Fetching and checking {name} ...")
        checkpoint = verified(name, revision, arguments.update)
        # The first load writes out a decoder or a merged adapter, which a read-only cache forbids.
        exports = registry.capabilities(checkpoint).exports_decoder or checkpoint.base
        if exports and (status := run_until_signal(_load_once(checkpoint, settings))):
            return status
        print(f"{checkpoint.name}\t{checkpoint.revision}\t{checkpoint.folder}")
    return 0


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
