"""`auto` as the pipeline sees it: one model, with all that Whisper can do."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial

from asr_server.messages import Outcome, WorkItem
from asr_server.models.base import Capabilities
from asr_server.options import Priority
from asr_server.pool.auto.members import Held, Members
from asr_server.pool.auto.policy import LANGUAGES
from asr_server.pool.auto.route import Route
from asr_server.pool.lazy import LazyModel
from asr_server.pool.model import Lease, Model, ServedModel
from asr_server.settings import AUTO, TURBO_MODEL, Settings
from asr_server.system import build
from asr_server.text.languages import FIRST_WHISPER_CODES

# What a default Whisper can do, until it has been fetched. Only turbo knows Cantonese.
ANY_WHISPER = Capabilities((*FIRST_WHISPER_CODES, "yue"), 30, word_times=True, takes_penalties=True)
CONFORMERS = Capabilities(LANGUAGES, 30, word_times=True, takes_prompt=False)
FEWEST_SLOTS = 16


class AutoModel(Model):
    name = revision = AUTO

    def __init__(self, models: Mapping[str, LazyModel], settings: Settings) -> None:
        """`models` has the conformers and any Whisper, by name."""
        super().__init__(settings)
        self._members, self._first_name = Members(models), settings.default_model
        self._held: dict[object, Held] = {}  # by lease
        self._slots = settings.batch_size or FEWEST_SLOTS

    @property
    def _first(self) -> ServedModel | None:
        """The model that a server starts with, and whose health is that of `auto`."""
        return self._members.fetched(self._first_name)

    @property
    def capabilities(self) -> Capabilities:
        if build.is_light():
            return CONFORMERS
        if self._first:
            return self._first.capabilities
        is_turbo = self._first_name == TURBO_MODEL
        return ANY_WHISPER if is_turbo else replace(ANY_WHISPER, languages=FIRST_WHISPER_CODES)

    @property
    def created(self) -> int:
        return self._first.created if self._first else 0

    @property
    def slots(self) -> int:
        return max(self._slots, self._first.slots if self._first else 0)

    @property
    def is_on_cpu(self) -> bool:
        return all(model.is_on_cpu for model in self._members.all_fetched())

    def revision_of(self, name: str) -> str:
        model = self._members.fetched(name)
        return model.revision if model else self.revision

    async def start(self) -> None:
        """Each model is loaded when it is first needed."""

    async def close(self) -> None:
        self._members.close()

    @asynccontextmanager
    async def lease(self, priority: Priority) -> AsyncIterator[Lease]:
        self.require_healthy()
        async with AsyncExitStack() as stack:
            lease = stack.enter_context(self._leased(priority))
            self._held[lease] = Held(stack)
            stack.callback(self._held.pop, lease)
            yield lease

    async def run(
        self, item: WorkItem, owner: object, on_vote: Callable[[str | None], None]
    ) -> tuple[Outcome, ...]:
        run = partial(self._members.run, self._held[owner])
        return await Route(run, None if build.is_light() else self._first_name, item).run(on_vote)

    async def wait_until_available(self) -> None:
        if self._first:
            await self._first.wait_until_available()

    def require_healthy(self) -> None:
        if self._first:
            self._first.require_healthy()

    @property
    def healthy(self) -> bool:
        return not self._first or self._first.is_available
