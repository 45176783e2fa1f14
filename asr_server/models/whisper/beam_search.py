"""Beam search, on our own copy of the decoder, beside the engine that does all other decoding."""

import logging
import math
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch

from asr_server.errors import out_of_gpu_memory
from asr_server.models.tokens.engine.base import Engine
from asr_server.models.tokens.prompts import Generation, Prompt
from asr_server.sampling import FinishReason, Sampling, loop_period
from asr_server.system import machine

# A sentence's first words are its least likely, so a beam's mean dips there. A search goes on while
# this many certain tokens would lift its best beam over the best finished one.
RECOVERY_TOKENS = 10
MOST_SEARCHES = {"cpu": 8, "cuda": 32}  # at once

log = logging.getLogger(__name__)


class Branch(NamedTuple):
    """A beam: one of the last step's beams, by its place among them, and one more token."""

    parent: int
    token: int


class BeamDecoder(Protocol):
    def start(self, prompt: Prompt) -> Any:
        """A cache with one beam, which holds all of the prompt but its last token."""

    def step(self, caches: Sequence[Any], branches: Sequence[Sequence[Branch]]) -> torch.Tensor:
        """Give each cache those beams. Returns the logits after each: (all beams, vocabulary)."""


@dataclass(frozen=True)
class Beam:
    branch: Branch
    tokens: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()
    total: float = 0.0

    @property
    def score(self) -> float:
        """The mean log-probability. By the total, any early end would beat a whole sentence."""
        return self.total / len(self.tokens)

    def extended(self, branch: Branch, logprob: float) -> "Beam":
        tokens, logprobs = (*self.tokens, branch.token), (*self.logprobs, logprob)
        return Beam(branch, tokens, logprobs, self.total + logprob)


@dataclass
class Search:
    cache: Any
    sampling: Sampling
    beams: list[Beam]  # the best first
    finished: Beam | None = None  # the best so far
    is_over: bool = False

    def advance(self, choices: list[list[tuple[int, float]]], stops: tuple[int, ...]) -> None:
        """Extend the beams by one token.

        `choices` has the likeliest next tokens of each beam, with their log-probabilities.
        """
        ranked = sorted(
            (-self.beams[parent].total - logprob, parent, token, logprob)
            for parent, own in enumerate(choices)
            for token, logprob in own
        )
        # Once the likeliest choice is to end, only a loop's certain tokens could lift a mean.
        self.is_over = ranked[0][2] in stops
        parents, self.beams = self.beams, []
        for _, parent, token, logprob in ranked:
            beam = parents[parent].extended(Branch(parent, token), logprob)
            if token not in stops:
                self.beams.append(beam)
            elif self.finished is None or beam.score > self.finished.score:
                self.finished = beam
            if len(self.beams) == self.sampling.beams:
                break

    def result(self) -> tuple[Beam, FinishReason] | None:
        best = self.beams[0]
        if not math.isfinite(best.total):
            return best, "error"
        cut: FinishReason | None = None
        if len(best.tokens) >= self.sampling.max_tokens:
            cut = "length"
        elif self.sampling.stop_loops and loop_period(best.tokens):
            cut = "repetition"
        hope = best.score if cut else best.total / (len(best.tokens) + RECOVERY_TOKENS)
        if self.finished and (self.is_over or self.finished.score >= hope):
            return self.finished, "stop"
        return (best, cut) if cut else None


class WithBeamSearch(Engine):
    """An engine that also runs beam searches.

    Searches share no state with the engine, so their failures do not end the worker.
    """

    def __init__(self, engine: Engine, decoder: BeamDecoder, most_searches: int) -> None:
        super().__init__(engine.spec, engine.placement, engine.slots)
        self._engine, self._decoder, self._most_searches = engine, decoder, most_searches
        self._failed: list[str] = []
        self._in_engine: set[str] = set()
        self._searches: dict[str, Search] = {}
        self._suppressed = torch.tensor(
            self.spec.suppressed_tokens, dtype=torch.long, device=self.placement.device
        )

    def has_room_for(self, sampling: Sampling) -> bool:
        return sampling.beams == 1 or len(self._searches) < self._most_searches

    def release_memory(self) -> None:
        self._engine.release_memory()

    def _add(self, key: str, prompt: Prompt, sampling: Sampling) -> None:
        if sampling.beams == 1:
            self._engine._add(key, prompt, sampling)
            self._in_engine.add(key)
            return
        try:
            root = Beam(Branch(0, prompt.tokens[-1]))
            self._searches[key] = Search(self._decoder.start(prompt), sampling, [root])
        except RuntimeError as error:
            self._fail([key], error)

    def _abort(self, key: str) -> None:
        self._searches.pop(key, None)
        if key in self._failed:
            self._failed.remove(key)
        if key in self._in_engine:
            self._in_engine.remove(key)
            self._engine.abort(key)

    def step(self, resting: Set[str] = frozenset()) -> dict[str, Generation]:
        ended = self._engine.step(resting) if self._in_engine - resting else {}
        self._in_engine -= ended.keys()
        searches = {key: each for key, each in self._searches.items() if key not in resting}
        try:
            ended |= self._step_searches(searches) if searches else {}
        except RuntimeError as error:
            self._fail(list(self._searches), error)
            self._searches.clear()
        failed, self._failed = self._failed, []
        return ended | dict.fromkeys(failed, Generation((), (), "error"))

    def _fail(self, keys: list[str], error: RuntimeError) -> None:
        log.error("A beam search failed. %s", out_of_gpu_memory(error) or error)
        self._failed += keys

    @torch.inference_mode()
    def _step_searches(self, by_key: dict[str, Search]) -> dict[str, Generation]:
        searches, stops = by_key.values(), self.spec.stop_tokens
        logits = self._decoder.step(
            [search.cache for search in searches],
            [[beam.branch for beam in search.beams] for search in searches],
        )
        logprobs = logits.float().index_fill_(1, self._suppressed, -torch.inf).log_softmax(1)
        best, tokens = logprobs.topk(max(s.sampling.beams for s in searches) + len(stops))
        choices = map(zip, tokens.tolist(), best.tolist())
        ended = {}
        for key, search in by_key.items():
            search.advance([list(next(choices)) for _ in search.beams], stops)
            if result := search.result():
                beam, reason = result
                ended[key] = self._generation(list(beam.tokens), list(beam.logprobs), reason)
                del self._searches[key]
        return ended


def most_searches(engine: Engine) -> int:
    """How many searches may run at once.

    Each keeps its keys and values outside the engine's cache, in memory that is still free.
    """
    spec, placement = engine.spec, engine.placement
    is_gpu = placement.device.type == "cuda"
    free = torch.cuda.mem_get_info()[0] if is_gpu else machine.usable_memory()
    values = (spec.max_rows + spec.context) * spec.cache_values_per_position
    fitting = free // 4 // (values * placement.dtype.itemsize)
    return max(1, min(MOST_SEARCHES[placement.device.type], fitting))
