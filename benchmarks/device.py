"""Check our networks on a GPU against the CPU, and print their speed and memory.

It needs only torch and transformers 5.16.1 or later, and downloads nothing: the weights and the
features are seeded. It does not run vLLM. If a check fails, the status is 1.
"""

import argparse
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from asr_server import sampling
from asr_server.models.conformer.config import Config
from asr_server.models.conformer.torch_pass import head_inputs
from asr_server.models.fun_asr import network as fun_asr
from asr_server.models.fun_asr.sizes import WIDTH, AdaptorSize, EncoderSize
from asr_server.models.qwen3_asr.network import AudioTower
from asr_server.models.tokens.engine.base import Placement
from asr_server.models.tokens.prompts import Prompt
from asr_server.models.whisper import network as whisper
from asr_server.models.whisper.beam_decoder import WhisperBeamDecoder
from asr_server.models.whisper.beam_search import MOST_SEARCHES, Branch, WithBeamSearch
from asr_server.models.whisper.context import context_for

# The size of the difference from float32 on the CPU, as a share of the result's size.
TOLERANCES = {torch.float32: 0.005, torch.float16: 0.02, torch.bfloat16: 0.08}
TURBO = {  # whisper-large-v3-turbo
    "d_model": 1280, "num_mel_bins": 128, "vocab_size": 51_866,
    "encoder_layers": 32, "encoder_attention_heads": 20, "encoder_ffn_dim": 5120,
    "decoder_layers": 4, "decoder_attention_heads": 20, "decoder_ffn_dim": 5120,
    "max_source_positions": 1500, "max_target_positions": 448,
}  # fmt: skip
QWEN3 = {  # Qwen3-ASR-1.7B
    "d_model": 1024, "num_mel_bins": 128, "downsample_hidden_size": 480, "output_dim": 2048,
    "encoder_layers": 24, "encoder_attention_heads": 16, "encoder_ffn_dim": 4096,
    "n_window": 50, "n_window_infer": 800,
}  # fmt: skip
SEARCHED_TOKENS_PER_SECOND = 3.3  # of speech


class Check(NamedTuple):
    network: nn.Module
    # From the seconds of each clip, and a tensor of the device and the number format.
    run: Callable[[list[int], Tensor], list[Tensor]]
    timed: Callable[[list[int], Tensor], object] | None = None  # if that is another function
    allows_float16: bool = False


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(shape[0]))


def whisper_encoder(layers: int | None) -> Check:
    encoder = whisper.Encoder(TURBO | {"encoder_layers": layers or TURBO["encoder_layers"]})
    for layer in encoder.layers:
        layer.self_attn.fuse()

    def run(seconds, like):
        """Under 30 s, with a short context."""
        return [
            encoder(
                noise(100 * length, 128).to(like).expand(seconds.count(length), -1, -1),
                context_for(50 * length, 1500, like.device),
            )[0]
            for length in sorted(set(seconds))
        ]

    return Check(encoder, run, allows_float16=True)


def beam_search(layers: int | None) -> Check:
    reader = whisper.Decoder(TURBO | {"decoder_layers": layers or TURBO["decoder_layers"]})
    for layer in reader.layers:
        layer.self_attn.fuse()

    def started(seconds, like):
        prompts = [Prompt((1, 2, 3, 4), noise(50 * each, 1280).to(like)) for each in seconds]
        return WhisperBeamDecoder(reader, reader.embed_tokens.weight), prompts

    def run(seconds, like):
        """Given branches, since a search would go another way at the first near tie."""
        decoder, prompts = started(seconds, like)
        caches = list(map(decoder.start, prompts))
        tree = ([0] * 5, [0, 0, 1, 3, 4], [4, 2, 2, 2, 0])
        steps = [[Branch(parent, 9 + n) for n, parent in enumerate(each)] for each in tree]
        return [decoder.step(caches, [branches] * len(caches)) for branches in steps]

    def timed(seconds, like):
        decoder, prompts = started(seconds, like)
        spec = SimpleNamespace(stop_tokens=(0,), suppressed_tokens=(0,))
        beside = SimpleNamespace(
            spec=spec, placement=Placement("", like.device, like.dtype), slots=1
        )
        engine = WithBeamSearch(beside, decoder, MOST_SEARCHES[like.device.type])
        asked = sampling.resolve(
            sampling.SamplingRequest(), embeddings_in_prompt=False, audio_seconds=30, room=400
        )
        count = round(SEARCHED_TOKENS_PER_SECOND * seconds[0])
        asked, ended = replace(asked, beams=5, max_tokens=count, stop_loops=False), {}
        while len(ended) < len(seconds):
            while prompts and engine.has_room_for(asked):
                engine._add(str(len(prompts)), prompts.pop(), asked)
            ended |= engine.step()
        assert {answer.finish_reason for answer in ended.values()} == {"length"}

    return Check(reader, run, timed, allows_float16=True)


