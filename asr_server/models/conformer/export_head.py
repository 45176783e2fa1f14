"""A transducer's head as two ONNX graphs: the predictor and the joint."""

from pathlib import Path

import numpy as np

from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.conformer.tensors import Tensors
from asr_server.models.graphs.graph import Graph


def export_head(checkpoint: Checkpoint, folder: Path, bits: int | None) -> None:
    """The LSTM stays in float32, since its errors would add up from token to token."""
    tensors, graph = Tensors(checkpoint), Graph(folder / "predictor.onnx")
    op, layers = graph.op, sum(f"decoder.lstm.bias_ih_l{n}" in tensors for n in range(8))
    token = graph.input("tokens", None, dtype=np.int64)
    row = op("Gather", tensors["decoder.embedding.weight"], token)
    memory = graph.input("memory", None, 2 * layers * tensors["decoder.lstm.weight_hh_l0"].shape[1])
    old, new = graph.ops("Split", 2 * layers, memory, axis=1, num_outputs=2 * layers), []
    for layer in range(layers):
        weights, biases = (
            [tensors[f"decoder.lstm.{kind}_{side}_l{layer}"] for side in ("ih", "hh")]
            for kind in ("weight", "bias")
        )
        hidden, cell = old[2 * layer : 2 * layer + 2]
        gates = graph.linear(op("Concat", row, hidden, axis=1), np.hstack(weights), np.add(*biases))
        take, keep, value, show = graph.ops("Split", 4, gates, axis=1, num_outputs=4)
        taken = op("Mul", op("Sigmoid", take), op("Tanh", value))
        cell = op("Add", op("Mul", op("Sigmoid", keep), cell), taken)
        row = op("Mul", op("Sigmoid", show), op("Tanh", cell))
        new += [row, cell]
    prediction = graph.linear(row, *tensors.linear("decoder.decoder_projector"))
    graph.save(prediction=prediction, new_memory=op("Concat", *new, axis=1))

    graph = Graph(folder / "joint.onnx", bits)
    joined = graph.op("Relu", graph.input("sums", None, None))
    graph.save(scores=graph.linear(joined, *tensors.linear("joint.head")))
