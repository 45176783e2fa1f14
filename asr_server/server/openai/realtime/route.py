"""/v1/realtime"""

from fastapi import APIRouter, WebSocket

from asr_server.errors import InvalidOption
from asr_server.pool.admission import Admission
from asr_server.server.access import Access
from asr_server.server.metrics import Metrics
from asr_server.server.openai.realtime import events
from asr_server.server.openai.realtime.connection import Connection
from asr_server.settings import Settings
from asr_server.transcriber import Transcriber


def realtime_route(
    transcriber: Transcriber,
    access: Access,
    admission: Admission,
    metrics: Metrics,
    settings: Settings,
) -> APIRouter:
    router = APIRouter()

    @router.websocket("/v1/realtime")
    async def realtime(socket: WebSocket) -> None:
        """Serve one live session.

        An error raised before `accept` refuses the handshake, with its usual status and body.
        """
        await access.check_key(socket)
        with admission.admit("max_live_connections"):
            connection = Connection(socket, transcriber, access, admission, metrics, settings)
            await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
            if "realtime=v1" in socket.headers.get("openai-beta", ""):
                detail = events.error_detail(InvalidOption(events.BETA))
                await socket.send_text(events.frame("error", error=detail))
                await socket.close(events.POLICY_VIOLATION, "The beta dialect is not served.")
            else:
                await connection.run()

    return router
