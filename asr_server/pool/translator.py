"""The model that translates for the default. It is fetched when a translation first needs it."""

import logging
import threading
from collections.abc import Callable

from asr_server.errors import EngineUnavailable
from asr_server.models.checkpoints.find import find_checkpoint, is_at_hand
from asr_server.pool.model import ServedModel
from asr_server.settings import Settings

MOST_WAITING = 16  # for the download. Each holds one of the 40 threads that all requests share.

log = logging.getLogger(__name__)


class LazyTranslator:
    def __init__(self, name: str, settings: Settings, adopt: Callable[[ServedModel], None]) -> None:
        """`adopt` is given the model before any caller is."""
        self.name, self._adopt = name, adopt
        # A batch that suits turbo's small decoder would not fit with this one's.
        self._settings = settings.model_copy(update={"batch_size": None})
        self._places, self._fetching = threading.Semaphore(MOST_WAITING), threading.Lock()
        self.model: ServedModel | None = None

    def get(self) -> ServedModel:
        """The translator, fetched if it must be.

        It blocks. Callers share one download, and a failure is tried again.
        """
        if self.model:
            return self.model
        if not self._places.acquire(blocking=False):
            raise EngineUnavailable(f"{self.name} is being fetched. Try again shortly.")
        try:
            with self._fetching:
                self.model = self.model or self._fetch()
                return self.model
        finally:
            self._places.release()

    def _fetch(self) -> ServedModel:
        default = self._settings.default_model
        if not is_at_hand(self.name):
            log.info("Fetching %s, since %s cannot translate.", self.name, default)
        model = ServedModel(find_checkpoint(self.name), self._settings, default)  # on its cards
        self._adopt(model)
        return model
