"""Decode a window, and apply remedies until no fault is left or none applies."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from asr_server.audio.window import Window
from asr_server.models.decoding import hints
from asr_server.models.decoding.diagnose import Fault
from asr_server.models.decoding.encoding import Encoding
from asr_server.models.decoding.hypothesis import Decoded, Hypothesis
from asr_server.models.decoding.language import Choices
from asr_server.models.decoding.passes import Passes
from asr_server.models.decoding.recount import SHORTEST_RUN, recounted
from asr_server.models.decoding.spelling_out import has_unsure_digits, spelt_out
from asr_server.options import Priority
from asr_server.sampling import SamplingRequest
from asr_server.text.digit_strings import longest_run

BUDGET = 64  # decodings that remedies may add for one window, its halves included
SHORTEST_SPLIT_SECONDS = 4
GAIN_FROM_HALVES = 1.2  # times the tokens of a finished hypothesis, for halves to replace it
LITTLE_PADDING_SECONDS = 15  # a window this long that loops does so with the full context too
OPENING_TOKENS = 4
LAST_RESORT = SamplingRequest(temperature=0.4, seed=0)  # seeded, so that a file has one text


@dataclass(frozen=True)
class Case:
    """What a remedy is given."""

    passes: Passes
    decoded: Decoded
    faults: Fault
    budget: int
    choices: Choices | None  # of language, where they differ from the recording's

    @property
    def is_partial(self) -> bool:
        return self.passes.options.priority is Priority.PARTIAL


class Remedy(NamedTuple):
    applies: Callable[[Case], object]
    # It returns a decoding to diagnose again, or else the window's final pieces.
    apply: Callable[[Case], Awaitable[Decoded | list[Decoded]]]
    cost: int = 0  # in decodings


async def decode_window(
    passes: Passes,
    window: Window,
    audio: Encoding,
    budget: int = BUDGET,
    choices: Choices | None = None,
) -> list[Decoded]:
    """The window's final hypothesis, or several if it had to be split."""
    decoded, untried = await passes.first_decoding(window, audio, choices), list(passes.remedies)
    while True:
        faults = passes.diagnose(decoded)
        case = Case(passes, decoded, faults, budget, choices)
        remedy = next((r for r in untried if r.cost <= budget and r.applies(case)), None)
        if remedy is None:
            return [replace(decoded, hypothesis=decoded.hypothesis.without_loop())]
        result = await remedy.apply(case)
        if isinstance(result, list):
            return result
        # Each remedy is tried once for each encoding.
        left = untried if result.audio is decoded.audio else passes.remedies
        untried = [each for each in left if each != remedy]
        decoded, budget = result, budget - remedy.cost


async def _use_full_context(case: Case) -> Decoded:
    """Encode again with the full context.

    A short context can mislead the model, and understates its no-speech probability.
    """
    return await _encode_again(case, full_context=True)


async def _unpair(case: Case) -> Decoded:
    return await _encode_again(case, full_context=False)


async def _encode_again(case: Case, full_context: bool) -> Decoded:
    passes, window = case.passes, case.decoded.window
    passes.counts["retries"] += 1
    audio = await passes.encode(window, full_context)
    return await passes.first_decoding(window, audio, case.choices)


async def _check_hints(case: Case) -> Decoded:
    """Hints can make a model recite them, or skip speech. A decoding without them shows that."""
    passes, window, hinted = case.passes, case.decoded.window, case.decoded.hypothesis
    options = passes.hinted(window, hinted.language)
    suspect = case.faults & Fault.SUSPECT or hints.may_be_echo(hinted, options)
    if not suspect and not await _may_skip_opening(case):
        return case.decoded
    passes.counts["retries"] += 1
    plain = await passes.decode(window, case.decoded.audio, passes.unhinted, hinted.language)
    keep = hints.confirms(plain, hinted, options)
    return case.decoded if keep else replace(case.decoded, hypothesis=plain)


async def _may_skip_opening(case: Case) -> bool:
    """Whether the first few tokens differ when the hints are left out."""
    passes, decoded, language = case.passes, case.decoded, case.decoded.hypothesis.language
    if not passes.continues_text(language):
        return False
    greedy = replace(passes.unhinted, **vars(SamplingRequest()))
    opening = await passes.decode(
        decoded.window, decoded.audio, greedy, language, most_tokens=OPENING_TOKENS
    )
    return not hints.opens_with(decoded.hypothesis, opening.text)


async def _drop_partial(case: Case) -> list[Decoded]:
    """Give no text.

    A partial result is not worth a retry, because a better one follows within a second.
    """
    return []


async def _drop_noise(case: Case) -> list[Decoded]:
    return [replace(case.decoded, is_noise=True)]


