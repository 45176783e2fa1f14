"""/v1/realtime"""

from fastapi import APIRouter, WebSocket

from asr_server.errors import InvalidOption
from asr_server.server.live_socket import POLICY_VIOLATION, Serving
from asr_server.server.openai.realtime import events
from asr_server.server.openai.realtime.connection import Connection


def realtime_route(serving: Serving) -> APIRouter:
    router = APIRouter()

    @router.websocket("/v1/realtime")
    async def realtime(socket: WebSocket) -> None:
        """Serve one live session.

        An error raised before `accept` refuses the handshake, with its usual status and body.
        """
        await serving.access.check_key(socket)
        with serving.admission.admit("max_live_connections"):
            connection = Connection(socket, serving)
            await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
            if "realtime=v1" in socket.headers.get("openai-beta", ""):
                await connection.send_error(InvalidOption(events.BETA))
                await socket.close(POLICY_VIOLATION, "The beta dialect is not served.")
            else:
                await connection.run()

    return router
