"""From the front: hand jobs to a model's worker, and get their results."""

import asyncio
import itertools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from asr_server.errors import AsrError, EngineUnavailable
from asr_server.transcript import Options
from asr_server.window import Window
from asr_server.worker.messages import Cancel, Done, Job, Load, Outcome, Ready, Voted
from asr_server.worker.process import WorkerProcess

log = logging.getLogger(__name__)


@dataclass
class _Pending:
    result: asyncio.Future[Outcome]
    on_vote: Callable[[str | None], None]


class WorkerClient:
    def __init__(self, load: Load) -> None:
        self._process = WorkerProcess(load)
        self._pending: dict[int, _Pending] = {}
        self._ids = itertools.count()
        self._listening: asyncio.Task[None] | None = None
        self.healthy = False

    @property
    def ready(self) -> Ready:
        return self._process.ready

    async def start(self) -> None:
        await self._process.start()
        self._listening = asyncio.create_task(self._listen())
        self.healthy = True

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
        self._fail_pending()
        await self._process.kill()

    def require_healthy(self) -> None:
        if not self.healthy:
            raise EngineUnavailable("The model is not running just now. Try again shortly.")

    async def run(
        self,
        windows: Sequence[Window],
        options: Options,
        voted: str | None,
        due: float,
        on_vote: Callable[[str | None], None] = lambda language: None,
    ) -> Outcome:
        """Cancelling this frees the worker of the job too."""
        self.require_healthy()
        job = Job(next(self._ids), tuple(windows), options, voted, due)
        pending = _Pending(asyncio.get_running_loop().create_future(), on_vote)
        self._pending[job.id] = pending
        self._process.send(job)
        try:
            return await pending.result
        finally:
            if self._pending.pop(job.id, None):
                self._process.send(Cancel(job.id))

    async def _listen(self) -> None:
        while message := await self._process.receive():
            match message:
                case Voted(id, language) if id in self._pending:
                    self._pending[id].on_vote(language)
                case Done(id, result) if id in self._pending:
                    _resolve(self._pending.pop(id).result, result)
        self._fail_pending()
        log.error("The model's process ended: %s.", await self._process.kill())

    def _fail_pending(self) -> None:
        self.healthy = False
        while self._pending:
            _, pending = self._pending.popitem()
            _resolve(pending.result, EngineUnavailable("The model's process ended. Try again."))


def _resolve(future: asyncio.Future[Outcome], result: Outcome | AsrError) -> None:
    if future.done():
        return
    if isinstance(result, AsrError):
        future.set_exception(result)
    else:
        future.set_result(result)