def fun_asr_encoder(layers: int | None) -> Check:
    size = EncoderSize(num_blocks=layers, tp_blocks=layers) if layers else EncoderSize()
    encoder, adaptor = fun_asr.Encoder(size), fun_asr.Adaptor(size.output_size, AdaptorSize())

    both = nn.ModuleList([encoder, adaptor])

    def run(seconds, like):
        for norm in (each for each in both.modules() if isinstance(each, nn.LayerNorm)):
            norm.float()  # as when the model loads
        x, valid = fun_asr.padded([noise(50 * n // 3, WIDTH).to(like.device) for n in seconds])
        with torch.autocast(like.device.type, like.dtype, enabled=like.dtype != torch.float32):
            return [adaptor(encoder(x, valid), valid)]

    return Check(both, run)


def qwen3_asr_encoder(layers: int | None) -> Check:
    tower = AudioTower(QWEN3 | {"encoder_layers": layers or QWEN3["encoder_layers"]})
    return Check(
        tower, lambda seconds, like: tower([noise(100 * n, 128).to(like) for n in seconds])
    )


def _conformer(name: str, own: dict, frames_per_second: int, values: int) -> Check:
    import transformers

    kind = getattr(transformers, name)
    model = kind(kind.config_class(encoder_config=own))
    config = Config.of(SimpleNamespace(json=lambda name: model.config.to_dict()))

    def run(seconds, like):
        return head_inputs(model, config, [noise(frames_per_second * n, values) for n in seconds])

    return Check(model, run)


def granite(layers: int | None) -> Check:
    own = {"num_hidden_layers": max(4, layers or 16), "subsample_layers": [0, 1]}
    return _conformer("GraniteSpeech5ForCTC", own, 50, 320)


def parakeet(layers: int | None) -> Check:
    own = {"num_hidden_layers": layers or 24, "num_mel_bins": 128, "scale_input": False}
    return _conformer("ParakeetForTDT", own, 100, 128)


CHECKS = (whisper_encoder, beam_search, fun_asr_encoder, qwen3_asr_encoder, granite, parakeet)


def seed(network: nn.Module) -> None:
    """Weights that keep the activations near 1."""
    torch.manual_seed(0)
    for name, weight in network.eval().requires_grad_(False).named_parameters():
        if weight.ndim > 1:
            weight.normal_(0, weight[0].numel() ** -0.5)
        else:
            weight.normal_(name.endswith("weight"), 0.05)


def usual_dtype(check: Check, device: torch.device) -> torch.dtype:
    """As the server chooses on a GPU. On a CPU, bfloat16 stands in."""
    if device.type != "cuda":
        return torch.bfloat16
    has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    wide = torch.bfloat16 if has_bfloat16 else torch.float32
    return torch.float16 if check.allows_float16 else wide


def measured(check: Check, given: argparse.Namespace) -> tuple[bool, str]:
    seed(check.network)
    device, clips = torch.device(given.device), [given.seconds, max(1, given.seconds // 4)]
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    like = torch.empty(0, device=device, dtype=usual_dtype(check, device))
    with torch.no_grad():
        expected = check.run(clips, torch.empty(0))
        check.network.to(device, like.dtype)
        pairs = zip(check.run(clips, like), expected, strict=True)
        errors = torch.stack([(a.float().cpu() - b).norm() / b.norm() for a, b in pairs])
        times = []
        for _ in range(given.rounds):
            started = time.perf_counter()
            (check.timed or check.run)([given.seconds] * given.batch, like)
            getattr(torch, device.type).synchronize()
            times.append(time.perf_counter() - started)
    line = f"{str(like.dtype)[6:]}, error {errors.max():.4f}, "
    line += f"{given.seconds * given.batch / min(times):.0f} times real time"
    if device.type == "cuda":
        line += f", {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB"
    return bool(errors.max() < TOLERANCES[like.dtype]), line


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--seconds", type=int, choices=range(1, 31), default=30, metavar="1..30")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--layers", type=int, help="fewer than the published models have")
    given = parser.parse_args()
    if given.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no GPU. To try the checks themselves, pass --device cpu.")
    print(torch.cuda.get_device_name() if given.device == "cuda" else "CPU", torch.__version__)
    failures = 0
    for make in CHECKS:
        try:
            has_passed, line = measured(make(given.layers), given)
        except Exception:  # the other checks still tell something
            has_passed, line = False, traceback.format_exc()
        print("ok    " if has_passed else "FAILED", f"{make.__name__}: {line}", flush=True)
        failures += not has_passed
    return int(failures > 0)


if __name__ == "__main__":
    raise SystemExit(main())
