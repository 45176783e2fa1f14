"""Fun-ASR behind `SupportsTranscription`."""

from collections.abc import Sequence

import regex
import torch
from torch import nn

from asr_server.audio.window import Samples
from asr_server.models.checkpoints import weights
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.fun_asr import network
from asr_server.models.fun_asr.align import CtcAligner
from asr_server.models.fun_asr.card import CheckpointLayout, ctc_size, read_layout
from asr_server.models.fun_asr.features import features
from asr_server.models.fun_asr.hf_names import as_original
from asr_server.models.fun_asr.prompt import SYSTEM, instruction
from asr_server.models.tokens import chat
from asr_server.models.tokens.base import Encoded, Reading, SupportsTranscription, Tuning
from asr_server.models.tokens.layers.kernels import pack_weights
from asr_server.models.tokens.prompts import Prompt
from asr_server.models.tokens.vocabulary import Vocabulary, blanked
from asr_server.options import Options
from asr_server.transcript import Span

_SCRIPTS = {"ja": r"[\p{Hiragana}\p{Katakana}]", "zh": r"\p{Han}", "en": r"\p{Latin}"}


def audio_network(layout: CheckpointLayout) -> nn.ModuleDict:
    adaptor = network.Adaptor(layout.encoder.output_size, layout.adaptor)
    return nn.ModuleDict(
        {"audio_encoder": network.Encoder(layout.encoder), "audio_adaptor": adaptor}
    )


class Model(SupportsTranscription):
    hint_tokens = chat.HINT_TOKENS
    allows_float16 = False  # the adaptor's output overflows it inside the decoder

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: torch.device,
        dtype: torch.dtype,
        tuning: Tuning = Tuning(),
    ) -> None:
        self._layout = layout = read_layout(checkpoint)
        self._device, self._dtype = device, dtype
        tensors = weights.read_tensors(checkpoint)
        with torch.device("meta"):
            audio = audio_network(layout)
        body, head = "llm.model.", "llm.lm_head."
        if layout.kind == "hf":
            tensors |= as_original(tensors, audio.state_dict(), layout.encoder)
            body, head = "model.language_model.", "lm_head."
        self._audio = weights.load(audio, tensors, "", device, dtype)
        for module in self._audio.modules():
            if isinstance(module, nn.LayerNorm):
                module.float()
        pack_weights(self._audio)
        ctc, width = ctc_size(checkpoint), layout.encoder.output_size
        self._aligner = CtcAligner(checkpoint, width, ctc, tensors, device) if ctc else None
        self.vocabulary = Vocabulary(checkpoint, layout.tokenizer_folder)
        self.decoder = chat.export_decoder(
            checkpoint, layout.text, tensors, body, head, self.vocabulary
        )

    @torch.inference_mode()
    def encode(self, clips: Sequence[Samples], short: bool = False) -> list[Encoded]:
        rows = [features(torch.tensor(clip, device=self._device)) for clip in clips]
        x, valid = network.padded(rows)
        with torch.autocast(self._device.type, self._dtype, enabled=self._dtype != torch.float32):
            states = self._audio["audio_encoder"](x, valid)
            adapted = self._audio["audio_adaptor"](states, valid)
        kept = [network.rows_kept(len(r)) if self._layout.low_frame_rate else len(r) for r in rows]
        return [
            Encoded(adapted[n, : kept[n]], states=states[n, : len(rows[n])])
            for n in range(len(rows))
        ]

    def prompt(self, audio: Encoded, options: Options, language: str | None) -> Prompt:
        before = chat.opening(self.vocabulary, SYSTEM, instruction(options, language))
        return chat.with_audio(before, audio.rows, chat.closing(self.vocabulary))

    def read(self, tokens: Sequence[int]) -> tuple[list[bytes], str | None]:
        pieces = blanked([self.vocabulary.bytes_of(token) for token in tokens], b"/sil")
        # The model does not name the language. Among Nano's three, the script tells.
        if set(self._layout.languages) <= _SCRIPTS.keys():
            text = b"".join(pieces).decode(errors="ignore")
            for language, script in _SCRIPTS.items():
                if language in self._layout.languages and regex.search(script, text):
                    return pieces, language
        return pieces, None

    @torch.inference_mode()
    def align(self, readings: Sequence[Reading], roughly: bool = False) -> list[list[Span] | None]:
        aligner = self._aligner
        return [
            aligner.align(audio.states, tokens) if aligner and audio.states is not None else None
            for audio, _, tokens, _ in readings
        ]
