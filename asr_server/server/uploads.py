"""Read a multipart upload to disk, enforcing the limits as its bytes arrive."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from fastapi import Request as HttpRequest
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from asr_server.errors import DiskFull, InvalidOption, Overloaded, TooLarge, UploadStalled
from asr_server.options import MOST_SPEAKERS, Priority
from asr_server.pool.admission import Admission
from asr_server.server.forms import REFERENCES, Asked, fields_of_body, read_fields
from asr_server.server.peer_fields import check_peer_fields
from asr_server.settings import Settings

LEAST_PROGRESS = 4096  # bytes in `upload_stall_seconds`, or an upload could hold its slot for ever
MOST_FULL_REFERENCES = 16  # times `max_reference_mb` that all requests together hold in memory


@dataclass(frozen=True)
class Upload:
    file: BinaryIO
    asked: Asked
    warnings: list[str]
    filename: str
    own: FormData  # the fields that the route reads for itself, from the query or the form


class Uploads:
    def __init__(self, admission: Admission, settings: Settings) -> None:
        self._admission, self._settings = admission, settings
        self._reference_bytes = 0

    async def read(self, http: HttpRequest) -> AsyncIterator[Upload]:
        """`receive` as a dependency, which holds its place and file until the response ends."""
        async with self.receive(http) as upload:
            yield upload

    @asynccontextmanager
    async def receive(
        self,
        http: HttpRequest,
        own: Collection[str] = (),
        needs_model: bool = True,
        part: str = "file",
        files: Collection[str] = (),
    ) -> AsyncIterator[Upload]:
        """Admit a request, and read its form.

        `own` names the route's own fields, and `part` the one that holds the recording. Those
        in `files` are given as files however they were sent, so that their bytes are kept.
        """
        with ExitStack() as held:
            held.enter_context(self._admission.admit("max_requests", needs_model))
            if not http.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                raise InvalidOption(
                    f"Send multipart/form-data, with the audio in a part named {part}.", part
                )
            admit_low = self._admission.admit("max_low_priority_requests")
            count_as_low = cache(lambda: held.enter_context(admit_low))
            form = await self._form(
                http, count_as_low, held.enter_context(self._reference_counter()), files
            )
            held.callback(_close_files, form)
            upload = await run_in_threadpool(_upload_in, form, http, own, part)
            if upload.asked.options.priority is Priority.LOW:
                count_as_low()
            yield upload

    @asynccontextmanager
    async def body(self, http: HttpRequest, most_kb: int) -> AsyncIterator[bytes]:
        """The body of a request that is not a multipart form. It holds a place meanwhile."""
        body = bytearray()
        with self._admission.admit("max_requests", needs_model=False):
            async for chunk in self._chunks(http):
                body += chunk
                if len(body) > most_kb * 1024:
                    raise TooLarge(f"The body is over {most_kb} kB. Send less at a time.")
            yield bytes(body)

    @asynccontextmanager
    async def recording(self, http: HttpRequest, header: bytes = b"") -> AsyncIterator[BinaryIO]:
        """A body that is nothing but a recording, as a file that starts with `header`."""
        with self._admission.admit("max_requests"), SpooledTemporaryFile(2**20) as spool:
            self._check_stated_size(http)
            upload = UploadFile(file := cast(BinaryIO, spool))
            with _explaining_disk():
                await upload.write(header)
                async for chunk in self._chunks(http):
                    await upload.write(chunk)
                await upload.seek(0)
            yield file

    @asynccontextmanager
    async def fields(self, http: HttpRequest) -> AsyncIterator[FormData]:
        """The fields of a request with no recording: its query's, and a form's or JSON's."""
        queried = http.query_params.multi_items()
        if not http.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            async with self.body(http, self._settings.max_field_kb) as body:
                yield FormData([*queried, *fields_of_body(body)])
            return
        with self._admission.admit("max_requests", False), self._reference_counter() as count:
            form = await self._form(http, lambda: None, count)
            try:
                yield FormData([*queried, *form.multi_items()])
            finally:
                _close_files(form)

    @contextmanager
    def _reference_counter(self) -> Iterator[Callable[[int], None]]:
        """A function that counts one request's bytes of voice samples against their limits."""
        own, most_mb = 0, self._settings.max_reference_mb

        def count(size: int) -> None:
            nonlocal own
            own += size
            self._reference_bytes += size
            if own > most_mb * 2**20:
                raise InvalidOption(
                    f"{REFERENCES} are too large: over {most_mb:g} MB together. Shorten or "
                    "compress them, or raise max_reference_mb.",
                    REFERENCES,
                )
            if self._reference_bytes > MOST_FULL_REFERENCES * most_mb * 2**20:
                raise Overloaded(
                    "The server has no room for more voice samples. Try again shortly."
                )

        try:
            yield count
        finally:
            self._reference_bytes -= own

    async def _form(
        self,
        http: HttpRequest,
        on_low_priority: Callable[[], None],
        on_reference: Callable[[int], None],
        files: Collection[str] = (),
    ) -> FormData:
        self._check_stated_size(http)
        chunks, most_kb = self._chunks(http), self._settings.max_field_kb
        try:
            with _explaining_disk():
                parser = _Parser(http, chunks, most_kb, on_low_priority, on_reference, files)
                return await parser.parse()
        except MultiPartException as error:
            raise InvalidOption(f"The form cannot be read: {error.message}") from None

    async def _chunks(self, http: HttpRequest) -> AsyncGenerator[bytes]:
        patience, chunks = self._settings.upload_stall_seconds, http.stream()
        clock = asyncio.get_running_loop().time
        size = waited_from = 0
        left = patience
        while True:
            asked = clock()
            try:
                async with asyncio.timeout(left):
                    chunk = await anext(chunks, None)
            except TimeoutError:
                raise UploadStalled(
                    f"The upload stalled for {patience:g} s (upload_stall_seconds). Send it again."
                ) from None
            if chunk is None:
                return
            size += len(chunk)
            self._check_size(size)
            left -= clock() - asked
            if size >= waited_from + LEAST_PROGRESS:
                waited_from, left = size, patience
            yield chunk

    def _check_stated_size(self, http: HttpRequest) -> None:
        stated = http.headers.get("content-length", "")
        self._check_size(int(stated) if stated.isdecimal() else 0)

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_upload_mb * 2**20:
            raise TooLarge(
                f"The upload is over {self._settings.max_upload_mb:g} MB. Compress or split the "
                "recording, or raise max_upload_mb.",
                "file",
            )


