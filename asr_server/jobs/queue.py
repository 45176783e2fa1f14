"""The durable queue. This is the only module that knows DBOS.

A task is enqueued in the transaction that makes it necessary. It may be run more than once.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from contextvars import Context
from typing import Any, Literal

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, EnqueueOptions

# Long recordings have a lane of their own, so that they neither hold up the short ones nor all go
# to one replica.
Lane = Literal["short", "long", "webhooks"]
Handler = Callable[[Lane, str, int], Coroutine[Any, Any, None]]  # a job's id, and the tries so far

_APPLICATION = "asr-server"
_VERSION = "1"  # DBOS would otherwise leave a task to the release that enqueued it


class _Interrupted(BaseException):
    """DBOS records no outcome for this, so the task stays pending, and is recovered."""


class Queue:
    """A process can have one at a time. All its methods block."""

    def __init__(
        self, engine: sa.Engine, replica: str, loop: asyncio.AbstractEventLoop, handle: Handler
    ) -> None:
        self._engine, self._replica, self._loop, self._handle = engine, replica, loop, handle
        self._running: set[Future[None]] = set()
        self._lock, self._is_closed = threading.Lock(), False
        self._dbos: DBOS | None = None
        self._client = DBOSClient(
            system_database_engine=engine,
            application_name=_APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def launch(self) -> None:
        logging.getLogger("dbos").addHandler(logging.NullHandler())  # or it adds a log of its own
        self._dbos = DBOS(
            config={
                "name": _APPLICATION,
                "application_version": _VERSION,
                "executor_id": self._replica,
                "system_database_url": self._engine.url.render_as_string(),
                "system_database_engine": self._engine,
                "use_listen_notify": False,
                "log_level": "ERROR",  # it warns at each poll while the database is away
            }
        )

        @DBOS.workflow(name="task", max_recovery_attempts=None)  # the runner counts for itself
        def task(lane: Lane, job_id: str, tries: int) -> None:
            self._run(lane, job_id, tries)

        DBOS.launch()

    def serve(self, lane: Lane, concurrency: int) -> None:
        DBOS.register_queue(lane, worker_concurrency=concurrency, on_conflict="always_update")

    def add(
        self, connection: sa.Connection, lane: Lane, job_id: str, tries: int = 0, delay: float = 0
    ) -> None:
        options: EnqueueOptions = {
            "workflow_name": "task",
            "queue_name": lane,
            "app_version": _VERSION,
        }
        if delay:
            options["delay_seconds"] = delay
        if lane == "webhooks":  # a try that is run twice must not start two series
            options["workflow_id"] = f"{job_id}-{tries}"
        self._client.enqueue_in_transaction(connection, options, lane, job_id, tries)

    def wake(self, lane: Lane) -> None:
        """Spares the wait for the next poll."""
        with self._lock:
            if not self._is_closed:
                DBOS.wake_queue(lane)

    def recover(self, replica: str) -> None:
        DBOS.recover_workflows([replica])

    def forget_finished(self) -> None:
        found = DBOS.list_workflows(
            status=["SUCCESS", "ERROR"], limit=500, load_input=False, load_output=False
        )
        if found:
            DBOS.delete_workflows([workflow.workflow_id for workflow in found])

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for future in list(self._running):
                future.cancel()
        # DBOS waits for ever for a database that is away, in threads that Python joins at exit.
        if database := getattr(self._dbos, "_sys_db_field", None):
            database._retry_connection_errors = False
        DBOS.destroy(destroy_registry=True)

    def _run(self, lane: Lane, job_id: str, tries: int) -> None:
        with self._lock:
            if self._is_closed:
                raise _Interrupted
            # In a fresh context, or DBOS would take the handler's calls for the workflow's own.
            work = self._handle(lane, job_id, tries)
            future = Context().run(asyncio.run_coroutine_threadsafe, work, self._loop)
            self._running.add(future)
        try:
            future.result()
        except CancelledError:
            raise _Interrupted from None
        finally:
            self._running.discard(future)
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._loop.call_later, 0.05, self.wake, lane)
