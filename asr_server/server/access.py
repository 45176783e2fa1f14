"""Find the API key in a request, and refuse a request that lacks a valid one."""

from contextlib import suppress
from ipaddress import ip_address, ip_network

from starlette.requests import HTTPConnection

from asr_server.errors import Unauthorized
from asr_server.keyring import Caller, Keyring
from asr_server.settings import Settings

_KEY_PROTOCOL = "openai-insecure-api-key."  # how a browser, which cannot set headers, sends one
_HEX_KEY_PROTOCOL = "asr-server-hex-key."  # for a key with characters that a protocol cannot have


class Access:
    def __init__(self, keyring: Keyring, settings: Settings) -> None:
        self._keyring, self._settings = keyring, settings
        self.needs_key = keyring.needs_key

    def caller(self, connection: HTTPConnection) -> Caller | None:
        """Whose key the request has. None where a key is needed, and no valid one was sent."""
        if not self.needs_key:
            return Caller()
        key = _key_in(connection)
        return self._keyring.holder_of(key) if key else None

    async def check_key(self, connection: HTTPConnection) -> None:
        """Refuse a request with no valid key. Put its `caller` and `key_name` in its state."""
        if caller := self.caller(connection):
            connection.state.caller, connection.state.key_name = caller, caller.name
        elif _key_in(connection) is None:
            raise Unauthorized("This server needs an API key. Send `Authorization: Bearer KEY`.")
        else:
            raise Unauthorized("The API key is not valid. Ask the server's operator for one.")

    async def check_key_or_network(self, connection: HTTPConnection) -> None:
        """As `check_key`, but the listed networks pass, for clients that cannot send a key."""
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


def _key_in(connection: HTTPConnection) -> str | None:
    scheme, _, key = connection.headers.get("authorization", "").partition(" ")
    offered = [key.strip()] if scheme.lower() in ("bearer", "token") else []
    protocols = connection.scope.get("subprotocols", [])
    offered += protocols[1:2] if protocols[:1] in (["token"], ["bearer"]) else []  # Deepgram's way
    offered += [p.removeprefix(_KEY_PROTOCOL) for p in protocols if p.startswith(_KEY_PROTOCOL)]
    for protocol in (p for p in protocols if p.startswith(_HEX_KEY_PROTOCOL)):
        with suppress(ValueError):
            offered.append(bytes.fromhex(protocol.removeprefix(_HEX_KEY_PROTOCOL)).decode())
    return next(iter(offered), None)
