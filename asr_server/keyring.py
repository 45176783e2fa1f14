"""The API keys that are valid now. `api_keys_file` is read again whenever it changes."""

import hashlib
import hmac
import logging
from contextlib import suppress
from dataclasses import dataclass

from asr_server.errors import InvalidSettings
from asr_server.settings import Settings
from asr_server.text import keys

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Caller:
    """Whoever holds one key. On a server with no keys, everyone is the caller with none."""

    name: str = ""
    key_digest: str | None = None

    @property
    def owner(self) -> str:
        """The name on the caller's jobs. Keys that share a name share jobs."""
        return self.unnamed_owner if self.name == keys.UNNAMED else self.name

    @property
    def unnamed_owner(self) -> str:
        return f"{keys.UNNAMED}:{self.key_digest}"


class Keyring:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stamp = self._failed_stamp = self._file_stamp()
        self.needs_key = bool(settings.accepted_keys())
        self._callers = self._read() if self.needs_key else frozenset([Caller()])

    def callers(self) -> frozenset[Caller]:
        self._follow_file()
        return self._callers

    def holder_of(self, key: str) -> Caller | None:
        # Digests have one length, and all are compared, so the timing reveals nothing of a key.
        digest = _digest(key)
        found = [c for c in self.callers() if hmac.compare_digest(digest, c.key_digest or "")]
        return found[0] if found else None

    def _follow_file(self) -> None:
        if (stamp := self._file_stamp()) == self._stamp:
            return
        try:
            self._callers, self._stamp = self._read(), stamp
        except InvalidSettings as error:  # it may pass, so the next request tries again
            if stamp != self._failed_stamp:
                log.error("%s The keys stay as they were. To revoke all, empty the file.", error)
            self._failed_stamp = stamp
        else:
            log.info("api_keys_file was read again. Valid keys: %d.", len(self._callers))

    def _read(self) -> frozenset[Caller]:
        """The valid keys' callers. A bad line is skipped, so that it delays no key's removal."""
        filed, invalid = self._settings.filed_keys()
        if invalid:
            log.error("Lines %s of api_keys_file were skipped. %s", invalid[:10], keys.FORM)
        names = self._settings.listed_keys() | filed
        return frozenset(Caller(name, _digest(key)) for key, name in names.items())

    def _file_stamp(self) -> tuple[int, ...] | None:
        if file := self._settings.api_keys_file:
            with suppress(OSError):
                found = file.expanduser().stat()
                return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return None


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
