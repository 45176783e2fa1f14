"""The rate of each CPU kernel for a linear map, at the sizes of the decoders and the encoders.

Each goes round enough copies of its weight that none stays in a cache, as in a real model. Rounding
the input is part of the time. Every int8 kernel but oneDNN's gives each row a scale of its own.
"""

import time

import numpy as np

from asr_server.models.graphs.graph import Graph
from asr_server.models.graphs.sessions import Session
from asr_server.system import machine
from benchmarks import servers

FEW, MANY = (1, 4, 16, 32), (150, 750, 1500)
SHAPES = {  # inputs, outputs, and the counts of rows
    "whisper-small's decoder": (768, 3072, FEW),
    "its vocabulary": (768, 51_865, FEW),
    "Fun-ASR's decoder": (1024, 3072, FEW),
    "whisper-small's encoder": (768, 3072, MANY),
    "Fun-ASR's encoder": (512, 2048, (100, 500)),
}
WEIGHTS_IN_ALL = 80e6


def kernels():
    """Functions from a weight to a linear map."""
    import torch

    from asr_server.models.tokens.layers.int8 import LevelledLinear, RowwiseLinear
    from asr_server.models.tokens.layers.kernels import HalfLinear, Linear

    def plain(weight):
        (linear := Linear.of(weight)).pack()
        return linear

    def bfloat16(weight):
        linear = plain(weight.bfloat16())
        return lambda x: linear(x.bfloat16())

    def onnx_runtime(weight):
        graph = Graph(weight_bits=7)
        y = graph.linear(graph.input("x", None, weight.shape[1]), weight.numpy(), np.zeros(1))
        session = Session(graph.serialised(y=y), machine.usable_cores())
        return lambda x: torch.from_numpy(session.run(x=x.numpy())[0])

    return {
        "float32": plain,
        **({"bfloat16": bfloat16} if machine.cpu_has_bfloat16() else {}),
        "16-bit weights": lambda weight: HalfLinear(Linear.of(weight)),
        "oneDNN int8": lambda w: LevelledLinear(Linear.of(w), torch.randn(99, len(w.T))),
        "fbgemm int8": lambda weight: RowwiseLinear(Linear.of(weight)),
        "ONNX Runtime int8": onnx_runtime,
    }


def seconds(maps, x) -> float:
    """For one map. Each result goes through torch, whose threads then compete as they would."""
    started = time.perf_counter()
    for linear in maps:
        linear(x).relu_()
    return (time.perf_counter() - started) / len(maps)


def main() -> None:
    servers.restart_as_a_worker()
    import torch

    torch.set_grad_enabled(False)
    print(f"GOP/s on {servers.cpu_name()}")
    for title, (inputs, outputs, counts) in SHAPES.items():
        print(f"\n{title}, {inputs} by {outputs}, with {counts} rows")
        weight = torch.randn(outputs, inputs).half().float()
        copies = min(round(WEIGHTS_IN_ALL / weight.numel()), 6000 // counts[-1])
        for name, make in kernels().items():
            maps = [make(weight) for _ in range(copies)]
            times = [min(seconds(maps, torch.randn(n, inputs)) for _ in range(5)) for n in counts]
            rates = (
                2e-9 * n * weight.numel() / each for n, each in zip(counts, times, strict=True)
            )
            print(f"  {name:18}", *(f"{rate:6.0f}" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
