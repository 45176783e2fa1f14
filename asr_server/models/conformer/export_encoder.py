"""A checkpoint's encoder as ONNX graphs, whose inputs are features and `packing.layouts`.

Granite has two graphs, one for each side of its middle reading. Parakeet has one for its
subsampling, which takes a single clip, and one for the rest.
"""

from pathlib import Path

import numpy as np

from asr_server.audio.window import Samples
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.conformer.config import Config
from asr_server.models.conformer.tensors import Tensors
from asr_server.models.graphs.graph import Graph


def export_encoder(checkpoint: Checkpoint, folder: Path, bits: int | None) -> None:
    """`bits` is the precision of the weights. None is float32."""
    tensors, config = Tensors(checkpoint), Config.of(checkpoint)
    first, second = (
        Conformer(Graph(folder / f"{name}.onnx", bits), tensors, config)
        for name in ("first", "second")
    )
    if config.is_granite:
        first.granite_opening()
        second.granite_closing()
    else:
        first.subsampling()
        second.parakeet()


class Conformer:
    def __init__(self, graph: Graph, tensors: Tensors, config: Config) -> None:
        self._graph, self._op, self._tensors, self._config = graph, graph.op, tensors, config

    def granite_opening(self) -> None:
        weight, bias = self._tensors.linear("encoder.input_linear")
        rows = self._op("Gemm", self._graph.input("features", None, None), weight, bias, transB=1)
        rows = self._layers(rows, range(self._config.layers // 2))
        self._graph.save(rows=rows, scores=self._linear(rows, "encoder.out"))

    def granite_closing(self) -> None:
        """It hears the middle reading too."""
        graph, layers = self._graph, self._config.layers
        odds = self._op("Softmax", graph.input("scores", None, None))
        rows = self._op(
            "Add", graph.input("rows", None, None), self._linear(odds, "encoder.out_mid")
        )
        rows = self._layers(rows, range(layers // 2, layers))
        graph.save(output=self._linear(rows, "encoder.out"))

    def subsampling(self) -> None:
        op, prefix = self._op, "encoder.subsampling.layers"
        image = op("Unsqueeze", self._graph.input("features", None, None), [0, 1])
        number = 0
        while f"{prefix}.{number}.weight" in self._tensors:
            weight, bias = (self._tensors[f"{prefix}.{number}.{n}"] for n in ("weight", "bias"))
            size = weight.shape[-1]
            is_depthwise = number > 0 and size > 1
            shape = {"pads": [size // 2] * 4, "strides": [2 if size > 1 else 1] * 2}
            image = op(
                "Conv", image, weight, bias, group=len(weight) if is_depthwise else 1, **shape
            )
            image = image if is_depthwise else op("Relu", image)
            number += 1 if is_depthwise else 2
        rows = op("Flatten", op("Transpose", image, perm=[0, 2, 1, 3]), axis=2)
        scale = self._config.width**0.5 if self._config.encoder["scale_input"] else 1
        weight, bias = self._tensors.linear("encoder.subsampling.linear")
        self._graph.save(rows=op("Gemm", rows, weight * scale, bias * scale, transB=1))

    def parakeet(self) -> None:
        rows = self._layers(self._graph.input("rows", None, None), range(self._config.layers))
        head = "ctc_head" if self._config.head == "ctc" else "encoder_projector"
        self._graph.save(output=self._linear(rows, head))

    def _layers(self, rows: str, numbers: range) -> str:
        op, halving = self._op, self._config.halving_layers
        for number in numbers:
            layer, level = f"encoder.layers.{number}.", sum(n < number for n in halving)
            rows = op("Add", rows, self._feed_forward(rows, layer, 1))
            rows = op("Add", rows, self._attention(rows, layer, level))
            convolved = self._convolution(rows, layer, level, number in halving)
            if number in halving:
                even = self._indices("even", level)
                pair = op("Gather", rows, even), op("Gather", rows, op("Add", even, 1))
                rows = op("Mul", op("Add", *pair), 0.5)
            rows = op("Add", rows, convolved)
            rows = op("Add", rows, self._feed_forward(rows, layer, 2))
            rows = self._normalised(rows, layer + "norm_out")
        return rows

    def _feed_forward(self, rows: str, layer: str, which: int) -> str:
        name = f"{layer}feed_forward{which}"
        rows = self._normalised(rows, f"{layer}norm_feed_forward{which}")
        inner = self._op("QuickGelu", self._linear(rows, f"{name}.linear1"), alpha=1.0)  # SiLU
        weight, bias = (np.float32(0.5) * each for each in self._tensors.linear(f"{name}.linear2"))
        return self._graph.linear(inner, weight, bias, after_silu=True)

    def _attention(self, rows: str, layer: str, level: int) -> str:
        op, tensors, name = self._op, self._tensors, layer + "self_attn."
        rows = self._normalised(rows, layer + "norm_self_att")
        projected = self._graph.linears(rows, [tensors.linear(f"{name}{n}_proj") for n in "qkv"])
        blocks = self._graph.input(f"blocks{level}", None, None, dtype=np.int64)
        queries, keys, values = (op("Gather", each, blocks) for each in projected)
        for_content = for_place = queries
        if not self._config.is_granite:
            for_content, for_place = (
                op("Add", queries, tensors[f"{name}bias_{n}"].ravel()) for n in "uv"
            )
        by_place = self._by_place(for_place, name, op("Shape", blocks, start=1))
        bias = op("Add", by_place, self._graph.input(f"mask{level}", None, 1, 1, None))
        inputs = (for_content, keys, values, "", "", bias)
        mixed = op("MultiHeadAttention", *inputs, num_heads=self._config.heads)
        mixed = op("Gather", op("Flatten", mixed, axis=2), self._indices("from_blocks", level))
        return self._linear(mixed, name + "o_proj")

    def _by_place(self, queries: str, name: str, length: str) -> str:
        """(blocks, heads, length, length): each query's score for its distance from each key."""
        op, most = self._op, self._config.block
        table = self._place_keys(name, np.arange(most - 1, -most - 1, -1))
        keys = op("Slice", table, op("Sub", [most], length), op("Add", [most], length), [2])
        split = op("Reshape", queries, [0, 0, self._config.heads, -1])
        scores = op("MatMul", op("Transpose", split, perm=[0, 2, 1, 3]), keys)
        # Query i needs the columns from length - 1 - i on. In rows that are one column shorter,
        # each starts one place earlier than the last.
        first = op("Sub", length, [1])
        end = op("Add", first, op("Mul", length, op("Add", first, length)))
        flat = op("Slice", op("Reshape", scores, [0, 0, -1]), first, end, [2])
        shifted = op("Reshape", flat, op("Concat", [0, 0], length, [-1], axis=0))
        return op("Slice", shifted, [0], length, [3])

    def _place_keys(self, name: str, distances: np.ndarray) -> Samples:
        """(heads or 1, a head's width, distances), with the scale of attention."""
        config = self._config
        if config.is_granite:
            middle = config.encoder["max_position_embeddings"]
            keys = self._tensors[name + "rel_pos_emb.weight"][middle + distances].T[None]
        else:
            angles = np.outer(distances, 10_000 ** -(np.arange(0, config.width, 2) / config.width))
            waves = np.stack([np.sin(angles), np.cos(angles)], -1).reshape(len(distances), -1)
            keys = self._tensors[name + "relative_k_proj.weight"] @ waves.T.astype(np.float32)
            keys = keys.reshape(config.heads, -1, len(distances))
        return np.asarray(keys / keys.shape[1] ** 0.5, np.float32)

    def _convolution(self, rows: str, layer: str, level: int, halves: bool) -> str:
        op, name = self._op, layer + "conv."
        pointwise = name + ("pointwise_lin" if self._config.is_granite else "pointwise_conv")
        weights, biases = (np.split(each, 2) for each in self._tensors.linear(pointwise + "1"))
        rows = self._normalised(rows, layer + "norm_conv")
        values, gates = self._graph.linears(rows, list(zip(weights, biases, strict=True)))
        gated = op("Pad", op("Mul", values, op("Sigmoid", gates)), [0, 0, 1, 0])
        spaced = op("Gather", gated, self._indices("spaced", level))
        # As an image with its channels last, for which the runtime has a fast depthwise kernel.
        kernel, bias = self._depthwise(name)
        image = op("Transpose", op("Unsqueeze", spaced, [0, 1]), perm=[0, 3, 1, 2])
        pads = [0, self._config.reach] * 2
        image = op("Conv", image, kernel[:, None, None], bias, group=len(bias), pads=pads)
        spaced = op("Flatten", op("Transpose", image, perm=[0, 2, 3, 1]), axis=3)
        kept = self._indices("from_spaced", level)
        kept = op("Gather", kept, self._indices("even", level)) if halves else kept
        inner = op("QuickGelu", op("Gather", spaced, kept), alpha=1.0)
        return self._graph.linear(inner, *self._tensors.linear(pointwise + "2"), after_silu=True)

    def _depthwise(self, name: str) -> tuple[Samples, Samples]:
        """The kernel and the bias, with the batch norm folded in."""
        kernel, bias = self._tensors.linear(name + "depthwise_conv")
        gain, shift, mean, variance = (
            self._tensors[f"{name}norm.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + 1e-5)
        return kernel * gain[:, None], (bias - mean) * gain + shift

    def _linear(self, rows: str, name: str) -> str:
        return self._graph.linear(rows, *self._tensors.linear(name))

    def _normalised(self, rows: str, name: str) -> str:
        gain, shift = self._tensors[name + ".weight"], self._tensors[name + ".bias"]
        return self._op("LayerNormalization", rows, gain, shift, epsilon=1e-5)

    def _indices(self, name: str, level: int) -> str:
        return self._graph.input(f"{name}{level}", None, dtype=np.int64)