@contextmanager
def _explaining_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DiskFull(
            f"The server cannot store the upload: {error.strerror}. Try again later. Its "
            "operator can free disk space, or point TMPDIR at a larger disk."
        ) from None


def _upload_in(form: FormData, http: HttpRequest, own: Collection[str], part: str) -> Upload:
    files = form.getlist(part)
    if len(files) != 1 or not isinstance(files[0], UploadFile):
        raise InvalidOption(
            f"Send one recording, as a part named {part} that has a filename. "
            f"With curl: -F {part}=@recording.mp3",
            part,
        )
    parts = [(key.partition("[")[0] in own, key, value) for key, value in form.multi_items()]
    form = FormData([(key, value) for mine, key, value in parts if not mine])
    queried = [pair for pair in http.query_params.multi_items() if pair[0] not in own]
    own_queried = [pair for pair in http.query_params.multi_items() if pair[0] in own]
    fields = [*queried, *form.multi_items()]
    return Upload(
        files[0].file,
        Asked.parse(read_fields(form)),
        check_peer_fields(fields, http.url.path.endswith("translations")),
        _unquoted(files[0].filename or ""),
        FormData([*own_queried, *((key, value) for mine, key, value in parts if mine)]),
    )


def _unquoted(filename: str) -> str:
    """Browsers and curl write a quotation mark so, and leave every other % as it is."""
    return filename.replace("%22", '"')


def _close_files(form: FormData) -> None:
    for _, value in form.multi_items():
        if isinstance(value, UploadFile):
            with suppress(OSError):
                value.file.close()


class _Parser(MultiPartParser):
    """A parser that bounds the sum of the fields in memory. Starlette bounds each alone."""

    def __init__(
        self,
        http: HttpRequest,
        chunks: AsyncGenerator[bytes],
        most_kb: int,
        on_low_priority: Callable[[], None],
        on_reference: Callable[[int], None],
        files: Collection[str],
    ) -> None:
        super().__init__(
            http.headers, chunks, max_files=8 + MOST_SPEAKERS, max_fields=2**30, max_part_size=2**40
        )
        self._most_kb, self._on_low_priority = most_kb, on_low_priority
        self._on_reference, self._as_files = on_reference, files
        self._held = self._other_files = 0

    def on_headers_finished(self) -> None:
        super().on_headers_finished()
        self._hold(len(self._current_part.field_name) + 1)
        part = self._current_part
        self._other_files += part.file is not None and not part.field_name.startswith(REFERENCES)
        if self._other_files > 8:  # each may hold a megabyte of memory
            raise MultiPartException("It has too many files. Send one recording.")

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        part = self._current_part
        if part.field_name.startswith(REFERENCES):
            self._on_reference(end - start)
        elif part.file is None:
            self._hold(end - start)
        super().on_part_data(data, start, end)

    def on_part_end(self) -> None:
        # Most clients send fields first, so a refusal comes before the recording is read.
        if self._current_part.field_name == "priority" and self._current_part.data == b"low":
            self._on_low_priority()
        super().on_part_end()
        if (part := self._current_part).file is None and part.field_name in self._as_files:
            self.items[-1] = part.field_name, UploadFile(BytesIO(part.data))

    def _hold(self, size: int) -> None:
        self._held += size
        if self._held > self._most_kb * 1024:
            raise TooLarge(
                f"The form's text fields are over {self._most_kb} kB. Shorten them, or raise "
                "max_field_kb. If one is the recording, send it with a filename.",
                self._current_part.field_name[:100],
            )
