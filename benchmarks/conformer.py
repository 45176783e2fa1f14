"""A conformer's int8 path beside float32, the stock int8 recipe, and the machine's int8 peak.

It runs in this process, on the server's own windows, and leaves out reading the audio. The stock
recipe is what ONNX Runtime's quantize_dynamic does to the same graph: a scale for each tensor, and
one window at a time.
"""

import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx

from asr_server.audio.recording import Recording
from asr_server.catalogue import GRANITE
from asr_server.models import registry
from asr_server.models.checkpoints.find import find_checkpoint
from asr_server.models.conformer import batcher
from asr_server.models.conformer.config import ROW, Config
from asr_server.models.conformer.ctc import CtcHead
from asr_server.models.conformer.export_encoder import export_encoder
from asr_server.models.conformer.export_head import export_head
from asr_server.models.conformer.onnx_encoder import OnnxEncoder, weight_bits
from asr_server.models.conformer.phrases import Phrases
from asr_server.models.conformer.search import Wanted, search
from asr_server.models.conformer.transducer import TransducerHead
from asr_server.models.conformer.vocabulary import Vocabulary
from asr_server.models.graphs.graph import Graph
from asr_server.models.graphs.sessions import Session
from asr_server.options import Options
from asr_server.system.machine import usable_cores
from asr_server.transcript import SAMPLE_RATE
from benchmarks.compare import HALVES
from benchmarks.corpus import arguments, by_folder, pooled, read_clips

WAYS = ("ours", "stock", "float32")
ROUND = 16  # windows, after which the next way has its turn


def stock_linears(graph, rows, layers, after_silu=False):
    if not graph._weight_bits:
        return LINEARS(graph, rows, layers)
    rounded, scale, zero = graph.ops("DynamicQuantizeLinear", 3, rows)
    products = []
    for weight, bias in layers:
        step = np.abs(weight).max() / (2 ** (graph._weight_bits - 1) - 1)
        integers = np.rint(weight / step).astype(np.int8).T
        products.append(
            graph.op("MatMulIntegerToFloat", rounded, integers, scale, step, zero, "", bias)
        )
    return products


LINEARS = Graph.linears


class Way:
    def __init__(self, name: str, model: str, folder: Path) -> None:
        checkpoint, bits = find_checkpoint(model), None if name == "float32" else weight_bits()
        config, self.packs = Config.of(checkpoint), name != "stock"
        folder.mkdir()
        with patch.object(Graph, "linears", stock_linears if name == "stock" else LINEARS):
            export_encoder(checkpoint, folder, bits)
            if config.head != "ctc":
                export_head(checkpoint, folder, bits)
        self.encoder = OnnxEncoder(folder, config, usable_cores())
        self.head = CtcHead(config.blank)
        if config.head != "ctc":
            self.head = TransducerHead(folder, config, usable_cores())
        self.vocabulary = Vocabulary(checkpoint, config.vocabulary_size)

    def texts(self, windows: list[np.ndarray]) -> list[str]:
        packs: list[list[np.ndarray]] = []
        for samples in windows:
            longest = max(map(len, [*packs[-1], samples])) if packs and self.packs else np.inf
            if (
                packs
                and longest * (len(packs[-1]) + 1) <= batcher.PACK_SECONDS["cpu"] * SAMPLE_RATE
            ):
                packs[-1].append(samples)
            else:
                packs.append([samples])
        banned, spellings = self.vocabulary.foreign_to(None), self.vocabulary.spellings
        outputs = (output for pack in packs for output in self.encoder.encode(pack))
        wanted = [Wanted(self.head.prepared(output), Phrases(()), banned) for output in outputs]
        size = batcher.SEARCHED_TOGETHER if self.packs else 1
        return [
            b"".join(self.vocabulary.data[each.token] for each in emitted).decode(errors="ignore")
            for start in range(0, len(wanted), size)
            for emitted in search(self.head, spellings, wanted[start : start + size])
        ]


def operations_per_second_of_speech(model: str, folder: Path) -> float:
    """Those of the int8 products. Granite's first layers have more rows than the rest."""
    config, rows = Config.of(find_checkpoint(model)), SAMPLE_RATE / ROW
    graphs = (
        onnx.load(folder / f"{n}.onnx", load_external_data=False) for n in ("first", "second")
    )
    tensors = (tensor for graph in graphs for tensor in graph.graph.initializer)
    weights = sum(np.prod(t.dims) for t in tensors if t.data_type == onnx.TensorProto.INT8)
    # A halving layer has 16 of its 26 squares of weights before it halves its rows.
    extra = sum(16 * (2**n - 1) + 10 * (2 ** (n - 1) - 1) for n in (1, 2)) * config.is_granite
    return float(2 * rows * (weights + extra * config.width**2))


def int8_peak(folder: Path) -> float:
    """Operations a second, in the runtime's bare product of a window's rows with cached weights."""
    graph, rng = Graph(folder / "peak.onnx"), np.random.default_rng(0)
    weight = rng.integers(-63, 63, (1024, 4096), np.int8)
    rows = graph.input("rows", None, 1024, dtype=np.uint8)
    graph.save(output=graph.op("MatMulIntegerToFloat", rows, weight, 1.0, 1.0, np.uint8(128)))
    session, given = Session(folder / "peak.onnx", usable_cores()), np.ones((375, 1024), np.uint8)
    times = []
    for _ in range(200):
        started = time.perf_counter()
        session.run(rows=given)
        times.append(time.perf_counter() - started)
    return 2 * given.size * 4096 / float(np.percentile(times, 10))


def main() -> None:
    parser = arguments(__doc__)
    parser.set_defaults(model=GRANITE)
    parser.add_argument("--half", choices=HALVES, default="report")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--most", type=int, help="recordings of each set")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ways = {way: Way(way, given.model, folder / way) for way in given.ways}
        work, peak = (
            operations_per_second_of_speech(given.model, folder / "ours"),
            int8_peak(folder),
        )
        print(f"{work / 1e9:.1f} GOP for a second of speech, and a peak of {peak / 1e9:.0f} GOP/s")
        for title, every in by_folder(read_clips(given.speech), given.sets).items():
            known = registry.capabilities(find_checkpoint(given.model)).languages
            clips = [c for c in every[HALVES[given.half]] if c.language in known][: given.most]
            owners, windows = [], []
            for number, clip in enumerate(clips):
                with clip.path.open("rb") as file:
                    for found in iter(Recording(file, Options(), 30).read, None):
                        windows += (window.samples for window in found)
                        owners += [number] * len(found)
            seconds, texts = dict.fromkeys(ways, 0.0), {way: [""] * len(clips) for way in ways}
            for start in range(0, len(windows), ROUND):
                for way in ways:
                    started = time.perf_counter()
                    found = ways[way].texts(windows[start : start + ROUND])
                    seconds[way] += time.perf_counter() - started
                    for owner, text in zip(owners[start:], found, strict=False):
                        texts[way][owner] += " " + text
            for way in ways:
                speed = sum(map(len, windows)) / SAMPLE_RATE / seconds[way]
                rates = {m: round(s.percent, 2) for m, s in pooled(clips, texts[way]).items()}
                print(
                    f"{title}, {way}: speed {speed:.1f}, {speed * work / peak:.0%} of peak, {rates}"
                )


if __name__ == "__main__":
    main()
