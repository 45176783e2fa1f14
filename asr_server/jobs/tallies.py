"""What the metrics show of jobs."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from asr_server.jobs.job import Job

log = logging.getLogger(__name__)


@dataclass
class Tallies:
    # Of all the replicas together, as of a second ago.
    queued: int = 0
    running: int = 0
    oldest_queued_at: float | None = None
    # Of this one, since its start.
    ended: Counter[str] = field(default_factory=Counter)  # by status
    on_completed: Callable[[Job], None] = lambda job: None

    @property
    def oldest_queued_seconds(self) -> float:
        return max(0, time.time() - self.oldest_queued_at) if self.oldest_queued_at else 0

    def note_end(self, job: Job) -> None:
        self.ended[job.status] += 1
        fields = {"job_id": job.id, "status": job.status, "audio_seconds": job.processed_seconds}
        log.info("job", extra={"fields": fields})
        if job.status == "completed":
            self.on_completed(job)
