"""Write an ONNX graph node by node. Large constants go straight to a file beside it."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from asr_server.audio.window import Samples

FUSED = {"MatMulIntegerToFloat", "MultiHeadAttention", "QuickGelu", "SkipLayerNormalization"}
PAGE = 65_536  # a constant is mapped from the file, and so starts at a multiple of this
SILU_FLOOR = 0.2785  # no value of x * sigmoid(x) is further below zero
SILU_ZERO = 32  # the byte that stands for zero among such values


class Graph:
    """Values are known by their names. An input that is not a name becomes a constant."""

    def __init__(self, file: Path | None = None, weight_bits: int | None = None) -> None:
        """A small graph needs no `file`. With no `weight_bits`, products are in float32."""
        self._file, self._weight_bits = file, weight_bits
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._constants: list[TensorProto] = []

    def input(self, name: str, *shape: int | None, dtype: type = np.float32) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs[name] = helper.make_tensor_value_info(name, kind, shape)
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        """A node with `count` outputs."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = [f"{kind}{len(self._nodes)}.{number}" for number in range(count)]
        domain = "com.microsoft" if kind in FUSED else None
        self._nodes.append(helper.make_node(kind, names, outputs, domain=domain, **attributes))
        return outputs

    def linear(self, rows: str, weight: Samples, bias: Samples, after_silu: bool = False) -> str:
        return self.linears(rows, [(weight, bias)], after_silu)[0]

    def linears(
        self, rows: str, layers: list[tuple[Samples, Samples]], after_silu: bool = False
    ) -> list[str]:
        """The rows times each (outputs, inputs) weight, plus its bias.

        In int8, each row has a scale of its own, so that it never depends on the other rows.
        """
        if not self._weight_bits:
            products = [self.op("MatMul", rows, weight.T) for weight, _ in layers]
        else:
            rounded, zero, scale = self._rounded(rows, after_silu)
            products = [
                self.op("Mul", self._integer_product(rounded, zero, weight), scale)
                for weight, _ in layers
            ]
        return [
            self.op("Add", product, bias) if bias.any() else product
            for product, (_, bias) in zip(products, layers, strict=True)
        ]

    def save(self, **outputs: str) -> None:
        assert self._file
        self._file.write_bytes(self.serialised(**outputs))

    def serialised(self, **outputs: str) -> bytes:
        self._nodes += (helper.make_node("Identity", [old], [new]) for new, old in outputs.items())
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(
            self._nodes, "graph", list(self._inputs.values()), results, self._constants
        )
        versions = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=9)
        return bytes(model.SerializeToString())

    def _rounded(self, rows: str, after_silu: bool) -> tuple[str, np.uint8, str]:
        """The rows in bytes, the byte that stands for zero, and each row's scale."""
        top = self.op("ReduceMax", rows, [1])
        if after_silu:
            zero, least = SILU_ZERO, SILU_FLOOR / SILU_ZERO
        else:
            zero, least = 128, 1e-12
            top = self.op("Max", top, self.op("Neg", self.op("ReduceMin", rows, [1])))
        scale = self.op("Max", self.op("Mul", top, 1 / (255 - zero)), least)
        scaled = self.op("Mul", rows, self.op("Reciprocal", scale))
        return self.op("QuantizeLinear", scaled, 1.0, np.uint8(zero)), np.uint8(zero), scale

    def _integer_product(self, rounded: str, zero: np.uint8, weight: Samples) -> str:
        assert self._weight_bits
        steps = np.abs(weight).max(axis=1) / (2 ** (self._weight_bits - 1) - 1) + 1e-20
        integers = np.rint(weight / steps[:, None]).astype(np.int8).T
        return self.op("MatMulIntegerToFloat", rounded, integers, 1.0, steps, zero)

    def _constant(self, value: Any) -> str:
        array: NDArray[Any] = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        tensor = numpy_helper.from_array(array, f"constant{len(self._constants)}")
        if self._file and array.nbytes >= PAGE:
            data = self._file.with_suffix(".data")
            with data.open("ab") as file:
                file.write(bytes(-file.tell() % PAGE))
                onnx.external_data_helper.set_external_data(
                    tensor, data.name, file.tell(), array.nbytes
                )
                file.write(tensor.raw_data)
            # A message that has been cleared keeps its memory, and its copy does not.
            tensor.ClearField("raw_data")
            tensor = TensorProto.FromString(tensor.SerializeToString())
        self._constants.append(tensor)
        return str(tensor.name)
