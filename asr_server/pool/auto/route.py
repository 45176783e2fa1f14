"""One work item's way through the models behind `auto`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from asr_server.catalogue import GRANITE, PARAKEET
from asr_server.errors import EngineUnavailable, TranscriptionFailed
from asr_server.messages import Outcome, WorkItem
from asr_server.options import Priority
from asr_server.pool.auto import policy, unaided
from asr_server.pool.auto.doubts import doubt_about, settled, without_ums
from asr_server.system import build

Outcomes = tuple[Outcome, ...]
OnVote = Callable[[str | None], None]
# Has the model of that name do an item, as `Members.run` does.
Run = Callable[[str, WorkItem, OnVote, bool], Awaitable[Outcomes]]


class Route:
    def __init__(self, run: Run, whisper: str | None, item: WorkItem) -> None:
        """The light build has no `whisper`."""
        self._run, self._whisper, self._item = run, whisper, item
        self._language = item.voted
        self._asked: set[str] = set()

    async def run(self, on_vote: OnVote) -> Outcomes:
        item, options = self._item, self._item.options
        languages = options.languages or ((item.voted,) if item.voted else ())
        if options.for_text_decoders and self._whisper:
            return await self._ask_whisper(item, on_vote)
        if len(languages) > 1 and not (self._whisper or policy.best_for(languages, options)):
            # No one model knows them all, so the language is left open.
            self._item, languages = replace(item, options=replace(options, languages=())), ()
        if not languages and item.transcribe:
            return await self._with_vote(on_vote)
        names = policy.best_for(languages or ("en",), options)
        first = await self._first_opinion(names, item, lambda code: on_vote(item.voted))
        if first is None:
            return await self._ask_whisper(item, on_vote)
        return await self._checked(first) if item.transcribe else first

    async def _with_vote(self, on_vote: OnVote) -> Outcomes:
        """The first model's own text shows its languages. Only Whisper can name the others."""
        item, second = self._item, None
        first = await self._first_opinion((GRANITE,), item)
        self._language = policy.sure_language(first or ())
        if not self._language:
            try:
                second = await self._ask_whisper(item, self._take_vote)
            except EngineUnavailable as error:
                if not (first := first or await self._first_opinion((PARAKEET,), item)):
                    raise
                found = await self._unaided(first, str(error))
                on_vote(policy.sure_language(found))
                return found
        on_vote(self._language)
        best = policy.best_for([self._language or ""], item.options)
        is_read = first and best[:1] == (GRANITE,) and _is_in(first, self._language)
        if not is_read:
            again = replace(item, voted=self._language, speaker_model=None)
            better = await self._first_opinion(best, again)
            heard = second or first or ()
            first = better and tuple(map(_with_voices_of, better, heard))
        if first is None:
            return second or await self._ask_whisper(replace(item, voted=self._language))
        if second:  # its ballots come from the sound, and so hold for the shortest text too
            first = tuple(replace(a, ballot=b.ballot) for a, b in zip(first, second, strict=True))
        return await self._checked(first, second)

    async def _checked(self, first: Outcomes, second: Outcomes | None = None) -> Outcomes:
        """The first opinions, with Whisper's where they are doubtful. It may have given them."""
        item, found = self._item, list(first)
        doubts = {n: d for n, d in enumerate(map(doubt_about, item.windows, first)) if d}
        if doubts and item.options.priority is Priority.PARTIAL:
            return tuple(replace(outcome, is_doubted=True) for outcome in first)
        if not self._whisper:
            return await self._unaided(first, build.adding_whisper())
        if not doubts:
            return first
        if second:
            doubts = {n: doubt.widened(item.windows[n]) for n, doubt in doubts.items()}
            second = tuple(second[number] for number in doubts)
        windows = tuple(doubt.window for doubt in doubts.values())
        again = replace(
            item, windows=windows, voted=self._language, speaker_model=None, follows=None
        )
        try:
            second = second or await self._ask_whisper(again)
        except EngineUnavailable as error:
            return await self._unaided(first, str(error))
        for (number, doubt), other in zip(doubts.items(), second, strict=True):
            is_verbatim = item.options.verbatim or item.options.script
            found[number] = settled(
                first[number], doubt, other if is_verbatim else without_ums(other)
            )
        return tuple(found)

    async def _unaided(self, first: Outcomes, cause: str) -> Outcomes:
        """With no Whisper. A language that the caller gave is believed."""
        item = self._item
        found = first if item.options.languages else await self._trusted(first, cause)
        is_open = not (item.options.languages or self._language)
        pairs = zip(item.windows, found, strict=True)
        return tuple(unaided.unchecked(*pair, cause, is_open) for pair in pairs)

    async def _trusted(self, first: Outcomes, cause: str) -> Outcomes:
        """Without the text that may be nonsense. The other conformer hears what is in doubt."""
        item, opinions, voted = self._item, [first], self._language
        pairs = zip(item.windows, first, strict=True)
        is_partial = item.options.priority is Priority.PARTIAL
        if not (is_partial or all(unaided.is_credible(*pair, voted) for pair in pairs)):
            for name in sorted({GRANITE, PARAKEET} - self._asked):
                try:
                    again = replace(item, voted=None, speaker_model=None)
                    opinions.append(await self._ask_conformer(name, again))
                except (EngineUnavailable, TranscriptionFailed) as error:
                    cause = f"{error} {cause}"
        return tuple(
            _with_voices_of(unaided.trusted(window, own, voted, cause), own[0])
            for window, *own in zip(item.windows, *opinions, strict=True)
        )

    async def _first_opinion(
        self, names: Sequence[str], item: WorkItem, on_vote: OnVote = lambda code: None
    ) -> Outcomes | None:
        """From the first of these models that can be had."""
        for name in names:
            must = name == names[-1] and not self._whisper
            try:
                return await self._ask_conformer(name, item, must, on_vote)
            except (EngineUnavailable, TranscriptionFailed):  # such as for want of memory
                if must:
                    raise
        return None

    async def _ask_conformer(
        self, name: str, item: WorkItem, must: bool = False, on_vote: OnVote = lambda code: None
    ) -> Outcomes:
        """Times cost it nothing."""
        self._asked.add(name)
        options = replace(item.options, timing="words")
        item = replace(item, options=options, is_first_opinion=bool(self._whisper))
        return await self._run(name, item.anew(), on_vote, must)

    async def _ask_whisper(self, item: WorkItem, on_vote: OnVote = lambda code: None) -> Outcomes:
        if not self._whisper:
            raise EngineUnavailable(build.adding_whisper())
        return await self._run(self._whisper, item.anew(), on_vote, True)

    def _take_vote(self, language: str | None) -> None:
        self._language = language


def _is_in(outcomes: Outcomes, language: str | None) -> bool:
    return all(s.language == language for outcome in outcomes for s in outcome.segments)


def _with_voices_of(outcome: Outcome, other: Outcome) -> Outcome:
    return replace(outcome, voices=other.voices)
