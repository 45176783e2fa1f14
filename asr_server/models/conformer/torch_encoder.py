"""The encoder on a GPU, or in a number format that the operator chose: transformers' own layers."""

from collections.abc import Sequence

import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asr_server.audio.window import Samples
from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.conformer.config import Config
from asr_server.models.conformer.features import features
from asr_server.models.tokens.engine.loading import choose_placement
from asr_server.settings import Settings

_CLASSES = {"ctc": "ParakeetForCTC", "rnnt": "ParakeetForRNNT", "tdt": "ParakeetForTDT"}


class TorchEncoder:
    engine = "transformers"

    def __init__(self, checkpoint: Checkpoint, config: Config, settings: Settings) -> None:
        placement = choose_placement(settings.model_copy(update={"engine": self.engine}), False)
        self._config, self._dtype = config, placement.dtype
        self.device, self.dtype = placement.device.type, placement.dtype_name
        name = "GraniteSpeech5ForCTC" if config.is_granite else _CLASSES[config.head]
        self._model, report = getattr(transformers, name).from_pretrained(
            checkpoint.folder, dtype=placement.dtype, output_loading_info=True
        )
        for tensor in sorted(report["missing_keys"]):
            raise ModelLoadError(f"{checkpoint.name} lacks the tensor {tensor}. Fetch it again.")
        self._model.to(self.device).eval()

    @torch.inference_mode()
    def encode(self, clips: Sequence[Samples], stops_early: bool = False) -> list[Samples]:
        own = [torch.from_numpy(features(clip, self._config)) for clip in clips]
        inputs = pad_sequence(own, batch_first=True).to(self.device, self._dtype)
        mask = pad_sequence([torch.ones(len(each), dtype=torch.bool) for each in own], True)
        if self._config.is_granite:
            output, mask = self._granite(inputs, mask.to(self.device), stops_early)
        else:
            encoded = self._model.encoder(inputs, mask.to(self.device))
            head = "ctc_head" if self._config.head == "ctc" else "encoder_projector"
            output = getattr(self._model, head)(encoded.last_hidden_state)
            mask = encoded.attention_mask.bool()
        return [rows[kept].cpu().float().numpy() for rows, kept in zip(output, mask, strict=True)]

    def release_memory(self) -> None:
        torch.cuda.empty_cache()

    def _granite(self, inputs: Tensor, mask: Tensor, stops_early: bool) -> tuple[Tensor, Tensor]:
        """Layer by layer, since transformers gives no way to reach the middle reading."""
        encoder = self._model.encoder
        rows = encoder.input_linear(inputs)
        for number, layer in enumerate(encoder.layers):
            rows = layer(rows, attention_mask=mask, position_embeddings=encoder.attention_dists)
            if number in self._config.halving_layers:
                mask = mask[:, 1::2]
            if number + 1 == self._config.layers // 2:
                scores = encoder.out(rows)
                if stops_early:
                    return scores, mask
                rows = rows + encoder.out_mid(scores.softmax(-1))
        return encoder.out(rows), mask
