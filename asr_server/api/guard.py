"""Refuse a request by its headers alone: too large, from a foreign page, or to a foreign name.

A browser lets any page post a form or open a WebSocket to a server on loopback. A page can also
point its own name at the server (DNS rebinding), and then read the answers.
"""

import socket
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from asr_server.api.errors import describe, error_response
from asr_server.errors import AsrError, Forbidden, ForeignHost, HeadersTooLarge
from asr_server.settings import Settings

# Nobody can register a name under these.
_PRIVATE_NAMES = ("*.localhost", "*.local", "*.internal", "*.lan", "*.home.arpa", "*.svc")


class Guarded:
    def __init__(self, app: ASGIApp, settings: Settings, needs_key: bool) -> None:
        self._app, self._settings, self._needs_key = app, settings, needs_key
        own = (socket.gethostname().lower(), settings.host.lower())
        self._names = (*settings.allowed_hosts, *own, *_PRIVATE_NAMES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            if scope["type"] != "lifespan":
                self._check_size(scope)
                self._check_host(scope)
                self._check_origin(Headers(scope=scope))
        except AsrError as error:
            scope["state"]["logged"] = {"error": describe(error)[1]["error"]["code"]}
            app = error_response(error)
        await app(scope, receive, send)

    def _check_size(self, scope: Scope) -> None:
        size = len(scope["path"]) + len(scope["query_string"])
        size += sum(len(name) + len(value) + 4 for name, value in scope["headers"])
        if size > 1024 * self._settings.max_header_kb:
            raise HeadersTooLarge(self._settings.max_header_kb)

    def _check_host(self, scope: Scope) -> None:
        name, port = _split(Headers(scope=scope).get("host", ""))
        is_public = "." in name and not _address(name)  # compose's service names have no dot
        if not is_public or any(fnmatchcase(name, known) for known in self._names):
            return
        if self._settings.allowed_hosts or self._may_be_rebound(scope, port):
            raise ForeignHost(
                f"This server does not answer to the name {name[:100]!r}. Add it to allowed_hosts."
            )

    def _may_be_rebound(self, scope: Scope, port: int) -> bool:
        own_host, own_port = scope.get("server") or ("", None)
        # Uvicorn gives port 0 to a client that a trusted proxy names. A page can send that header
        # too, but its browser then names the port that it connects to.
        is_proxied = (scope.get("client") or ("", None))[1] == 0 and port != own_port
        is_local = (own := _address(own_host)) is not None and own.is_loopback
        from_page = "origin" in Headers(scope=scope)
        return not self._needs_key and not is_proxied and (is_local or from_page)

    def _check_origin(self, headers: Headers) -> None:
        origin, allowed = headers.get("origin", "").lower(), self._settings.cors_origins
        if not origin or origin in allowed or "*" in allowed:
            return
        # A proxy may have replaced Host. A foreign page can set neither of the other two.
        own = [headers.get(name, "").lower() for name in ("host", "x-forwarded-host")]
        is_own = origin.partition("://")[2] in filter(None, own)
        if not is_own and headers.get("sec-fetch-site") != "same-origin":
            raise Forbidden(
                f"Pages from {origin[:100]!r} may not call this server. Add it to cors_origins."
            )


def _split(host: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{host}")
        return (parts.hostname or "").rstrip("."), parts.port or 80
    except ValueError:
        return host, 80


def _address(name: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(name)
    return None
