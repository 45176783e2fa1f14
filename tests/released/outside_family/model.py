"""The digits model, with every member that the released protocol had, from the released paths."""

import torch

from asr_server.families import chat, weights
from asr_server.families.base import Encoded
from asr_server.families.fun_asr.card import read_layout
from asr_server.families.fun_asr.features import features
from asr_server.families.fun_asr.model import audio_network
from asr_server.families.fun_asr.network import padded, rows_kept
from asr_server.families.fun_asr.prompt import SYSTEM, instruction
from asr_server.families.kernels import pack_weights
from asr_server.families.vocabulary import Vocabulary

calls = []


class Model:
    hint_tokens = chat.HINT_TOKENS
    continues_prompt = False
    short_context = False

    def __init__(self, checkpoint, device, dtype):
        self._layout = layout = read_layout(checkpoint)
        tensors = weights.read_tensors(checkpoint)
        self._audio = weights.load(audio_network(layout), tensors, "", device, dtype)
        pack_weights(self._audio)
        self.vocabulary = Vocabulary(checkpoint, layout.tokenizer_folder)
        self.decoder = chat.export_decoder(
            checkpoint, layout.text, tensors, "llm.model.", "llm.lm_head.", self.vocabulary
        )

    def use_int8(self, even_if_unmeasured):
        calls.append(("use_int8", even_if_unmeasured))
        return False

    @torch.inference_mode()
    def encode(self, clips, short=False):
        calls.append(("encode", short))
        encoded = []
        for clip in clips:
            x, valid = padded([features(torch.tensor(clip))])
            [rows] = self._audio["audio_adaptor"](self._audio["audio_encoder"](x, valid), valid)
            kept = rows_kept(len(rows)) if self._layout.low_frame_rate else len(rows)
            encoded.append(Encoded(rows[:kept]))
        return encoded

    def prompt(self, audio, options, language):
        assert options.speakers is None
        before = chat.opening(self.vocabulary, SYSTEM, instruction(options, language))
        return chat.with_audio(before, audio.rows, chat.closing(self.vocabulary))

    def default_prompt(self, options, language):
        calls.append(("default_prompt", language))
        return ""

    def read(self, tokens):
        return [self.vocabulary.bytes_of(token) for token in tokens], "en"

    def align(self, audio, prompt, tokens, length):
        calls.append(("align", len(tokens) > 0))
