"""Whisper behind `SupportsTranscription`."""

from collections.abc import Sequence
from itertools import product

import torch

from asr_server.families import weights
from asr_server.families.base import Encoded
from asr_server.families.checkpoint import Checkpoint
from asr_server.families.log_mel import HOP, LogMel
from asr_server.families.vocabulary import Vocabulary
from asr_server.families.whisper.align import cross_attention, token_rows
from asr_server.families.whisper.card import capabilities
from asr_server.families.whisper.network import Decoder, Encoder
from asr_server.prompts import DecoderSpec, Prompt
from asr_server.transcript import Options, Span, Token
from asr_server.window import Samples

SAMPLES_PER_ROW = 2 * HOP


class Model:
    hint_tokens = 223  # half the context, as in training

    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> None:
        config = checkpoint.json("config.json")
        generation = config | checkpoint.json("generation_config.json")
        self._device, self._dtype = device, dtype
        self._features = LogMel(config["num_mel_bins"], device)
        tensors = weights.read_tensors(checkpoint)
        with torch.device("meta"):
            encoder, reader = Encoder(config), Decoder(config)
        self._encoder = weights.load(encoder, tensors, "model.encoder.", device, dtype)
        self._reader = weights.load(reader, tensors, "model.decoder.", device, dtype)

        # Where a checkpoint names no heads that follow the audio, its upper half is averaged.
        layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
        named = [pair for pair in generation.get("alignment_heads") or () if pair[0] < layers]
        self._heads = named or list(product(range(layers // 2, layers), range(heads)))

        self.vocabulary = Vocabulary(checkpoint)
        control = self.vocabulary.control
        self._start = control("<|startoftranscript|>")
        self._previous = control("<|startofprev|>")
        self._no_timestamps = control("<|notimestamps|>")
        self._no_speech = self._no_timestamps - 1  # spelt <|nospeech|> or <|nocaptions|>
        languages = capabilities(checkpoint).languages
        self._languages = {code: control(f"<|{code}|>") for code in languages}
        end = control("<|endoftext|>")
        # Everything after the end token is a control or timestamp token.
        suppressed = {*(generation.get("suppress_tokens") or ()), *range(end, config["vocab_size"])}
        self.decoder = DecoderSpec(
            folder=checkpoint.folder,
            embeddings_in_prompt=False,
            width=config["d_model"],
            vocabulary_size=config["vocab_size"],
            context=config["max_target_positions"],
            max_rows=config["max_source_positions"],
            cache_values_per_position=2 * config["decoder_layers"] * config["d_model"],
            stop_tokens=(end,),
            suppressed_tokens=tuple(sorted(suppressed - {end})),
        )

    @torch.inference_mode()
    def encode(self, clips: Sequence[Samples]) -> list[Encoded]:
        audio = torch.zeros(len(clips), self.decoder.max_rows * SAMPLES_PER_ROW)
        for padded, clip in zip(audio, clips, strict=True):
            padded[: len(clip)] = torch.from_numpy(clip)
        rows = self._encoder(self._features(audio.to(self._device)).to(self._dtype))
        # After the start token, Whisper names the language or says that nobody speaks.
        logits = self._reader.next_logits([self._start], rows)
        no_speech = logits.softmax(-1)[:, self._no_speech].tolist()
        languages = logits[:, list(self._languages.values())].softmax(-1).tolist()
        return [
            Encoded(rows[i], dict(zip(self._languages, languages[i], strict=True)), no_speech[i])
            for i in range(len(clips))
        ]

    def prompt(self, audio: Encoded, options: Options, language: str | None) -> Prompt:
        tokens = self._task_tokens(options, language)
        # Whisper takes these for the text before the audio, and tends to spell as they do.
        glossary = ", ".join(options.keywords) + "." if options.keywords else ""
        if text := f"{glossary} {options.prompt}".strip():
            hint = self.vocabulary.encode(" " + text)[-self.hint_tokens :]
            tokens = [self._previous, *hint, *tokens]
        return Prompt(tuple(tokens), audio.rows)

    def read(self, tokens: Sequence[int]) -> tuple[list[bytes], str | None]:
        return [self.vocabulary.bytes_of(token) for token in tokens], None

    @torch.inference_mode()
    def align(
        self, audio: Encoded, prompt: Prompt, tokens: Sequence[Token], length: int
    ) -> list[Span] | None:
        rows = min(len(audio.rows), -(-length // SAMPLES_PER_ROW))
        attention = cross_attention(
            self._reader, self._heads, prompt.tokens, tokens, audio.rows, rows
        )
        return [
            Span(a * SAMPLES_PER_ROW, b * SAMPLES_PER_ROW) for a, b in token_rows(attention, tokens)
        ]

    def _task_tokens(self, options: Options, language: str | None) -> list[int]:
        if len(self._languages) == 1:
            return [self._start, self._no_timestamps]
        task = self.vocabulary.control(f"<|{options.task}|>")
        return [self._start, self._languages[language or "en"], task, self._no_timestamps]
