"""One work item's way through the models behind `auto`."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import repeat

from asr_server.audio.window import Window
from asr_server.errors import EngineUnavailable, TranscriptionFailed
from asr_server.messages import Outcome, WorkItem
from asr_server.options import Priority
from asr_server.pool.auto import policy
from asr_server.pool.auto.doubts import doubt_about, settled, without_ums

UNCHECKED = "The text for {} may be wrong, and no second model could check it. {}"

Outcomes = tuple[Outcome, ...]
# Has the model of that name do an item, as `Members.run` does.
Run = Callable[[str, WorkItem, Callable[[str | None], None], bool], Awaitable[Outcomes]]


class Route:
    def __init__(self, run: Run, whisper: str, item: WorkItem) -> None:
        self._run, self._whisper, self._item = run, whisper, item
        self._language = item.voted

    async def run(self, on_vote: Callable[[str | None], None]) -> Outcomes:
        item, options = self._item, self._item.options
        languages = options.languages or ((item.voted,) if item.voted else ())
        if options.for_text_decoders:
            return await self._ask(self._whisper, item, on_vote)
        if not languages and item.transcribe:
            return await self._with_vote(on_vote)
        first = await self._first_opinion(policy.best_for(languages or ("en",), options), item)
        if first is None:
            return await self._ask(self._whisper, item, on_vote)
        on_vote(item.voted)
        return await self._checked(first) if item.transcribe else first

    async def _with_vote(self, on_vote: Callable[[str | None], None]) -> Outcomes:
        """The first model's own text shows its languages. Only Whisper can name the others."""
        item, second = self._item, None
        first = await self._first_opinion((policy.GRANITE,), item)
        self._language = policy.sure_language(first or ())
        if not self._language:
            try:
                second = await self._ask(self._whisper, item, self._take_vote)
            except EngineUnavailable as error:
                if first is None:
                    raise
                on_vote(None)
                return tuple(map(_unchecked, first, item.windows, repeat(error)))
        on_vote(self._language)
        best = policy.best_for([self._language or ""], item.options)
        is_read = first and best[:1] == (policy.GRANITE,) and _is_in(first, self._language)
        if not is_read:
            again = replace(item, voted=self._language, speaker_model=None)
            better = await self._first_opinion(best, again)
            heard = second or first or ()
            first = better and tuple(map(_with_voices_of, better, heard))
        if first is None:
            return second or await self._ask(self._whisper, replace(item, voted=self._language))
        if second:  # its ballots come from the sound, and so hold for the shortest text too
            first = tuple(replace(a, ballot=b.ballot) for a, b in zip(first, second, strict=True))
        return await self._checked(first, second)

    async def _checked(self, first: Outcomes, second: Outcomes | None = None) -> Outcomes:
        """The first opinions, with Whisper's where they are doubtful. It may have given them."""
        item, found = self._item, list(first)
        doubts = {n: d for n, d in enumerate(map(doubt_about, item.windows, first)) if d}
        if not doubts:
            return first
        if item.options.priority is Priority.PARTIAL:  # words that have been sent cannot be changed
            return tuple(Outcome() for _ in first)
        if second:
            doubts = {number: doubt.widened(item.windows[number]) for number, doubt in doubts.items()}
            second = tuple(second[number] for number in doubts)
        windows = tuple(doubt.window for doubt in doubts.values())
        again = replace(
            item, windows=windows, voted=self._language, speaker_model=None, follows=None
        )
        try:
            second = second or await self._ask(self._whisper, again)
        except EngineUnavailable as error:
            for number, doubt in doubts.items():
                found[number] = _unchecked(first[number], doubt.window, error)
            return tuple(found)
        for (number, doubt), other in zip(doubts.items(), second, strict=True):
            is_verbatim = item.options.verbatim or item.options.script
            found[number] = settled(
                first[number], doubt, other if is_verbatim else without_ums(other)
            )
        return tuple(found)

    async def _first_opinion(self, names: Sequence[str], item: WorkItem) -> Outcomes | None:
        """From the first of these models that can be had. Times cost it nothing."""
        options = replace(item.options, timing="words")
        for name in names:
            with suppress(EngineUnavailable, TranscriptionFailed):  # such as for want of memory
                return await self._ask(name, replace(item, options=options, is_first_opinion=True))
        return None

    async def _ask(
        self, name: str, item: WorkItem, on_vote: Callable[[str | None], None] = lambda code: None
    ) -> Outcomes:
        return await self._run(name, item.anew(), on_vote, name == self._whisper)

    def _take_vote(self, language: str | None) -> None:
        self._language = language


def _is_in(outcomes: Outcomes, language: str | None) -> bool:
    return all(s.language == language for outcome in outcomes for s in outcome.segments)


def _with_voices_of(outcome: Outcome, other: Outcome) -> Outcome:
    return replace(outcome, voices=other.voices)


def _unchecked(outcome: Outcome, window: Window, error: Exception) -> Outcome:
    warning = UNCHECKED.format(window.extent().times, error)
    return outcome + Outcome(warnings=(warning,)) if outcome.segments else outcome
