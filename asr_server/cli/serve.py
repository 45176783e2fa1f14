"""asr-server serve"""

import asyncio
import logging
import socket
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from ipaddress import ip_address

import uvicorn

from asr_server.audio import vad
from asr_server.cli.common import advise_on_engine, configure, note, run_until_signal
from asr_server.errors import InvalidSettings
from asr_server.jobs.jobs import Jobs
from asr_server.pool.admission import Admission
from asr_server.pool.pool import Pool
from asr_server.server.app import create_app
from asr_server.server.connections import server_config, set_socket_options
from asr_server.server.wyoming.server import serving
from asr_server.settings import Settings

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # signals are ours: the models must outlast the requests in flight


def run(arguments: Namespace) -> int:
    settings = configure(arguments)
    keys = settings.accepted_keys()
    with ExitStack() as held:
        listener = held.enter_context(_listen(settings.host, settings.port, "--", settings))
        wyoming = None
        if (port := settings.wyoming_port) is not None:
            host = settings.wyoming_host or settings.host
            wyoming = held.enter_context(_listen(host, port, "--wyoming-", settings))
        if keys and wyoming:
            log.warning("Wyoming has no keys, so anyone who reaches wyoming_port can use it.")
        if not keys and not ip_address(listener.getsockname()[0]).is_loopback:
            log.warning(
                "Listening on %s with no API key: anyone who reaches it can use it. "
                "Set ASR_API_KEYS, or api_keys_file.",
                settings.host,
            )
        advise_on_engine(settings)
        return run_until_signal(_serve(Pool.fetched(settings), settings, listener, wyoming))


def _listen(host: str, port: int, flag_prefix: str, settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise InvalidSettings(
            f"Cannot listen on {host} port {port}: {error.strerror}. "
            f"Choose another {flag_prefix}host or {flag_prefix}port."
        ) from None
    set_socket_options(listener, settings)
    return listener


async def _serve(
    pool: Pool, settings: Settings, listener: socket.socket, wyoming: socket.socket | None
) -> int:
    say: Callable[[str], None] = log.info if settings.log_format == "json" else note
    admission, jobs = Admission(pool, settings), Jobs(pool, settings)
    server = _Server(server_config(create_app(pool, admission, jobs, settings), settings))
    answering = asyncio.create_task(server.serve([listener]))
    jobs.resume()
    edges = AsyncExitStack()
    try:
        await asyncio.gather(_start(pool, say), asyncio.to_thread(vad.session))
        if wyoming:
            await edges.enter_async_context(serving(wyoming, pool, admission, settings))
            say(f"Wyoming is on port {wyoming.getsockname()[1]}.")
        _announce(listener, bool(settings.api_keys or settings.api_keys_file), say)
        await pool.watch()
    except asyncio.CancelledError:  # the first signal drains, and a second ends that
        if admission.active.total():
            say(f"Stopping. Work in flight has up to {settings.shutdown_seconds:g} s.")
        with suppress(asyncio.CancelledError):
            await admission.drain()
    finally:
        await edges.aclose()
        await jobs.close()
        await pool.close()
        server.should_exit = True
        await answering
    return 0


async def _start(pool: Pool, say: Callable[[str], None]) -> None:
    for model in pool.first_models:
        checkpoint = model.checkpoint
        say(f"Loading {checkpoint.name} ...")
        await model.start(in_advance=True)
        say(f"  model    {checkpoint.name} ({checkpoint.revision[:12]})")
        for worker in model.workers:
            ready, card = worker.ready, worker.card
            device = f"GPU {card.index} ({card.name})" if card else ready.device
            say(f"  engine   {ready.engine}, up to {ready.slots} windows at once")
            say(f"  device   {device}, {ready.dtype}, {ready.threads} threads")
    if pool.auto:
        say("  default  auto, which chooses by language, and fetches each model when first needed")
    pool.load_on_demand()
    for model in pool.models:
        if model.is_resting:
            say(f"{model.checkpoint.name} will be loaded when it is asked for.")


def _announce(listener: socket.socket, keyed: bool, say: Callable[[str], None]) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    key = ' -H "Authorization: Bearer $KEY"' if keyed else ""
    say(f"Ready on {url}")
    say("  Open that in a browser, or try:")
    say(f"  curl {url}/v1/audio/transcriptions{key} -F file=@recording.mp3")
