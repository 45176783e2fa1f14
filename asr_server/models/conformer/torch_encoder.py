"""The encoder on a GPU, or in a number format that the operator chose: transformers' own layers."""

from collections.abc import Sequence

import torch
import transformers

from asr_server.audio.window import Samples
from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.conformer.config import Config
from asr_server.models.conformer.features import features
from asr_server.models.conformer.torch_pass import head_inputs
from asr_server.models.tokens.engine.loading import choose_placement
from asr_server.settings import Settings

_CLASSES = {"ctc": "ParakeetForCTC", "rnnt": "ParakeetForRNNT", "tdt": "ParakeetForTDT"}


class TorchEncoder:
    engine = "transformers"

    def __init__(self, checkpoint: Checkpoint, config: Config, settings: Settings) -> None:
        placement = choose_placement(settings.model_copy(update={"engine": self.engine}), False)
        self._config = config
        self.device, self.dtype = placement.device.type, placement.dtype_name
        name = "GraniteSpeech5ForCTC" if config.is_granite else _CLASSES[config.head]
        self._model, report = getattr(transformers, name).from_pretrained(
            checkpoint.folder, dtype=placement.dtype, output_loading_info=True
        )
        for tensor in sorted(report["missing_keys"]):
            raise ModelLoadError(f"{checkpoint.name} lacks the tensor {tensor}. Fetch it again.")
        self._model.to(self.device).eval()

    def encode(self, clips: Sequence[Samples], stops_early: bool = False) -> list[Samples]:
        own = [torch.from_numpy(features(clip, self._config)) for clip in clips]
        return [rows.numpy() for rows in head_inputs(self._model, self._config, own, stops_early)]

    def release_memory(self) -> None:
        torch.cuda.empty_cache()
