"""A run on a server or a cluster, at low priority, and patient with its restarts."""

import json
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO, TypeVar
from urllib.parse import quote

import httpx
from httpx_sse import EventSource, SSEError
from tenacity import AsyncRetrying, retry_if_exception, wait_exception, wait_exponential_jitter

from asr_server import fields
from asr_server.batch.recipe import Identity
from asr_server.batch.refusals import TryAgain, message_of, refuse
from asr_server.batch.remote_jobs import RemoteJobs
from asr_server.batch.sent import Sent
from asr_server.errors import EngineUnavailable, InvalidOption, TranscriptionFailed
from asr_server.models.base import Capabilities
from asr_server.options import Options, Priority
from asr_server.pool.options import checked
from asr_server.settings import AUTO
from asr_server.text.data_urls import data_url
from asr_server.transcript import FoundTurns, Transcript
from asr_server.transcripts.formats import bodies, stored

PATIENCE_SECONDS = 300  # for a server that is full or away; a restart takes up to 150
MOST_FAILURES = 5  # of one file, once the server has taken it
TURNS_SECONDS = 1800  # that an answer with no keep-alives may take
BACK_OFF = wait_exponential_jitter(multiplier=0.5, max=15)  # added to any Retry-After
_GRANULARITIES = {"none": "window", "segments": "segment", "words": "word"}  # by timing

T = TypeVar("T")


