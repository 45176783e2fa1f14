"""The recogniser for Granite TurboCTC and Parakeet."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from asr_server.audio.window import Window
from asr_server.errors import ModelLoadError
from asr_server.messages import Ready, WorkItem
from asr_server.models.base import Heard
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.checkpoints.derived import derived_folder
from asr_server.models.conformer.batcher import Batcher, Encoder
from asr_server.models.conformer.cleaning import cleaned, has_half_written_number
from asr_server.models.conformer.config import Config
from asr_server.models.conformer.ctc import CtcHead
from asr_server.models.conformer.languages import Languages
from asr_server.models.conformer.onnx_encoder import OnnxEncoder, weight_bits
from asr_server.models.conformer.passes import ConformerPasses
from asr_server.models.conformer.search import Head
from asr_server.models.conformer.transducer import TransducerHead
from asr_server.models.conformer.vocabulary import Vocabulary
from asr_server.models.decoding.transcribe import transcribe_windows
from asr_server.models.flaws import Flaw
from asr_server.options import Options
from asr_server.settings import Settings
from asr_server.system import build
from asr_server.system.machine import usable_cores
from asr_server.text.fillers import is_filler
from asr_server.transcript import SAMPLE_RATE, Span, spoken_probabilities
from asr_server.worker.scheduler import Rank, Scheduler

SLOTS = {"cpu": 16, "cuda": 64}
# Mean probabilities of a window's spoken tokens. Those of a lone word say little.
NONSENSE, DOUBTFUL, SHORTEST_JUDGED_SECONDS = 0.77, 0.88, 1.0
EXPORT_VERSION = 1  # raise it whenever the exported graphs change

log = logging.getLogger(__name__)


class ConformerRecognizer:
    def __init__(
        self,
        checkpoint: Checkpoint,
        languages: tuple[str, ...],
        settings: Settings,
        scheduler: Scheduler,
    ) -> None:
        config, threads = Config.of(checkpoint), settings.threads or usable_cores()
        self._languages, self._checks_coverage = Languages(languages), settings.check_coverage
        self._vocabulary = Vocabulary(checkpoint, config.vocabulary_size)
        self._encoder = encoder = _encoder(checkpoint, config, settings, threads)
        head: Head = CtcHead(config.blank)
        if config.head != "ctc":
            bits = weight_bits() if encoder.dtype == "int8" else None
            head = TransducerHead(_exported(checkpoint, "head", bits), config, threads)
        self._batcher = Batcher(encoder, head, self._vocabulary.spellings, scheduler)
        slots = settings.batch_size or SLOTS[encoder.device]
        self.ready = Ready(encoder.engine, encoder.device, encoder.dtype, threads, slots)

    async def warm_up(self) -> None:
        hum = 0.1 * np.sin(np.arange(SAMPLE_RATE, dtype=np.float32) / 17)
        if not np.isfinite(self._encoder.encode([hum])[0]).all():
            raise ModelLoadError(
                "The model computes non-finite numbers. Fetch it again, or set dtype to float32."
            )

    async def recognize(
        self, item: WorkItem, rank: Rank, on_vote: Callable[[str | None], None]
    ) -> list[Heard]:
        passes = ConformerPasses(
            item, rank, self._batcher, self._vocabulary, self._languages, self._checks_coverage
        )
        heard = await transcribe_windows(passes, item.windows, on_vote)
        return [_finished(*pair, item.options) for pair in zip(heard, item.windows, strict=True)]

    def release_memory(self) -> None:
        self._encoder.release_memory()


def _finished(heard: Heard, window: Window, options: Options) -> Heard:
    """In a language that it does not know, a conformer writes fluent nonsense, but is unsure."""
    odds = spoken_probabilities(heard.segments)
    if odds and window.speech_seconds >= SHORTEST_JUDGED_SECONDS:
        if fmean(odds) < NONSENSE and not options.languages:
            return replace(
                heard, segments=(), flaws=(Flaw("unknown", window.extent()),), ballot=Counter()
            )
        if fmean(odds) < (NONSENSE if options.languages else DOUBTFUL):
            heard = replace(heard, flaws=(*heard.flaws, Flaw("doubtful", window.extent())))
    unsure = (s for s in heard.segments if has_half_written_number(s.text, s.language))
    flaws = (*heard.flaws, *(Flaw("digits", Span(s.start, s.end)) for s in unsure))
    segments = cleaned(heard.segments, options.verbatim or bool(options.script))
    is_filled = any(is_filler(s.text.rpartition(" ")[2], s.language) for s in heard.segments[-1:])
    flaws = tuple(dict.fromkeys(flaws))
    return replace(heard, segments=segments, flaws=flaws, ends_in_filler=is_filled)


def _encoder(checkpoint: Checkpoint, config: Config, settings: Settings, threads: int) -> Encoder:
    bits = None if settings.wants_int8 is False else weight_bits()
    if not settings.uses_gpu and (bits or (build.is_light() and "16" not in settings.dtype)):
        return OnnxEncoder(_exported(checkpoint, "encoder", bits), config, threads, bool(bits))
    if build.is_light():
        raise ModelLoadError(f"A GPU and 16-bit numbers need torch. {build.adding_whisper()}")
    from asr_server.models.conformer.torch_encoder import TorchEncoder

    return TorchEncoder(checkpoint, config, settings)


def _exported(checkpoint: Checkpoint, part: str, bits: int | None) -> Path:
    """The folder with a part's graphs. They are written at the first load."""

    def write(folder: Path) -> None:
        # onnx is slow to import.
        from asr_server.models.conformer.export_encoder import export_encoder
        from asr_server.models.conformer.export_head import export_head

        if part == "encoder":
            log.info("Converting %s for this CPU. That is done once.", checkpoint.name)
        (export_head if part == "head" else export_encoder)(checkpoint, folder, bits)

    version = f"{checkpoint.revision}-{part}-v{EXPORT_VERSION}-{bits or 32}bit"
    return derived_folder("onnx", checkpoint.name, version, write)
