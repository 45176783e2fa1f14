"""Share one process among many windows. The scheduler knows ranks and time, and no model."""

from asr_server.worker.scheduler.loop import Scheduler
from asr_server.worker.scheduler.order import Rank, most_urgent
from asr_server.worker.scheduler.queues import Queue, Ticket, settle

__all__ = ["Queue", "Rank", "Scheduler", "Ticket", "most_urgent", "settle"]
