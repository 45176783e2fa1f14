"""Where webhooks may go, and which secrets sign them."""

from fnmatch import fnmatchcase

import httpx

from asr_server.errors import InvalidOption
from asr_server.keyring import Keyring
from asr_server.settings import Settings
from asr_server.text import keys


class Receivers:
    def __init__(self, settings: Settings, keyring: Keyring) -> None:
        self._hosts, self._keyring = settings.webhook_hosts, keyring
        self._names, _ = keys.parse_keys(
            each.get_secret_value() for each in settings.webhook_secret
        )

    def allowed_url(self, text: str) -> httpx.URL:
        """Parse a webhook's URL, and refuse a host that is not listed.

        It is checked by the parser that will send to it, so the two cannot disagree.
        """
        try:
            url = httpx.URL(text)
            host = url.host and url.raw_host.decode()  # reading `host` checks its Punycode
        except (httpx.InvalidURL, ValueError):
            url, host = httpx.URL(), ""
        port = url.port or {"http": 80, "https": 443}.get(url.scheme, 0)
        if url.scheme not in ("http", "https") or not host or not 0 < port < 2**16:
            raise InvalidOption("webhook_url must be an http or https URL.", "webhook_url")
        name = f"[{host}]" if ":" in host else host
        patterns = [known for known in self._hosts if "*" in known]
        for form in (name, f"{name}:{port}"):
            if form in self._hosts or any(fnmatchcase(form, known) for known in patterns):
                return url
        raise InvalidOption(
            f"This server sends no webhooks to {name[:100]!r}. Ask its operator to add that to "
            "webhook_hosts, or leave webhook_url out and poll the job.",
            "webhook_url",
        )

    def secrets_of(self, owner: str) -> list[str]:
        """The secrets that sign this owner's events.

        There are two while one replaces the other.

        Whoever holds a secret can forge events with it. So one with no name serves one caller only.
        """
        name = keys.UNNAMED if self._without_a_secret() == {owner} else owner
        if found := [secret for secret, holder in self._names.items() if holder == name]:
            return found
        raise InvalidOption(
            "This key has no webhook secret of its own. Ask the server's operator to name the key, "
            "and to add `NAME: SECRET` to webhook_secret. Or poll the job in place of that.",
            "webhook_url",
        )

    @property
    def has_unusable_secret(self) -> bool:
        return keys.UNNAMED in self._names.values() and len(self._without_a_secret()) > 1

    def _without_a_secret(self) -> set[str]:
        return {caller.owner for caller in self._keyring.callers()} - set(self._names.values())
