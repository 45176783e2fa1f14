"""What a server's refusal means for a run: try again, fail the file, or stop."""

import httpx

from asr_server.errors import EngineUnavailable, TranscriptionFailed

_BUSY = (429, 502, 503)
_FATAL = (401, 403, 404)  # these would fail every other file too


class TryAgain(Exception):
    """A failure that may pass. It counts against a file that the server had `taken`."""

    def __init__(self, cause: str, taken: bool, after: float = 0) -> None:
        super().__init__(cause.rstrip("."))
        self.taken, self.after = taken, after


def refuse(response: httpx.Response) -> None:
    status, message = response.status_code, message_of(response)
    if status in _FATAL:
        raise EngineUnavailable(message)
    retry = status >= 500 or status in (408, 429)
    if not retry or response.headers.get("x-should-retry") == "false":
        raise TranscriptionFailed(message)
    after = response.headers.get("retry-after", "")
    raise TryAgain(message, status not in _BUSY, min(60, int(after)) if after.isdecimal() else 0)


def message_of(response: httpx.Response) -> str:
    try:
        return str(response.json()["error"]["message"])
    except (ValueError, KeyError, TypeError):
        return f"{response.status_code} {response.reason_phrase}."
