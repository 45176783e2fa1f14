"""A caller's prompt and keywords: notice when they mislead a model."""

from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein
from rapidfuzz.utils import default_process

from asr_server.models.decoding.diagnose import repeats
from asr_server.models.decoding.hypothesis import Hypothesis
from asr_server.options import Options
from asr_server.text.words import bare, split_words

ECHO_SHARE = 0.6  # of a hypothesis's words; with more from the hints, it may only recite them
# A hinted hypothesis needs this likeness to the plain one, in percent, and this relative length.
LEAST_LIKENESS, LEAST_LENGTH = 55, 0.75
OPENING_LIKENESS = 65  # percent, between skipped words and the hints


def may_be_echo(hypothesis: Hypothesis, options: Options) -> bool:
    """Whether most of the words come from the hints. They may still have been spoken."""
    hinted = set(_bare_words(" ".join([options.prompt, *options.keywords])))
    written = _bare_words(hypothesis.text)
    return sum(word in hinted for word in written) > ECHO_SHARE * len(written)


def opens_with(hypothesis: Hypothesis, opening: str) -> bool:
    return bare(hypothesis.text).startswith(bare(opening))


def confirms(plain: Hypothesis, hinted: Hypothesis, options: Options) -> bool:
    """Whether the decoding without hints has much the same words, apart from their spelling."""
    if not plain.complete:
        return hinted.complete
    return (
        hinted.complete
        and fuzz.ratio(plain.text, hinted.text, processor=default_process) > LEAST_LIKENESS
        and len(hinted.text) > LEAST_LENGTH * len(plain.text)
        and (repeats(plain) or not repeats(hinted))
        and not _skips_opening(plain, hinted, options)
    )


def _skips_opening(plain: Hypothesis, hinted: Hypothesis, options: Options) -> bool:
    """Whether the hinted text lacks an opening that is like the hints.

    Whisper skips speech that opens with the hints' words, as if it had written them already.
    """
    words, written = split_words(plain.text), bare(hinted.text)
    count = min(
        range(len(words) + 1),
        key=lambda count: Levenshtein.distance(bare("".join(words[count:])), written),
    )
    skipped = bare("".join(words[:count]))
    hints = bare("".join([*options.keywords, options.prompt]))
    return fuzz.partial_ratio(skipped, hints) > OPENING_LIKENESS


def _bare_words(text: str) -> list[str]:
    return [default_process(word) for word in split_words(text)]
