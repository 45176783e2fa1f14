"""An RNN-T or TDT head: a small LSTM reads the tokens so far, and joins each row to score the next.

It runs on the CPU wherever the encoder does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path as FilePath

import numpy as np

from asr_server.audio.window import Samples
from asr_server.models.conformer.config import Config
from asr_server.models.conformer.search import Path, Step, Wanted, allowed, choices
from asr_server.models.graphs.sessions import Session


@dataclass(eq=False)
class _History:
    """The LSTM after one more token. It is computed when a path first needs it."""

    memory: Samples  # before the token, until there is a prediction
    prediction: Samples | None = None


@dataclass(frozen=True)
class _State:
    """Two paths with the same last token and prefix are taken for one."""

    token: int
    history: _History = field(compare=False)
    in_this_row: int = field(default=0, compare=False)  # tokens


class TransducerHead:
    def __init__(self, folder: FilePath, config: Config, threads: int) -> None:
        self._config = config
        self._predictor = Session(folder / "predictor.onnx", threads)
        self._joint = Session(folder / "joint.onnx", threads)

    def prepared(self, output: Samples) -> Samples:
        return output

    def first_state(self) -> _State:
        memory = np.zeros(self._predictor.width_of("memory"), np.float32)
        return _State(self._config.blank, _History(memory))

    def steps(self, paths: Sequence[tuple[Wanted, Path]]) -> list[list[Step]]:
        self._predict([path.state for _, path in paths if path.state.history.prediction is None])
        sums = [wanted.rows[path.row] + path.state.history.prediction for wanted, path in paths]
        [scores] = self._joint.run(sums=np.stack(sums))
        return [
            self._steps(wanted, path.state, own)
            for (wanted, path), own in zip(paths, scores, strict=True)
        ]

    def _predict(self, states: list[_State]) -> None:
        if states:
            tokens = np.array([state.token for state in states], np.int64)
            memory = np.stack([state.history.memory for state in states])
            results = self._predictor.run(tokens=tokens, memory=memory)
            for state, prediction, new in zip(states, *results, strict=True):
                state.history.prediction, state.history.memory = prediction, new

    def _steps(self, wanted: Wanted, state: _State, scores: Samples) -> list[Step]:
        config, size = self._config, self._config.vocabulary_size
        rows = config.durations[scores[size:].argmax()] if config.durations else 0
        in_this_row = 0 if rows else state.in_this_row + 1
        if in_this_row == config.most_tokens_in_a_row:
            rows, in_this_row = 1, 0
        return [
            Step(None, logprob, max(1, rows), _State(state.token, state.history))
            if token == config.blank
            else Step(
                token, logprob, rows, _State(token, _History(state.history.memory), in_this_row)
            )
            for token, logprob in allowed(choices(scores[:size]), wanted.banned, config.blank)
        ]
