"""API keys: which are valid now, and whose a request is."""

import hashlib
import hmac
import logging
from contextlib import suppress
from ipaddress import ip_address, ip_network

from starlette.requests import HTTPConnection

from asr_server import keys
from asr_server.errors import InvalidSettings, Unauthorized
from asr_server.settings import Settings

_KEY_PROTOCOL = "openai-insecure-api-key."  # how a browser, which cannot set headers, sends one
_HEX_KEY_PROTOCOL = "asr-server-hex-key."  # for a key with characters that a protocol cannot have

log = logging.getLogger(__name__)


class Access:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stamp = self._failed_stamp = self._file_stamp()
        self.needs_key = bool(settings.accepted_keys())
        self._names = self._read()

    async def check_key(self, connection: HTTPConnection) -> None:
        """Leaves the key's name, and the `owner` of its jobs, in the connection's state."""
        connection.state.owner = ""
        if not self.needs_key:
            return
        scheme, _, key = connection.headers.get("authorization", "").partition(" ")
        offered = [key.strip()] if scheme.lower() == "bearer" else []
        protocols = connection.scope.get("subprotocols", [])
        offered += [p.removeprefix(_KEY_PROTOCOL) for p in protocols if p.startswith(_KEY_PROTOCOL)]
        for protocol in (p for p in protocols if p.startswith(_HEX_KEY_PROTOCOL)):
            with suppress(ValueError):
                offered.append(bytes.fromhex(protocol.removeprefix(_HEX_KEY_PROTOCOL)).decode())
        if not offered:
            raise Unauthorized("This server needs an API key. Send `Authorization: Bearer KEY`.")
        self._follow_file()
        # Digests have one length, and all are compared, so the timing reveals nothing of a key.
        digest = _digest(offered[0])
        found = [name for known, name in self._names.items() if hmac.compare_digest(digest, known)]
        if not found:
            raise Unauthorized("The API key is not valid. Ask the server's operator for one.")
        connection.state.key_name = found[0]
        # Jobs follow a name, so that they outlast a change of its key.
        is_named = found[0] != keys.UNNAMED
        connection.state.owner = found[0] if is_named else f"{keys.UNNAMED}:{digest.hex()}"

    async def check_key_or_network(self, connection: HTTPConnection) -> None:
        """For clients that cannot send a key."""
        networks = self._settings.keyless_asr_networks
        with suppress(ValueError):
            address = ip_address(connection.client.host if connection.client else "")
            address = getattr(address, "ipv4_mapped", None) or address
            if any(network == "*" or address in ip_network(network) for network in networks):
                return
        if self.needs_key and "authorization" not in connection.headers:
            raise Unauthorized(
                "This server needs an API key. If your program cannot send one, add its network "
                "to the server's keyless_asr_networks."
            )
        await self.check_key(connection)

    def _follow_file(self) -> None:
        if (stamp := self._file_stamp()) == self._stamp:
            return
        try:
            self._names, self._stamp = self._read(), stamp
        except InvalidSettings as error:  # it may pass, so the next request tries again
            if stamp != self._failed_stamp:
                log.error("%s The keys stay as they were. To revoke all, empty the file.", error)
            self._failed_stamp = stamp
        else:
            log.info("api_keys_file was read again. Valid keys: %d.", len(self._names))

    def _read(self) -> dict[bytes, str]:
        """One bad line must not undo the removal of another."""
        filed, invalid = self._settings.filed_keys()
        if invalid:
            log.error("Lines %s of api_keys_file were skipped. %s", invalid[:10], keys.FORM)
        return {_digest(key): name for key, name in (self._settings.listed_keys() | filed).items()}

    def _file_stamp(self) -> tuple[int, ...] | None:
        if file := self._settings.api_keys_file:
            with suppress(OSError):
                found = file.expanduser().stat()
                return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return None


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
