"""Download one small file from ModelScope, or from a mirror of it."""

import hashlib
import os

import httpx
from huggingface_hub import constants
from urllib3.exceptions import MaxRetryError
from urllib3.util import Retry

from asr_server.errors import ModelLoadError

RETRY = Retry(total=4, backoff_factor=0.5, status_forcelist=(408, 429, 500, 502, 503, 504))
TIMEOUT = httpx.Timeout(30, connect=10)
_PASSING_FAULTS = (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError)


def fetch(model: str, file: str, tag: str, sha256: str) -> bytes:
    """The file with this digest. The message of a ModelLoadError is only the cause."""
    if constants.HF_HUB_OFFLINE:
        raise ModelLoadError("HF_HUB_OFFLINE is set")
    url = f"{endpoint()}/api/v1/models/{model}/repo"
    for revision in (tag, "master"):  # a mirror may have no tags
        query = {"Revision": revision, "FilePath": file}
        try:
            status, content = _download(httpx.URL(url, params=query))
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ModelLoadError(str(error).rstrip(".") or type(error).__name__) from None
        if hashlib.sha256(content).hexdigest() == sha256:
            return content
    raise ModelLoadError(f"its answer, with status {status}, has the wrong digest")


def endpoint() -> str:
    """MODELSCOPE_DOMAIN is the variable of ModelScope's own client, and usually has no scheme."""
    named = os.environ.get("MODELSCOPE_ENDPOINT") or os.environ.get("MODELSCOPE_DOMAIN")
    address = named or "www.modelscope.cn"
    return (address if "://" in address else f"https://{address}").rstrip("/")


def _download(url: httpx.URL) -> tuple[int, bytes]:
    """The status and the body. Each try goes on from where the last one was cut off."""
    content, retry = bytearray(), RETRY
    while True:
        try:
            return _read_rest(url, content), bytes(content)
        except (*_PASSING_FAULTS, httpx.HTTPStatusError) as error:
            try:
                retry = retry.increment("GET", error=error)
            except MaxRetryError:
                raise error from None
        retry.sleep()


def _read_rest(url: httpx.URL, content: bytearray) -> int:
    headers = {"Accept-Encoding": "identity"}  # a range counts the bytes as they are sent
    if content:
        headers["Range"] = f"bytes={len(content)}-"
    with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=TIMEOUT) as reply:
        status = reply.status_code
        if RETRY.is_retry("GET", status):
            message = f"it answers with status {status}"
            raise httpx.HTTPStatusError(message, request=reply.request, response=reply)
        if status != httpx.codes.PARTIAL_CONTENT:
            content.clear()
        for chunk in reply.iter_bytes():
            content += chunk
    return status