async def _split_in_halves(case: Case) -> Decoded | list[Decoded]:
    passes, window = case.passes, case.decoded.window

    async def decode(half: Window) -> list[Decoded]:
        budget = (case.budget - 2) // 2
        return await decode_window(passes, half, await passes.encode(half), budget, case.choices)

    passes.counts["retries"] += 1
    halves = [
        half for half in window.halves() if half.is_speech.any() or not window.is_speech.any()
    ]
    pieces = [piece for found in await passes.gather(map(decode, halves)) for piece in found]
    kept = [p.hypothesis for p in pieces if p.hypothesis.has_words and not p.is_noise]
    needed = GAIN_FROM_HALVES * len(case.decoded.hypothesis.tokens)
    better = case.faults & Fault.UNFINISHED or sum(len(found.tokens) for found in kept) > needed
    return pieces if better else case.decoded


async def _allow_repetition(case: Case) -> Decoded:
    """People do repeat themselves. If the speaker did, the model stops when the speaker does."""
    return replace(case.decoded, hypothesis=await _decode_again(case, stop_loops=False))


async def _raise_temperature(case: Case) -> Decoded:
    sampled = await _decode_again(case, sampling=LAST_RESORT)
    is_good = sampled.complete and sampled.logprob > case.passes.thresholds.low_logprob
    return replace(case.decoded, hypothesis=sampled) if is_good else case.decoded


async def _decode_again(
    case: Case, sampling: SamplingRequest | None = None, stop_loops: bool = True
) -> Hypothesis:
    passes, decoded = case.passes, case.decoded
    passes.counts["retries"] += 1
    options = replace(passes.unhinted, **vars(sampling)) if sampling else passes.unhinted
    language = decoded.hypothesis.language
    return await passes.decode(decoded.window, decoded.audio, options, language, stop_loops)


def _has_hints(case: Case) -> bool:
    hinted = case.passes.hinted(case.decoded.window, case.decoded.hypothesis.language)
    return hinted != case.passes.unhinted


def _can_split(case: Case) -> bool:
    return case.decoded.window.seconds >= SHORTEST_SPLIT_SECONDS


def _needs_spelling_out(case: Case) -> bool:
    """A caller's own hints are not put aside for it."""
    passes = case.passes
    is_free = passes.continues_prompt and passes.options == passes.unhinted and not case.is_partial
    return is_free and bool(case.faults & Fault.DIGITS) and has_unsure_digits(case.decoded)


def _has_run_of_digits(case: Case) -> bool:
    strings = case.decoded.hypothesis.digit_strings
    return not case.is_partial and longest_run(strings) >= SHORTEST_RUN


def _needs_all_rows(case: Case) -> bool:
    """Pairing costs digits, which no context can put right."""
    return case.decoded.audio.paired and bool(
        case.faults & Fault.UNSURE or (case.faults & Fault.DIGITS and not case.is_partial)
    )


def _needs_full_context(case: Case) -> bool:
    """Whether the short context may be at fault.

    Text that is only unsure comes out much the same with it. Then it is only to find noise.
    """
    window, audio = case.decoded.window, case.decoded.audio
    if not audio.short or (case.faults & Fault.LOOP and window.seconds >= LITTLE_PADDING_SECONDS):
        return False
    may_be_noise = (
        audio.no_speech_prob is None or audio.no_speech_prob > case.passes.thresholds.near_no_speech
    )
    return bool(case.faults & Fault.SUSPECT or (case.faults & Fault.UNSURE and may_be_noise))


DROP_NOISE = Remedy(
    lambda c: c.faults & Fault.NOISE and c.passes.options.detection.enabled, _drop_noise
)
RECOUNT = Remedy(_has_run_of_digits, lambda c: recounted(c.passes, c.decoded), 1)
SPLIT = Remedy(lambda c: c.faults & Fault.INCOMPLETE and _can_split(c), _split_in_halves, 2)

# For a model with a text decoder.
REMEDIES = (
    Remedy(lambda c: c.is_partial and _needs_full_context(c), _drop_partial),
    Remedy(_needs_full_context, _use_full_context, 1),
    Remedy(_needs_all_rows, _unpair, 1),
    Remedy(_has_hints, _check_hints, 2),
    Remedy(lambda c: c.faults & Fault.SUSPECT and c.is_partial, _drop_partial),
    DROP_NOISE,
    Remedy(_needs_spelling_out, lambda c: spelt_out(c.passes, c.decoded), 1),
    RECOUNT,
    SPLIT,
    Remedy(lambda c: c.faults & Fault.LOOP, _allow_repetition, 1),
    Remedy(lambda c: c.faults & (Fault.UNFINISHED | Fault.EMPTY), _raise_temperature, 1),
)
