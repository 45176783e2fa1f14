"""Start on an engine that is ready at once, and hand over to vLLM when the work has earned it."""

import gc
import logging
import threading
import time
from collections.abc import Callable, Set
from contextlib import suppress
from importlib import import_module

from asr_server.models.tokens.engine.base import Engine
from asr_server.models.tokens.prompts import Generation, Prompt
from asr_server.sampling import Sampling

# Seconds of decoding. Starting vLLM takes about as long, so that never more than doubles the wait.
HANDOVER_SECONDS = 15
LONGEST_LOAD_SECONDS = 900

log = logging.getLogger(__name__)


class Handover(Engine):
    """New prompts go to the latest engine. Those that have begun end where they are."""

    def __init__(self, first: Engine, load_vllm: Callable[[], Engine]) -> None:
        super().__init__(first.spec, first.placement, first.slots)
        self._latest, self._load_vllm = first, load_vllm
        self._engines: dict[str, Engine] = {}  # by the prompt's key
        self._seconds, self._is_settled = 0.0, False
        # In a thread, since the worker must go on answering and sending its pulse.
        self._importing = threading.Thread(target=_import_vllm, daemon=True)

    def release_memory(self) -> None:
        self._latest.release_memory()

    def _add(self, key: str, prompt: Prompt, sampling: Sampling) -> None:
        if self._seconds >= HANDOVER_SECONDS and not self._is_settled:
            self._hand_over()
        self._latest._add(key, prompt, sampling)
        self._engines[key] = self._latest

    def _abort(self, key: str) -> None:
        if engine := self._engines.pop(key, None):
            engine.abort(key)

    def step(self, resting: Set[str] = frozenset()) -> dict[str, Generation]:
        started, ended = time.monotonic(), dict[str, Generation]()
        for engine in set(self._engines.values()):
            ended |= engine.step(resting)
        for key in ended:
            del self._engines[key]
        self._seconds += time.monotonic() - started
        return ended

    def _hand_over(self) -> None:
        if not self._importing.ident:
            self._importing.start()
        if self._importing.is_alive():
            return
        self._is_settled, loaded = True, threading.Event()
        threading.Thread(target=_show_life, args=(loaded,), daemon=True).start()
        try:
            self._latest = self._load_vllm()
            log.debug("vLLM has taken over the decoding.")
        except Exception as error:  # the first engine still works
            log.warning("vLLM did not start, so decoding goes on without it. %s", error)
        loaded.set()
        gc.freeze()  # or each full collection walks all that vLLM has imported


def _show_life(loaded: threading.Event) -> None:
    """Loading stops the worker's pulse. A log line also tells the front that it is not hung."""
    for _ in range(LONGEST_LOAD_SECONDS):
        if loaded.wait(1):
            return
        log.debug("vLLM is loading.")


def _import_vllm() -> None:
    with suppress(Exception):  # loading meets the same error, and reports it
        import_module("asr_server.models.tokens.engine.vllm_engine")
