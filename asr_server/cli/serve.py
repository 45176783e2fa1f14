"""asr-server serve"""

import asyncio
import socket
from argparse import Namespace

import uvicorn

from asr_server.api.app import create_app
from asr_server.cli.common import advise_on_engine, configure, note, run_until_signal
from asr_server.errors import InvalidSettings
from asr_server.pipeline.catalog import Catalog
from asr_server.settings import Settings


def run(arguments: Namespace) -> int:
    settings = configure(arguments)
    with _listen(settings) as listener:
        advise_on_engine(settings)
        return run_until_signal(_serve(Catalog(settings), listener))


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=1024)
    except OSError as error:
        raise InvalidSettings(
            f"Cannot listen on {settings.host} port {settings.port}: {error.strerror}. "
            "Choose another --host or --port."
        ) from None


async def _serve(catalog: Catalog, listener: socket.socket) -> int:
    server = uvicorn.Server(uvicorn.Config(create_app(catalog), log_level="warning"))
    serving = asyncio.create_task(server._serve([listener]))
    try:
        for transcriber in catalog.transcribers:
            note(f"Loading {transcriber.checkpoint.name} ...")
            await transcriber.worker.start()
            ready = transcriber.worker.ready
            note(
                f"  model    {transcriber.checkpoint.name} ({transcriber.checkpoint.revision[:12]})"
            )
            note(f"  engine   {ready.engine}, up to {ready.slots} windows at once")
            note(f"  device   {ready.device}, {ready.dtype}, {ready.threads} threads")
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        note(f"Ready on {url}")
        note(f"  curl {url}/v1/audio/transcriptions -F file=@recording.mp3")
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        for transcriber in catalog.transcribers:
            await transcriber.worker.close()
        await serving
    return 0
