"""The same app as replicas on Ray Serve. configs/ray.yaml names `build`."""

import asyncio
from pathlib import Path
from typing import Any

import ray
from fastapi import FastAPI
from ray import serve

from asr_server.errors import InvalidSettings
from asr_server.jobs.jobs import Jobs
from asr_server.pool.admission import Admission
from asr_server.pool.pool import Pool
from asr_server.server.app import create_app
from asr_server.settings import load_settings
from asr_server.system import logs

NO_DATABASE = "On Ray, jobs need a database_url, and a data_dir that all the replicas share."


class Replica:
    async def __init__(self, given: dict[str, Any]) -> None:  # type: ignore[misc]  # Ray awaits it
        flags = {name: value for name, value in given.items() if name != "config"}
        settings = load_settings(flags, Path(given["config"]) if given.get("config") else None)
        if settings.wyoming_port is not None:
            raise InvalidSettings("wyoming_port cannot be served on Ray. Use `asr-server serve`.")
        cores = int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1))
        self._settings = settings.model_copy(update={"threads": settings.threads or max(1, cores)})
        logs.configure(settings.log_format, settings.verbose)
        self._pool = await asyncio.to_thread(Pool.fetched, self._settings)
        for model in self._pool.first_models:
            await model.start(in_advance=True)
        self._pool.load_on_demand()
        self._jobs = Jobs(
            self._pool, self._settings, None if settings.database_url else NO_DATABASE
        )
        self._jobs.resume()
        self._watching = asyncio.create_task(self._pool.watch())

    def __serve_build_asgi_app__(self) -> FastAPI:
        admission = Admission(self._pool, self._settings)
        return create_app(self._pool, admission, self._jobs, self._settings)

    async def check_health(self) -> None:
        """A replica replaces its own worker. Ray replaces the replica if that fails."""
        if self._watching.done():
            self._watching.result()

    async def __del__(self) -> None:
        if hasattr(self, "_watching"):
            self._watching.cancel()
            await self._jobs.close()
            await self._pool.close()


def build(arguments: dict[str, Any]) -> Any:
    """Build the Ray Serve application.

    `arguments` are settings, and `config` for a settings file on each node.
    """
    return serve.deployment(name="asr")(serve.ingress()(Replica)).bind(dict(arguments))
