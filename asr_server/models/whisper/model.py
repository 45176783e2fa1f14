"""Whisper behind `SupportsTranscription`."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np
import torch

from asr_server.audio.window import Samples
from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints import weights
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.tokens.base import Encoded, Reading, SupportsTranscription, Tuning
from asr_server.models.tokens.engine.base import Engine
from asr_server.models.tokens.layers import int8
from asr_server.models.tokens.layers.kernels import pack_for_few_rows, pack_weights
from asr_server.models.tokens.layers.log_mel import HOP, LogMel
from asr_server.models.tokens.prompts import CrossAttention, DecoderSpec, Prompt
from asr_server.models.tokens.vocabulary import Vocabulary
from asr_server.models.whisper import lora
from asr_server.models.whisper.align import Text, cross_attention, token_rows
from asr_server.models.whisper.beam_decoder import WhisperBeamDecoder
from asr_server.models.whisper.beam_search import WithBeamSearch, most_searches
from asr_server.models.whisper.context import (
    MEASURED,
    Shortcuts,
    context_for,
    fingerprint,
    heard_rows,
)
from asr_server.models.whisper.network import Decoder, Encoder
from asr_server.models.whisper.own_engine import OwnEngine
from asr_server.models.whisper.tensors import (
    map_embeddings,
    stored_head,
    transformers_whisper,
)
from asr_server.models.whisper.tokens import CONTROL_PATTERN, control_tokens
from asr_server.options import Options
from asr_server.transcript import Span

SAMPLES_PER_ROW = 2 * HOP


class Model(SupportsTranscription):
    hint_tokens = 223  # half the context, as in training
    allows_float16 = takes_adapters = continues_prompt = aligns_roughly = True
    beams = 5

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: torch.device,
        dtype: torch.dtype,
        tuning: Tuning = Tuning(),
    ) -> None:
        checkpoint = lora.merged(checkpoint)
        config = checkpoint.json("config.json")
        generation = config | checkpoint.json("generation_config.json")
        self._device, self._dtype = device, dtype
        self._features = LogMel(config["num_mel_bins"], device)
        # Each part is read through a mapping of its own, whose pages are then given back.
        tensors = partial(weights.read_tensors, checkpoint)
        with torch.device("meta"):
            encoder, reader = Encoder(config), Decoder(config)
        self._encoder = weights.load(encoder, tensors(), "model.encoder.", device, dtype, copy=True)
        self._reader = weights.load(reader, tensors(), "model.decoder.", device, dtype, copy=True)
        map_embeddings(self._reader.embed_tokens, checkpoint.folder)
        for layer in (*self._encoder.layers, *self._reader.layers):
            layer.self_attn.fuse()
        pack_weights(self._encoder)
        measured = MEASURED.get(fingerprint(tensors()))
        self.tuning, shortcuts = self._tuned(tuning, bool(measured)), measured or Shortcuts()
        self._paired_after = shortcuts.paired_after
        # Never in int8, since the beam search of quality=accurate runs on it.
        pack_for_few_rows(self._reader, unpacked=("encoder_attn.k_proj", "encoder_attn.v_proj"))

        # A distilled model inherits its teacher's list, which then names layers that it lacks.
        layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
        named = generation.get("alignment_heads") or []
        own = named if all(layer < layers and head < heads for layer, head in named) else []
        self._heads = own or list(product(range(layers // 2, layers), range(heads)))

        self.vocabulary = Vocabulary(
            checkpoint, controls=CONTROL_PATTERN, usual_class="WhisperTokenizer"
        )
        self._controls = controls = control_tokens(checkpoint)
        ids = range(config["vocab_size"])
        if max(controls.no_timestamps, *controls.languages.values()) not in ids:
            raise ModelLoadError(
                f"The tokenizer of {checkpoint.name} has control tokens that its weights lack. "
                "After adding tokens, call resize_token_embeddings before training."
            )
        end = self.vocabulary.control("<|endoftext|>")
        unspelt = {id for id in ids if id not in self.vocabulary}
        suppressed = {*(generation.get("suppress_tokens") or ()), *controls.every, *unspelt}
        # Only control tokens can follow the start token. Leaving out the rest saves most work.
        openers = sorted({end, *controls.every}.intersection(ids))
        self._opener_head = stored_head(checkpoint)[openers].to(device, dtype)
        self.beam_decoder = WhisperBeamDecoder(self._reader, stored_head(checkpoint))
        self._no_speech_column = openers.index(controls.no_speech)
        self._language_columns = [openers.index(id) for id in controls.languages.values()]
        self.decoder = DecoderSpec(
            folder=checkpoint.folder,
            cross_attention=CrossAttention(_vllm_plugin, _transformers_decoder),
            own_engine=partial(OwnEngine, decoder=self.beam_decoder),
            width=config["d_model"],
            vocabulary_size=config["vocab_size"],
            context=config["max_target_positions"],
            max_rows=config["max_source_positions"],
            cache_values_per_position=2 * config["decoder_layers"] * config["d_model"],
            int8_layers=shortcuts.int8_decoder and bool(self.tuning.int8_encoder),
            stop_tokens=(end,),
            suppressed_tokens=tuple(sorted(suppressed.intersection(ids) - {end})),
        )
        # Turbo, and others that were tuned on speech alone, never predict the no-speech token.
        self._knows_silence = True
        silence = self._encode_short(np.zeros(SAMPLES_PER_ROW, np.float32))
        self._knows_silence = (silence.no_speech_prob or 0) > 0.1
        if self.tuning.int8_encoder:
            # Any sound shows which channels are huge. This is noise that swells like syllables.
            noise = np.random.RandomState(0).normal(0, 0.05, 64_000)
            sound = (noise * np.sin(np.arange(64_000) / 900)).astype(np.float32)
            int8.quantize_encoder(self._encoder, lambda: self._encode_short(sound))

    def _tuned(self, asked: Tuning, measured: bool) -> Tuning:
        """Choose the shortcuts.

        By default, shortcuts are taken only for checkpoints where their cost was measured.
        """
        short = measured if asked.short_context is None else asked.short_context
        wanted = measured if asked.int8_encoder is None else asked.int8_encoder
        return Tuning(short, wanted and int8.is_possible(self._device, self._dtype))

    def _encode_short(self, clip: Samples) -> Encoded:
        return self._encode_by_length([clip], short=True)[0]

    def encode(self, clips: Sequence[Samples], short: bool = False) -> list[Encoded]:
        return self._encode_by_length(clips, short and bool(self.tuning.short_context))

    def encode_paired(self, clips: Sequence[Samples]) -> list[Encoded]:
        """Whoever turns short context off has asked for all 1,500 rows."""
        short = bool(self.tuning.short_context)
        paired_after = self._paired_after if short else None
        return self._encode_by_length(clips, short, paired_after)

    @torch.inference_mode()
    def _encode_by_length(
        self, clips: Sequence[Samples], short: bool, paired_after: int | None = None
    ) -> list[Encoded]:
        full = self.decoder.max_rows
        lengths = [
            heard_rows(-(-len(c) // SAMPLES_PER_ROW), full) if short else full for c in clips
        ]
        found: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        for heard in set(lengths):
            alike = [number for number, length in enumerate(lengths) if length == heard]
            batch = self._encode([clips[number] for number in alike], heard, paired_after)
            found.update(zip(alike, zip(*batch, strict=True), strict=True))
        rows, states = zip(*(found[number] for number in range(len(clips))), strict=True)
        # Only now is a GPU waited for.
        logits = (torch.stack(states) @ self._opener_head.T).float().cpu()
        no_speech = logits.softmax(-1)[:, self._no_speech_column].tolist()
        odds = logits[:, self._language_columns].softmax(-1).tolist()
        return [
            Encoded(
                rows[number],
                languages=dict(zip(self._controls.languages, odds[number], strict=True)),
                no_speech_prob=no_speech[number] if self._knows_silence else None,
                short=heard < full or paired_after is not None,
                paired=paired_after is not None,
            )
            for number, heard in enumerate(lengths)
        ]

    def _encode(
        self, clips: Sequence[Samples], heard: int, paired_after: int | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The rows, and the states that name the language or say that nobody speaks."""
        context = context_for(heard, self.decoder.max_rows, self._device, paired_after)
        audio = torch.zeros(len(clips), heard * SAMPLES_PER_ROW)
        for padded, clip in zip(audio, clips, strict=True):
            padded[: len(clip)] = torch.from_numpy(clip)
        features = self._features(audio.to(self._device, non_blocking=True))
        rows, bias = self._encoder(features.to(self._dtype), context)
        return rows, self._reader.last_state([self._controls.start], rows, bias)

    def prompt(self, audio: Encoded, options: Options, language: str | None) -> Prompt:
        tokens = self._task_tokens(options, language)
        # Whisper takes these for the text before the audio, and tends to spell as they do.
        glossary = ", ".join(options.keywords) + "." if options.keywords else ""
        if text := f"{glossary} {options.prompt}".strip():
            hint = self.vocabulary.encode(" " + text)[-self.hint_tokens :]
            tokens = [self._controls.previous, *hint, *tokens]
        return Prompt(tuple(tokens), audio.rows)

    def default_prompt(self, options: Options, language: str | None) -> str:
        """A prompt that fixes the script of Chinese.

        Left alone, Whisper changes between the two Chinese scripts from window to window.
        """
        if language != "zh" or options.task != "transcribe":
            return ""
        return "這是一段國語錄音。" if options.traditional else "这是一段普通话录音。"

    def extend(self, engine: Engine) -> Engine:
        return WithBeamSearch(engine, self.beam_decoder, most_searches(engine))

    def read(self, tokens: Sequence[int]) -> tuple[list[bytes], str | None]:
        return [self.vocabulary.bytes_of(token) for token in tokens], None

    @torch.inference_mode()
    def align(self, readings: Sequence[Reading], roughly: bool = False) -> list[list[Span] | None]:
        """The rough way takes a row each 60 or 80 ms and half of the heads, in half the time."""
        middle = median_low(layer for layer, _ in self._heads)
        heads = [head for head in self._heads if head[0] <= middle or not roughly]
        texts, spreads, lengths = [], [], []
        for audio, prompt, tokens, length in readings:
            stride = (2 if audio.paired else 3) if roughly else 1
            rows, spread = audio.rows[::stride], stride * (1 + audio.paired)
            heard = min(len(rows) * spread, -(-length // SAMPLES_PER_ROW))
            texts.append(Text(prompt.tokens, [t.id for t in tokens], rows, -(-heard // spread)))
            spreads.append(spread)
            lengths.append(heard)
        found = zip(cross_attention(self._reader, heads, texts), spreads, lengths, strict=True)
        attention = (each.repeat(spread, axis=1)[:, :heard] for each, spread, heard in found)
        return [
            [Span(a * SAMPLES_PER_ROW, b * SAMPLES_PER_ROW) for a, b in token_rows(own, r.tokens)]
            for own, r in zip(attention, readings, strict=True)
        ]

    def _task_tokens(self, options: Options, language: str | None) -> list[int]:
        controls = self._controls
        if not controls.multilingual:
            return [controls.start, controls.no_timestamps]
        spoken = controls.languages[language or next(iter(controls.languages))]
        task = self.vocabulary.control(f"<|{options.task}|>")
        return [controls.start, spoken, task, controls.no_timestamps]


def _vllm_plugin() -> Any:
    from asr_server.models.whisper import vllm_plugin  # only where vLLM is the engine

    return vllm_plugin


def _transformers_decoder(folder: Path, dtype: torch.dtype) -> Any:
    model = transformers_whisper(folder, dtype)
    model.model.encoder = None  # we run our own
    return model
