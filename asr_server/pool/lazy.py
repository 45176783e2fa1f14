"""A model that nobody named, and that is fetched when it is first needed."""

import logging
import threading
from collections.abc import Callable

from asr_server.errors import EngineUnavailable
from asr_server.models.checkpoints.find import is_at_hand
from asr_server.pool.model import ServedModel

MOST_WAITING = 16  # for the download. Each holds one of the 40 threads that all requests share.

log = logging.getLogger(__name__)


class LazyModel:
    def __init__(self, name: str, fetch: Callable[[str], ServedModel]) -> None:
        self.name, self._fetch = name, fetch
        self._places, self._fetching = threading.Semaphore(MOST_WAITING), threading.Lock()
        self.model: ServedModel | None = None

    def get(self) -> ServedModel:
        """The model, fetched if it must be.

        It blocks. Callers share one download, and a failure is tried again.
        """
        if self.model:
            return self.model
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