class Remote:
    """The backend that sends each recording to a server."""

    def __init__(
        self,
        url: str,
        model: str | None,
        key: str | None,
        translate: bool,
        concurrency: int,
        keep: bool = False,
        sent: Sent | None = None,
    ) -> None:
        self._url = url.rstrip("/").removesuffix("/v1")
        self._name, self._translate = model or "whisper-1", translate
        self._concurrency, self._keep = concurrency, keep
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._named = self._model = self._look_up(self._name)
        if translate and (translator := self._model["translator"]):
            self._model = self._look_up(translator, seconds=3600)  # the server may have to fetch it
        elif translate and not self._model["translation"]:  # the server takes the first that can
            able = (model for model in self._look_up("")["data"] if model["translation"])
            self._model = next(able, self._model)
        self._last_success = time.monotonic()
        self._http = httpx.AsyncClient(
            headers=self._headers,
            timeout=httpx.Timeout(120, connect=15),  # a working server sends keep-alives
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )
        self._jobs = RemoteJobs(self._url, self._http, repr(self.identity()), keep, sent)

    def fetch(self) -> bool:
        return False

    def identity(self) -> Identity:
        return Identity(
            self._model["revision"],
            self._model["earlier_revision"],
            self._named["automatic"],
            tuple(filter(None, [self._named["preset"]])),
            self._named["quality"],
            self._model["speaker_model"],
        )

    def check(self, options: Options) -> None:
        able = Capabilities(
            tuple(self._model["languages"]),
            window_seconds=0,  # it matters to the server alone
            translates=self._model["translation"],
            word_times=self._model["word_times"],
            itn_switch=self._model["itn_switch"],
        )
        checked(options.resolved(), self._model["root"], able)

    async def start(self) -> int:
        return self._concurrency

    async def transcribe(
        self, file: BinaryIO, options: Options, reached: Callable[[float], None]
    ) -> Transcript:
        def note_progress(seconds: float) -> None:
            self._last_success = time.monotonic()
            reached(seconds)

        result = await self._patiently(partial(self._send, file, options, note_progress))
        await self._check_model(result)
        return result

    async def turns(self, file: BinaryIO, options: Options) -> FoundTurns | None:
        """After any failure, such as a proxy's timeout, a job or a stream may still get through."""
        url, timeout = f"{self._url}/v1/audio/turns", httpx.Timeout(TURNS_SECONDS, connect=15)

        async def ask() -> FoundTurns | None:
            with suppress(httpx.RequestError, ValueError):
                file.seek(0)
                response = await self._http.post(
                    url, data=self._form(options), files={"file": ("audio", file)}, timeout=timeout
                )
                if response.status_code in (429, 503):
                    refuse(response)
                body = bodies.Turns.model_validate_json(response.content)
                turns = stored.turns_of(body.turns)
                return FoundTurns(turns, body.named, body.duration, body.warnings)
            return None

        with suppress(EngineUnavailable, TranscriptionFailed):
            return await self._patiently(ask)
        return None

    async def release(self, result: Transcript) -> None:
        await self._jobs.release(result)

    async def close(self) -> None:
        await self._http.aclose()

    async def _patiently(self, request: Callable[[], Awaitable[T]]) -> T:
        failures, started = 0, time.monotonic()

        async def attempt() -> T:
            try:
                return await request()
            except httpx.RequestError as error:
                away = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                raise TryAgain(str(error) or type(error).__name__, taken=not away) from None

        def may_pass(cause: BaseException) -> bool:
            """Whether to try again. Raises once the file or the server has had all its tries."""
            nonlocal failures, started
            if not isinstance(cause, TryAgain):
                return False
            if cause.taken:
                failures, started = failures + 1, time.monotonic()
            if failures >= MOST_FAILURES:
                raise TranscriptionFailed(f"It failed {failures} times: {cause}.")
            if time.monotonic() > max(started, self._last_success) + PATIENCE_SECONDS:
                raise EngineUnavailable(
                    f"{self._url} has taken no work for {PATIENCE_SECONDS} s: {cause}."
                )
            return True

        wait = BACK_OFF + wait_exception(lambda cause: getattr(cause, "after", 0))
        retrying = AsyncRetrying(retry=retry_if_exception(may_pass), wait=wait)
        result: T = await retrying(attempt)
        self._last_success = time.monotonic()
        return result

    async def _check_model(self, result: Transcript) -> None:
        name, revision = self._model["root"], self._model["revision"]
        if revision not in (result.revision, AUTO):
            await self._jobs.release(result, is_wanted=False)  # or the next run would find it again
            raise TranscriptionFailed(
                f"The server answered with {result.model} ({result.revision[:12]}), and the "
                f"run began with {name} ({revision[:12]}). Run again once all replicas agree."
            )

    def _look_up(self, name: str, seconds: float = 30) -> dict[str, Any]:
        """A model's description, or with no name the list of all."""
        try:
            url = f"{self._url}/v1/models/{quote(name)}".rstrip("/")
            response = httpx.get(url, headers=self._headers, timeout=seconds)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise InvalidOption(
                f"Cannot reach {self._url}: {str(error).rstrip('.') or 'no answer'}. "
                "--server takes an address such as http://127.0.0.1:8000."
            ) from None
        if response.status_code == 401:
            raise InvalidOption(f"{self._url} needs a valid API key. Set ASR_API_KEY.")
        if response.is_error:
            raise InvalidOption(f"{self._url} answered: {message_of(response)}")
        with suppress(ValueError, TypeError):
            if ("translator" if name else "data") in (model := response.json()):
                return dict(model)
        raise InvalidOption(f"{self._url} is not asr-server 0.2 or later. Check --server.")

    def _form(self, options: Options) -> dict[str, str]:
        given = fields.changed(replace(options, model=self._name, priority=Priority.LOW))
        given.setdefault("quality", self._named["quality"])  # even if the server's default changes
        if samples := options.known_speaker_references:
            given["known_speaker_references"] = list(map(data_url, samples))
        given |= {"response_format": "verbose_json", "include": ["logprobs"]}
        timing = "segments" if self._keep and options.timing == "none" else options.timing
        given["timestamp_granularities"] = [_GRANULARITIES[timing]]
        return {k: v if isinstance(v, str) else json.dumps(v) for k, v in given.items()}

    async def _send(
        self, file: BinaryIO, options: Options, reached: Callable[[float], None]
    ) -> Transcript:
        form, task = self._form(options), "translate" if self._translate else "transcribe"
        if result := await self._jobs.transcribe(file, form | {"task": task}, reached):
            return result
        file.seek(0)
        url = f"{self._url}/v1/audio/{'translations' if self._translate else 'transcriptions'}"
        async with self._http.stream(
            "POST", url, data=form | {"stream": "true"}, files={"file": ("audio", file)}
        ) as response:
            if not response.is_success:
                await response.aread()
                refuse(response)
            return await _read_events(response, reached)


async def _read_events(response: httpx.Response, reached: Callable[[float], None]) -> Transcript:
    try:
        async for event in EventSource(response).aiter_sse():
            if event.data and (result := _read_event(event.json(), reached)):
                return result
    except (ValueError, KeyError, TypeError, SSEError):
        raise TryAgain("The server's answer cannot be read", taken=True) from None
    raise TryAgain("The server's answer was cut off", taken=True)


def _read_event(event: dict[str, Any], reached: Callable[[float], None]) -> Transcript | None:
    if event["type"] == "transcript.text.done":
        usage = {"seconds": math.ceil(event["duration"])}  # the event's own counts tokens
        return stored.transcript_of(bodies.Verbose.model_validate(event | {"usage": usage}))
    if error := event.get("error"):
        if error["type"] == "server_error" and error["code"] != "harmful_audio":
            raise TryAgain(error["message"], taken=True)
        raise TranscriptionFailed(error["message"])
    if "segment" in event:
        reached(event["segment"]["end"])
    return None
