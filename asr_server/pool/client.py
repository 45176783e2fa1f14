"""Hand work items to a model's worker, and replace the worker if it dies or hangs."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from asr_server.errors import AsrError, EngineUnavailable, HarmfulAudio, ModelLoadError
from asr_server.messages import Cancel, Done, Load, Outcome, Pulse, Ready, Voted, WorkItem
from asr_server.pool.process import WorkerProcess
from asr_server.system import build, memory

BACK_OFF_SECONDS = (0.5, 4, 16)  # before each try at a new worker
STABLE_SECONDS = 300  # a worker that lasted this long starts the back-off afresh

log = logging.getLogger(__name__)


@dataclass
class _Pending:
    item: WorkItem
    owner: object
    result: asyncio.Future[tuple[Outcome, ...]]
    on_vote: Callable[[str | None], None]
    sent: bool = False
    lost: bool = False  # a worker died while it held this


class WorkerClient:
    ready: Ready

    def __init__(self, load: Load) -> None:
        self._load = load
        self.card = load.card
        self._process = WorkerProcess(load)
        self._pending: dict[int, _Pending] = {}
        self._supervising: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()  # healthy, or stopped for good
        self._stopped = self._is_in_advance = False
        self._failures: asyncio.Queue[Exception] = asyncio.Queue()
        self._holds_cancelled = False  # the process may still be working on an item that we dropped
        self.healthy = False
        self.counts: Counter[str] = Counter()  # since the start: of all outcomes, and restarts
        self.stage_seconds: Counter[str] = Counter()

    async def start(self, in_advance: bool = False) -> None:
        """Start the worker. Always follow with `close`, also after a failure.

        A worker that starts `in_advance` has nobody waiting, so it starts vLLM at once.
        """
        self._stopped, self._is_in_advance = False, in_advance
        await self._start_process()
        self._supervising = asyncio.create_task(self._supervise())

    async def close(self) -> None:
        if self._supervising:
            self._supervising.cancel()
            await asyncio.gather(self._supervising, return_exceptions=True)
        self._stop("The server is shutting down. Send the request again.")
        await self._process.kill()

    async def watch(self) -> None:
        """Wait until no new worker will start, and then raise ModelLoadError."""
        raise await self._failures.get()

    async def wait_until_healthy(self) -> None:
        while not self._settled.is_set():
            await self._settled.wait()
        self.require_healthy()

    def require_healthy(self) -> None:
        if not self.healthy:
            raise EngineUnavailable("The model is not running just now. Try again shortly.")

    def waiting(self) -> int:
        """How many items are queued or running."""
        return len(self._pending)

    def waiting_seconds(self) -> float:
        """The seconds of audio that are queued or running."""
        return sum(pending.item.seconds for pending in self._pending.values())

    async def run(
        self,
        item: WorkItem,
        owner: object,
        on_vote: Callable[[str | None], None] = lambda code: None,
    ) -> tuple[Outcome, ...]:
        """Have the worker do an item. Cancelling the call cancels the item.

        `owner` is the same for all of one recording's items.
        """
        if self._stopped or item.options.priority.is_live:
            self.require_healthy()
        pending = _Pending(item, owner, asyncio.get_running_loop().create_future(), on_vote)
        self._pending[item.id] = pending
        self._dispatch()
        try:
            return await pending.result
        finally:
            if self._pending.pop(item.id, None) and pending.sent:
                self._process.send(Cancel(item.id))
                self._holds_cancelled = True
            if pending.lost:
                self._dispatch()

    def _dispatch(self) -> None:
        """Send what waits. Lost items go one recording at a time, so a crash shows its cause."""
        if not self.healthy:
            return
        lost = [pending for pending in self._pending.values() if pending.lost]
        suspect = max(lost, key=lambda pending: pending.sent).owner if lost else None
        for pending in self._pending.values():
            if not pending.sent and (not lost or (pending.lost and pending.owner is suspect)):
                pending.sent = True
                self._process.send(pending.item)

    async def _supervise(self) -> None:
        try:
            await self._keep_running()
        except Exception as error:
            self._failures.put_nowait(error)

    async def _keep_running(self) -> None:
        clock, deaths = asyncio.get_running_loop().time, 0
        while True:
            started = clock()
            cause = await self._listen()
            self._lose_items(cause)
            ending = await self._process.kill()
            log.error("The process of %s ended: %s.", self._load.checkpoint.name, cause or ending)
            deaths = deaths + 1 if clock() < started + STABLE_SECONDS else 1
            await self._replace(BACK_OFF_SECONDS[min(deaths, len(BACK_OFF_SECONDS)) - 1])
            self.counts["restarts"] += 1
            log.info("%s is running again.", self._load.checkpoint.name)

    async def _listen(self) -> str | None:
        """Handle messages until the worker ends or stalls, and return the cause if it is known."""
        patience = self._load.settings.stall_seconds
        while True:
            try:
                async with asyncio.timeout(patience):
                    message = await self._process.receive()
            except TimeoutError:
                return f"it made no progress for {patience:g} s (stall_seconds)"
            match message:
                case None:
                    return None
                case AsrError():
                    return str(message).rstrip(".")
                case Pulse(stage_seconds, has_gone_idle):
                    self.stage_seconds.update(stage_seconds)
                    if has_gone_idle:
                        memory.trim_heap()  # of the audio that this process has read
                case Voted(id, language) if id in self._pending:
                    self._pending[id].on_vote(language)
                case Done(id, result):
                    for outcome in () if isinstance(result, AsrError) else result:
                        self.counts.update(outcome.counts)
                    self._resolve(id, result)

    async def _replace(self, first_pause: float) -> None:
        for pause in (first_pause, *BACK_OFF_SECONDS[1:]):
            await asyncio.sleep(pause)
            try:
                return await self._start_process()
            except ModelLoadError as error:
                await self._process.kill()
                log.error("A new process did not start: %s", failure := error)
        self._stop("The model cannot be started. The server's log has the cause.")
        raise ModelLoadError(f"{self._load.checkpoint.name} will not start again. {failure}")

    async def _start_process(self) -> None:
        settings = self._load.settings
        if self._is_in_advance and settings.engine == "auto" and build.installed_vllm():
            settings = settings.model_copy(update={"engine": "vllm"})
        self._process = WorkerProcess(replace(self._load, settings=settings))
        self.ready = await self._process.start()
        self.healthy, self._holds_cancelled = True, False
        self._settled.set()
        self._dispatch()

    def _lose_items(self, cause: str | None) -> None:
        self.healthy = False
        self._settled.clear()
        for id, pending in list(self._pending.items()):
            if pending.item.options.priority.is_live:  # too late to be of use, after a restart
                self._resolve(id, EngineUnavailable("The model's process ended. Say that again."))
            elif pending.sent and pending.lost and not self._holds_cancelled:
                message = (
                    "The model's process ended twice on this recording, so it was given up. "
                    + (f"The cause: {cause}." if cause else "The server's log has the cause.")
                )
                self._resolve(id, HarmfulAudio(message))
            elif pending.sent:
                pending.sent, pending.lost = False, True

    def _stop(self, message: str) -> None:
        self.healthy, self._stopped = False, True
        self._settled.set()
        for id in list(self._pending):
            self._resolve(id, EngineUnavailable(message))

    def _resolve(self, id: int, result: tuple[Outcome, ...] | AsrError) -> None:
        pending = self._pending.pop(id, None)
        if pending is None or pending.result.done():
            return
        if isinstance(result, AsrError):
            pending.result.set_exception(result)
        else:
            pending.result.set_result(result)
