"""Who may call: API keys, and the pages that may open a WebSocket."""

import hashlib
import hmac
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from asr_server.errors import Forbidden, Unauthorized
from asr_server.settings import Settings

_KEY_PROTOCOL = "openai-insecure-api-key."  # how a browser, which cannot set headers, sends one


class Access:
    def __init__(self, settings: Settings) -> None:
        self._digests = [_digest(key) for key in settings.accepted_keys()]
        self._origins = settings.cors_origins

    async def check_key(self, connection: HTTPConnection) -> None:
        if not self._digests:
            return
        scheme, _, key = connection.headers.get("authorization", "").partition(" ")
        offered = [key.strip()] if scheme.lower() == "bearer" else []
        protocols = connection.scope.get("subprotocols", [])
        offered += [p.removeprefix(_KEY_PROTOCOL) for p in protocols if p.startswith(_KEY_PROTOCOL)]
        if not offered:
            raise Unauthorized("This server needs an API key. Send `Authorization: Bearer KEY`.")
        # Digests have one length, and all are compared, so the timing reveals nothing of a key.
        digest = _digest(offered[0])
        if not sum(hmac.compare_digest(digest, known) for known in self._digests):
            raise Unauthorized("The API key is not valid. Ask the server's operator for one.")

    def check_origin(self, connection: HTTPConnection) -> None:
        """Browsers apply no CORS to a WebSocket, so any page could otherwise use this one."""
        origin = connection.headers.get("origin", "").lower()
        if not origin or origin in self._origins or "*" in self._origins:
            return
        try:
            own = urlsplit(origin).netloc == connection.headers.get("host", "").lower()
        except ValueError:
            own = False
        if not own:
            raise Forbidden("Pages from this origin may not connect. Add it to cors_origins.")


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
