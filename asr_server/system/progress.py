"""Progress in the log, for a slow first download or conversion."""

import logging
import time

EVERY_SECONDS = 3
LEAST_STEP = 0.05  # so that a slow connection does not fill the log

log = logging.getLogger(__name__)


class LoggedProgress:
    """Quick work logs nothing."""

    def __init__(self, doing: str) -> None:
        self._doing, self._share, self._logged_at = doing, 0.0, time.monotonic()

    def reached(self, share: float) -> None:
        now = time.monotonic()
        if now >= self._logged_at + EVERY_SECONDS and share >= self._share + LEAST_STEP:
            self._share, self._logged_at = share, now
            log.info("%s: %d%%", self._doing, 100 * min(share, 1))
