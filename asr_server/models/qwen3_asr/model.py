"""Qwen3-ASR behind `SupportsTranscription`, from the original or transformers' layout."""

from collections.abc import Sequence

import torch
from torch.nn import functional as F

from asr_server.audio.window import Samples
from asr_server.models.checkpoints import weights
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.qwen3_asr.card import LANGUAGE_NAMES
from asr_server.models.qwen3_asr.network import AudioTower
from asr_server.models.tokens import chat
from asr_server.models.tokens.base import Encoded, SupportsTranscription, Tuning
from asr_server.models.tokens.layers.kernels import pack_weights
from asr_server.models.tokens.layers.log_mel import LogMel
from asr_server.models.tokens.prompts import Prompt
from asr_server.models.tokens.vocabulary import Vocabulary
from asr_server.options import Options

SHORTEST_CLIP = 8000  # samples; shorter ones are padded, as in training
_CODES = {f"language {name}".encode(): code for code, name in LANGUAGE_NAMES.items()}


class Model(SupportsTranscription):
    hint_tokens = chat.HINT_TOKENS

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: torch.device,
        dtype: torch.dtype,
        tuning: Tuning = Tuning(),
    ) -> None:
        config = checkpoint.json("config.json")
        tensors = weights.read_tensors(checkpoint)
        if "thinker_config" in config:
            config = config["thinker_config"]
            tower, body, head = "thinker.audio_tower.", "thinker.model.", "thinker.lm_head."
        else:
            tower, body, head = "model.audio_tower.", "model.language_model.", "lm_head."
            moved = {
                f"model.multi_modal_projector.linear_{n}.{part}": f"{tower}proj{n}.{part}"
                for n in (1, 2)
                for part in ("weight", "bias")
            }
            weights.require(tensors, moved)
            tensors |= {new: tensors[old] for old, new in moved.items()}
        with torch.device("meta"):
            network = AudioTower(config["audio_config"])
        self._tower = weights.load(network, tensors, tower, device, dtype)
        pack_weights(self._tower)
        self._features = LogMel(config["audio_config"]["num_mel_bins"], device)
        self._device, self._dtype = device, dtype
        self.vocabulary = Vocabulary(checkpoint)
        self._text_follows = self.vocabulary.control("<asr_text>")
        text = config["text_config"] | {"tie_word_embeddings": head + "weight" not in tensors}
        self.decoder = chat.export_decoder(checkpoint, text, tensors, body, head, self.vocabulary)

    @torch.inference_mode()
    def encode(self, clips: Sequence[Samples], short: bool = False) -> list[Encoded]:
        features = []
        for clip in clips:
            audio = F.pad(torch.tensor(clip), (0, max(0, SHORTEST_CLIP - len(clip))))[None]
            audio = audio.to(self._device, non_blocking=True)
            features.append(self._features(audio)[0].to(self._dtype))
        # One clip's chunks and spans fill a CPU, which would only lose time on the padding.
        batches = [[each] for each in features] if self._device.type == "cpu" else [features]
        return [Encoded(rows) for batch in batches for rows in self._tower(batch)]

    def prompt(self, audio: Encoded, options: Options, language: str | None) -> Prompt:
        control = self.vocabulary.control
        context = "\n".join(filter(None, [options.prompt, ", ".join(options.keywords)]))
        before = [*chat.opening(self.vocabulary, context, ""), control("<|audio_start|>")]
        # The model opens with "language English<asr_text>". Writing that for it sets the language.
        answer = f"language {LANGUAGE_NAMES[language]}" if language else ""
        after = [control("<|audio_end|>"), *chat.closing(self.vocabulary, answer)]
        after += [self._text_follows] if language else []
        return chat.with_audio(before, audio.rows, after, control("<|audio_pad|>"))

    def read(self, tokens: Sequence[int]) -> tuple[list[bytes], str | None]:
        pieces = [self.vocabulary.bytes_of(token) for token in tokens]
        tag = tokens.index(self._text_follows) if self._text_follows in tokens else 0
        return [b""] * tag + pieces[tag:], _CODES.get(b"".join(pieces[:tag]).strip())
