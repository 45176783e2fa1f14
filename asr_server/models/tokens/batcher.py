"""Drive many windows through one model: encoder batches alternate with the engine's steps.

Work waits in the scheduler's queues, ordered by rank, and never in the engine's own queue.
"""

import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from asr_server.audio.window import Samples
from asr_server.errors import InvalidPrompt
from asr_server.models.tokens.base import Encoded, Reading, SupportsTranscription
from asr_server.models.tokens.engine.base import Engine
from asr_server.models.tokens.prompts import Generation, Prompt
from asr_server.sampling import Sampling
from asr_server.transcript import Span
from asr_server.worker.scheduler import Queue, Rank, Scheduler, Ticket, most_urgent, settle

# A CPU is saturated by one window, and a larger batch would only delay the engine's next step.
GROUP = {"cpu": 1, "cuda": 16}  # windows that are encoded or aligned together
MOST_STEPS_FOR_A_GROUP = 32  # a third of a window's decoding
ALIGNMENT_GROUPS_PER_STEP = 4
# A slow step costs much the same for any batch, so several windows are encoded before each.
# Such models have few rows, and their encoders need that many to keep a CPU busy.
ENCODINGS_PER_SLOW_STEP = 4
MOST_SEARCHES_WAITING = 2  # more would only take slots from other work


class _Encoding(NamedTuple):
    samples: Samples
    short: bool
    paired: bool
    searched: bool  # a beam search is to decode it


class _Alignment(NamedTuple):
    reading: Reading
    roughly: bool


