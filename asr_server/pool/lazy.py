"""A model that nobody named, and that is fetched when it is first needed."""

import asyncio
import logging
import threading
from collections.abc import Callable

from asr_server.errors import AsrError, EngineUnavailable
from asr_server.models.checkpoints.find import is_at_hand
from asr_server.pool.model import ServedModel

MOST_WAITING = 16  # for the download. Each holds one of the 40 threads that all requests share.

log = logging.getLogger(__name__)


class LazyModel:
    def __init__(self, name: str, fetch: Callable[[str], ServedModel]) -> None:
        self.name, self._fetch = name, fetch
        self._places, self._fetching = threading.Semaphore(MOST_WAITING), threading.Lock()
        self.model: ServedModel | None = None

    @property
    def is_on_disk(self) -> bool:
        return bool(self.model) or is_at_hand(self.name)

    def get(self) -> ServedModel:
        """The model, fetched if it must be. Callers share one download.

        It blocks, except on an event loop, where the caller is told to try again.
        """
        if self.model:
            return self.model
        if _is_on_event_loop() and not self.is_on_disk:
            if not self._fetching.locked():
                threading.Thread(target=self._get_unasked, name="fetch", daemon=True).start()
            raise EngineUnavailable(f"{self.name} is being fetched. Try again shortly.")
        if not self._places.acquire(blocking=False):
            raise EngineUnavailable(f"{self.name} is being fetched. Try again shortly.")
        try:
            with self._fetching:
                if not self.model and not is_at_hand(self.name):
                    log.warning("Fetching %s, which is needed for the first time.", self.name)
                self.model = self.model or self._fetch(self.name)
                return self.model
        finally:
            self._places.release()

    def _get_unasked(self) -> None:
        try:
            self.get()
        except AsrError as error:
            log.error("%s", error)


def _is_on_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
