"""What to try when a conformer's text has a fault."""

from dataclasses import replace

from asr_server.messages import WorkItem
from asr_server.models.conformer.cleaning import has_half_written_number, lacks_capitals
from asr_server.models.decoding.hypothesis import Decoded, Hypothesis
from asr_server.models.decoding.remedies import DROP_NOISE, RECOUNT, SPLIT, Case, Remedy
from asr_server.options import Priority

SHIFTS = (1, 2)  # frames of 32 ms, which is no whole number of rows


def remedies(item: WorkItem) -> tuple[Remedy, ...]:
    """A partial result is not worth a retry, and nor is text that another model will check."""
    if item.is_first_opinion or item.options.priority is Priority.PARTIAL:
        return (DROP_NOISE,)
    return (DROP_NOISE, Remedy(_is_misshapen, _hear_shifted, 8), RECOUNT, SPLIT)


def _is_misshapen(case: Case) -> bool:
    return _is_ill_written(case.decoded.hypothesis) and len(case.decoded.window) > max(SHIFTS)


def _is_ill_written(hypothesis: Hypothesis) -> bool:
    text, language = hypothesis.text, hypothesis.language
    return has_half_written_number(text, language) or lacks_capitals(text)


async def _hear_shifted(case: Case) -> Decoded:
    """Each row chooses between words and figures alone. Other rows often agree better."""
    passes, old = case.passes, case.decoded
    for shift in SHIFTS:
        passes.counts["retries"] += 1
        window = old.window[shift:]
        audio = await passes.encode(window)
        new = await passes.decode(window, audio, passes.options, old.hypothesis.language)
        if new.has_words and not _is_ill_written(new):
            return replace(old, window=window, audio=audio, hypothesis=new)
    return old