class Batcher:
    def __init__(self, model: SupportsTranscription, engine: Engine, scheduler: Scheduler) -> None:
        self._model, self._engine, self.scheduler = model, engine, scheduler
        self._to_encode: Queue[_Encoding] = scheduler.queue()
        self._to_decode: Queue[tuple[Prompt, Sampling]] = scheduler.queue()
        self._to_align: Queue[_Alignment] = scheduler.queue()
        self._decoding: dict[str, Ticket[None]] = {}
        self._keys = map(str, itertools.count())
        self._group = GROUP[engine.placement.device.type]
        self._steps_waited: Counter[Queue[Any]] = Counter()
        self._steps_without_result = 0
        scheduler.drive(self)

    async def encode(
        self,
        samples: Samples,
        short: bool,
        rank: Rank,
        paired: bool = False,
        searched: bool = False,
    ) -> Encoded:
        """Encode one window, in turn with the rest. `paired` applies to a model that can pair."""
        work = _Encoding(samples, short, paired, searched)
        encoded: Encoded = await self._to_encode.submit(work, rank)
        return encoded

    async def decode(self, prompt: Prompt, sampling: Sampling, rank: Rank) -> Generation:
        generation: Generation = await self._to_decode.submit((prompt, sampling), rank)
        return generation

    async def align(self, reading: Reading, roughly: bool, rank: Rank) -> list[Span] | None:
        spans: list[Span] | None = await self._to_align.submit(_Alignment(reading, roughly), rank)
        return spans

    def in_progress(self) -> list[Rank]:
        stages = (self._decoding.values(), self._to_decode.tickets, self._to_align.tickets)
        return [ticket.rank for stage in stages for ticket in stage]

    async def step(self) -> None:
        """Align, encode, and take one step of the engine.

        Raises only if the engine does, after which the process must end.
        """
        scheduler = self.scheduler
        for _ in range(ALIGNMENT_GROUPS_PER_STEP):
            if not (group := self._next_to_align()):
                break
            with scheduler.timed("align"), scheduler.charging([each.rank for each in group]):
                _settle_alike(group, self._align_alike)
            await scheduler.callers.until_all_wait()
        while batch := self._next_to_encode():
            with scheduler.timed("encode"), scheduler.serving(batch):
                _settle_alike(batch, self._encode_alike)
            await scheduler.callers.until_all_wait()
            busy = most_urgent(self.in_progress())
            if not any(ticket.rank.outranks(busy) for ticket in self._to_encode.tickets):
                break  # otherwise a newcomer goes before the engine's next step
        with scheduler.timed("decode"):
            self._admit()
            self._step_engine()

    def _next_to_align(self) -> list[Ticket[_Alignment]]:
        if self._waits_for_group(self._to_align, self._group):
            return []
        if self._group > 1:  # a GPU aligns a whole group in no time
            self._steps_waited[self._to_align] = 0
            return self._to_align.take(self._group)
        is_its_turn = self.scheduler.turns()
        return self._to_align.take(1, lambda t: not t.rank.is_patient or is_its_turn(t))

    def _next_to_encode(self) -> list[Ticket[_Encoding]]:
        """Embeddings are large, so none are made until the engine has room for them."""
        room = self._engine.slots - len(self._decoding) - len(self._to_decode.tickets)
        spare = self._engine.slots // 8  # slots that long files leave free for newcomers
        if self._waits_for_group(self._to_encode, room - spare):
            return []
        searches = [ticket.rank for ticket in self._to_decode.tickets if ticket.work[1].beams > 1]
        is_its_turn = self.scheduler.turns()

        def claim_room(ticket: Ticket[_Encoding]) -> bool:
            nonlocal room
            ahead = sum(other < ticket.rank for other in searches) if ticket.work.searched else 0
            has_room = room > (spare if ticket.rank.has_backlog else 0)
            if not has_room or ahead >= MOST_SEARCHES_WAITING or not is_its_turn(ticket):
                return False
            room -= 1
            return True

        most = max(self._group, ENCODINGS_PER_SLOW_STEP if self._engine.spec.slow_step else 1)
        fitting = min(room - spare, most)
        taken = self._to_encode.take(min(room, most), claim_room)
        group_has_gone = len(taken) >= fitting and any(ticket.rank.bulk for ticket in taken)
        if group_has_gone or not self._to_encode.tickets:
            self._steps_waited[self._to_encode] = 0
        return taken

    def _waits_for_group(self, queue: Queue[Any], room: int) -> bool:
        """Whether to put off a long file's windows until a whole group of them can go.

        A GPU takes little longer for a group than for one window. And a step that admits a prompt
        runs there with no CUDA graph, and so is much slower. Outranked windows still go one at a
        time, so that a live turn never waits for a whole group.
        """
        if not (tickets := queue.tickets):
            return True
        is_late = self._steps_waited[queue] >= MOST_STEPS_FOR_A_GROUP
        is_due = self._group == 1 or not self._decoding or is_late
        is_short = min(room, len(tickets)) < self._group
        waits = not is_due and is_short and all(ticket.rank.bulk for ticket in tickets)
        self._steps_waited[queue] += waits
        return waits

    def _align_alike(self, work: list[_Alignment]) -> list[list[Span] | None]:
        return self._model.align([each.reading for each in work], work[0].roughly)

    def _encode_alike(self, work: list[_Encoding]) -> list[Encoded]:
        clips, (_, short, paired, _) = [each.samples for each in work], work[0]
        return self._model.encode_paired(clips) if paired else self._model.encode(clips, short)

    def _admit(self) -> None:
        for key in [key for key, ticket in self._decoding.items() if ticket.result.cancelled()]:
            self._engine.abort(key)
            del self._decoding[key]
            self._steps_without_result = 0
        for ticket in self._to_decode.take(len(self._to_decode.tickets), self._may_start()):
            is_full = len(self._decoding) >= self._engine.slots
            if is_full or not self._engine.has_room_for(ticket.work[1]):
                self._to_decode.tickets.append(ticket)
                continue
            key = next(self._keys)
            try:
                self._engine.add(key, *ticket.work)
                self._decoding[key] = Ticket(None, ticket.rank, ticket.result)
            except InvalidPrompt as refusal:
                ticket.result.set_exception(refusal)

    def _may_start(self) -> Callable[[Ticket[Any]], bool]:
        """A prompt's first step costs as much as dozens of later ones."""
        if not self._to_decode.tickets or not self._windows_rest:
            return lambda ticket: True
        if self.scheduler.has_share(first := most_urgent(self.in_progress())):
            return lambda ticket: True
        return lambda ticket: not (ticket.rank.is_patient and first.outranks(ticket.rank))

    @property
    def _windows_rest(self) -> bool:
        """Whether each window makes a step longer for all."""
        return self._engine.placement.device.type == "cpu" and not self._engine.spec.slow_step

    def _outranked(self) -> dict[str, Ticket[None]]:
        """The windows that are to give way.

        A clip that someone waits for never does, or a job's encodings could use up its share.
        """
        if not self._windows_rest:
            return {}
        first = most_urgent(ticket.rank for ticket in self._decoding.values())
        return {
            key: each
            for key, each in self._decoding.items()
            if each.rank.is_patient and first.outranks(each.rank)
        }

    def _step_engine(self) -> None:
        if not self._decoding:
            self._steps_without_result = 0
            return
        behind = self._outranked()
        if behind and not self.scheduler.has_share(most_urgent(self.in_progress())):
            ended = self._engine.step(resting=behind.keys())
        else:
            with self.scheduler.charging([ticket.rank for ticket in behind.values()]):
                ended = self._engine.step()
        for key, generation in ended.items():
            self._decoding.pop(key).result.set_result(generation)
        self._steps_without_result = 0 if ended else self._steps_without_result + 1
        if self._steps_without_result > 4 * self._engine.spec.context:  # no answer is that long
            raise RuntimeError("The engine takes steps, but finishes nothing")


def _settle_alike(batch: list[Ticket[Any]], compute: Callable[[list[Any]], list[Any]]) -> None:
    """Compute together the work that differs only in its first field."""
    for way in {ticket.work[1:] for ticket in batch}:
        settle([each for each in batch if each.work[1:] == way], compute)
