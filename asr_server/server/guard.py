"""Refuse a request by its headers alone: too large, from a foreign page, or to a foreign name.

A browser lets any page post a form or open a WebSocket to a server on loopback. A page can also
point its own name at the server (DNS rebinding), and then read the answers.
"""

import socket
from fnmatch import fnmatchcase
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from asr_server.errors import AsrError, Forbidden, ForeignHost, HeadersTooLarge
from asr_server.server.errors import describe, error_response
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
                self._check_hosts(Headers(scope=scope))
                self._check_origin(Headers(scope=scope))
        except AsrError as error:
            scope["state"]["logged"] = {"error": describe(error)[1]["error"]["code"]}
            app = error_response(error, scope)
        await app(scope, receive, send)

    def _check_size(self, scope: Scope) -> None:
        size = len(scope["path"]) + len(scope["query_string"])
        size += sum(len(name) + len(value) + 4 for name, value in scope["headers"])
        if size > 1024 * self._settings.max_header_kb:
            raise HeadersTooLarge(self._settings.max_header_kb)

    def _check_hosts(self, headers: Headers) -> None:
        """Refuse a public name that is not listed.

        A rebound page has no key, so a server with keys minds names only if it lists some.
        """
        if self._needs_key and not self._settings.allowed_hosts:
            return
        # A proxy that replaces Host passes on the name that the browser used.
        for host in [headers.get("host", ""), *headers.get("x-forwarded-host", "").split(",")]:
            name = _name_in(host.strip())
            is_public = "." in name and not _is_address(name)  # compose's names have no dot
            if is_public and not any(fnmatchcase(name, known) for known in self._names):
                raise ForeignHost(
                    f"This server does not answer to the name {name[:100]!r}. Add it to "
                    "allowed_hosts."
                )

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


def _name_in(host: str) -> str:
    try:
        return (urlsplit(f"//{host}").hostname or "").rstrip(".")
    except ValueError:
        return host


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
