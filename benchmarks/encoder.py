"""The rate of Whisper's encoder on a full window, against this CPU's peak for matrix products."""

import argparse
import timeit

import numpy as np

from asr_server.models.checkpoints.find import find_checkpoint
from asr_server.settings import Settings
from benchmarks import servers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/whisper-base")
    checkpoint = find_checkpoint(parser.parse_args().model)
    servers.restart_as_a_worker()

    import torch

    from asr_server.models.tokens.base import Tuning
    from asr_server.models.tokens.engine.loading import choose_placement
    from asr_server.models.tokens.layers import kernels
    from asr_server.models.tokens.layers.int8 import LevelledLinear
    from tests.support.models import model_class

    place = choose_placement(Settings(engine="transformers", device="cpu"), True)
    model = model_class(checkpoint)(checkpoint, place.device, place.dtype, Tuning())
    int8 = model.tuning.int8_encoder
    config = checkpoint.json("config.json")
    rows, width, inner = (
        config["max_source_positions"],
        config["d_model"],
        config["encoder_ffn_dim"],
    )
    layer = 2 * rows * width * (4 * width + 2 * inner + 2 * rows)
    convolutions = 6 * rows * width * (2 * config["num_mel_bins"] + width)
    work = (config["encoder_layers"] * layer + convolutions) / 1e9
    noise = np.random.default_rng(0).normal(0, 0.1, 480_000).astype(np.float32)
    seconds = min(timeit.repeat(lambda: model.encode([noise]), number=1, repeat=8))

    square = kernels.Linear(2048, 2048, dtype=place.dtype).requires_grad_(False)
    kernels.pack_weights(square)
    square = LevelledLinear(square, torch.randn(99, 2048)) if int8 else square
    x = torch.randn(2048, 2048, dtype=place.dtype)
    peak = 2 * 2048**3 / 1e9 / min(timeit.repeat(lambda: square(x), number=1, repeat=20))
    kind = "int8" if int8 else place.dtype_name
    print(
        f"{work:.0f} GFLOP in {1000 * seconds:.0f} ms: {work / seconds:.0f} GFLOP/s, "
        f"{work / seconds / peak:.0%} of a peak of {peak:.0f} in {kind}"
    )


if __name__ == "__main__":
    main()
