"""A script as one run of words, and times in the pauses for those that were not spoken."""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import groupby

from asr_server.text.words import ends_sentence, separator, split_words
from asr_server.transcript import SAMPLE_RATE, Word
from asr_server.transcripts.editing import skips
from asr_server.transcripts.editing.retiming import UNHEARD_WORD
from asr_server.transcripts.editing.script import Passage

FASTEST_WORD = SAMPLE_RATE * 12 // 100  # a pause with less for each word cannot have held them


class ScriptWords:
    """The words of a script, which are known by their numbers, and how they are grouped."""

    def __init__(self, script: Sequence[Passage]) -> None:
        self.has_cues = any(passage.cue for passage in script)
        self.texts: list[str] = []
        self.passages: list[slice] = []
        self.asides: list[list[int]] = []
        self.sentences: list[int] = []  # for each word, the first word of its sentence
        self.parts: list[int] = []  # and of its cue, or else of its sentence
        for passage in script:
            first, own = len(self.texts), split_words(passage.text)
            self.passages.append(slice(first, first + len(own)))
            asides = [[first + number for number in aside] for aside in skips.asides(own)]
            self.asides += asides
            # Asides that close a passage belong to its last sentence.
            said = set(range(first, first + len(own))).difference(*asides)
            opening, last = first, max(said, default=first)
            for number, word in enumerate(own, first):
                self.sentences.append(opening)
                self.parts.append(first if passage.cue else opening)
                if ends_sentence(word) and number < last:
                    opening = number + 1
            if first:
                own[0] = separator(script[len(self.passages) - 2].text, own[0]) + own[0]
            self.texts += own


def with_unspoken(
    written: ScriptWords, timed: Mapping[int, Word], asides: Container[int], duration: int
) -> Iterator[Word]:
    """All the words. Those that are not `timed` share their pause, if it could have held them."""
    spoken = {written.parts[number] for number in timed}

    def takes_time(number: int) -> bool:
        return number not in asides if written.parts[number] in spoken else not written.has_cues

    for is_timed, run in groupby(range(len(written.texts)), timed.__contains__):
        numbers = list(run)
        if is_timed:
            yield from (timed[number] for number in numbers)
            continue
        before, after = timed.get(numbers[0] - 1), timed.get(numbers[-1] + 1)
        at = before.end if before else 0
        room = max(0, (after.start if after else duration) - at)
        count = sum(map(takes_time, numbers))
        each = min(UNHEARD_WORD, room // max(1, count)) if room >= count * FASTEST_WORD else 0
        # The rest of the sentence or cue before follows it at once. All else leads up to the next.
        silence = room - count * each if after else 0
        for number in numbers:
            trails = before and written.parts[number] == written.parts[numbers[0] - 1]
            if not trails:
                at, silence = at + silence, 0
            near = before if trails else after or before
            end = at + each * takes_time(number)
            yield Word(at, end, written.texts[number], 0, near.speaker if near else None)
            at = end
