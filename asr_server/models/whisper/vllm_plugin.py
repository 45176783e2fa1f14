"""Whisper's decoder in vLLM, fed with encoder output that we computed.

Stock vLLM takes only audio for Whisper, and runs the encoder itself. This model class takes
embeddings of any length instead. It leans on vLLM's internals, hence the pinned version.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from vllm import ModelRegistry
from vllm.config import VllmConfig
from vllm.inputs.engine import EncoderDecoderInput, mm_input, tokens_input
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead
from vllm.model_executor.models import whisper
from vllm.multimodal import MULTIMODAL_REGISTRY
from vllm.multimodal.inputs import MultiModalFieldConfig, MultiModalKwargsItems, PlaceholderRange
from vllm.multimodal.parse import MultiModalDataParser

from asr_server.models.checkpoints import weights
from asr_server.models.tokens.prompts import DecoderSpec, Prompt
from asr_server.models.whisper.tensors import HEAD, map_embeddings, separate_head
from asr_server.models.whisper.vllm_cpu_decoder import FlatLayer

ARCHITECTURE = "WhisperFromEmbeddings"
_FIELDS = {"audio_embeds": MultiModalFieldConfig.batched("audio")}


def engine_options(spec: DecoderSpec) -> dict[str, Any]:
    ModelRegistry.register_model(ARCHITECTURE, WhisperFromEmbeddings)
    suppressed = list(spec.suppressed_tokens)
    return {
        "hf_overrides": {"architectures": [ARCHITECTURE], "suppress_tokens": suppressed},
        "enable_mm_embeds": True,
        "mm_processor_cache_gb": 0,
        "limit_mm_per_prompt": {"audio": 0},  # drops vLLM's own copy of the encoder
    }


def after_loading(model: "WhisperFromEmbeddings") -> None:
    model.map_embeddings()


def engine_input(key: str, prompt: Prompt) -> EncoderDecoderInput:
    """The prompt as vLLM's renderer would leave it, without the cost of hashing the rows."""
    count = len(prompt.rows)
    audio: Any = {"audio_embeds": [prompt.rows]}
    return EncoderDecoderInput(
        type="enc_dec",
        encoder_prompt=tokens_input([0] * count),
        decoder_prompt=mm_input(
            list(prompt.tokens),
            mm_kwargs=MultiModalKwargsItems.from_hf_inputs(audio, _FIELDS),
            mm_hashes={"audio": [key]},  # never repeats, so no request is given another's rows
            mm_placeholders={"audio": [PlaceholderRange(offset=0, length=count)]},
        ),
    )


class _EmbeddingsInfo(whisper.WhisperProcessingInfo):
    """Answers from the config alone, so that vLLM loads no tokenizer or feature extractor."""

    def get_data_parser(self) -> MultiModalDataParser:
        return MultiModalDataParser()

    def get_mm_max_tokens_per_item(
        self, seq_len: int, mm_counts: Mapping[str, int]
    ) -> Mapping[str, int]:
        return {"audio": self.get_num_audio_tokens()}


class _UnusedProcessor(whisper.WhisperMultiModalProcessor):
    """A processor of audio. vLLM insists on one, though `engine_input` leaves it nothing to do."""

    requires_tokenizer = False


@MULTIMODAL_REGISTRY.register_processor(
    _UnusedProcessor,
    info=_EmbeddingsInfo,
    dummy_inputs=whisper.WhisperDummyInputsBuilder,
)
class WhisperFromEmbeddings(whisper.WhisperForConditionalGeneration):
    def __init__(self, *, vllm_config: VllmConfig, prefix: str = "") -> None:
        super().__init__(vllm_config=vllm_config, prefix=prefix)
        # vLLM ignores the checkpoint's list, and its logit_bias holds too few tokens on a GPU.
        bias = torch.zeros(self.config.vocab_size)
        bias[list(self.config.suppress_tokens)] = -torch.inf
        self.register_buffer("suppression", bias, persistent=False)
        self._folder = Path(vllm_config.model_config.model)
        self._untied = separate_head(weights.read_folder(self._folder)) is not None
        if self._untied:  # stock vLLM always ties it to the embeddings
            self.proj_out = ParallelLMHead(self.config.vocab_size, self.config.d_model)

    def load_weights(self, unread: Iterable[tuple[str, torch.Tensor]]) -> set[str]:
        """Load the decoder from the files that we choose.

        vLLM would read every weight file in the folder, and so also stale or stray ones.
        """
        tensors = weights.read_folder(self._folder)
        decoder = (item for item in tensors.items() if item[0].startswith("model.decoder."))
        loaded: set[str] = super().load_weights(decoder)
        if self._untied:
            self.proj_out.weight_loader(self.proj_out.weight, tensors[HEAD])
        return loaded | {HEAD}

    def map_embeddings(self) -> None:
        """Keep one copy of the token embeddings. After loading on a CPU, vLLM holds three."""
        table, head = self.model.decoder.embed_tokens, self.proj_out
        if table.weight.device.type != "cpu":
            return
        map_embeddings(table, self._folder)
        table.cpu_linear = None  # it holds a packed copy, though a table is only looked up
        if head.cpu_linear.__closure__:  # it holds a packed copy too, and ignores the weight
            head.weight = torch.nn.Parameter(head.weight.new_empty(0), requires_grad=False)

    @cached_property
    def _flat_layers(self) -> list[FlatLayer]:
        return list(map(FlatLayer, self.model.decoder.layers))

    def forward(
        self,
        input_ids: torch.Tensor,
        positions: torch.Tensor,
        encoder_outputs: list[torch.Tensor] | None = None,
        **kwargs: Any,
    ) -> Any:
        if input_ids.device.type != "cpu":
            return super().forward(input_ids, positions, encoder_outputs, **kwargs)
        decoder, rows = self.model.decoder, torch.cat(encoder_outputs) if encoder_outputs else None
        x = decoder.embed_positions(positions)
        x = x + decoder.embed_tokens(input_ids).to(x.dtype)
        for layer in self._flat_layers:
            layer.add_to(x, rows)
        return decoder.layer_norm(x)

    def embed_multimodal(self, **kwargs: Any) -> list[torch.Tensor]:
        return list(kwargs["audio_embeds"])

    def compute_logits(self, hidden_states: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = super().compute_logits(hidden_states) + self.suppression
        return logits
