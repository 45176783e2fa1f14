"""A second opinion on unsure digits, in which the model is led to write each as a word.

Left alone, Whisper packs several digits into a token, and then skips or invents some.
"""

from dataclasses import replace

from asr_server.models.decoding.hypothesis import Decoded
from asr_server.models.decoding.passes import Passes
from asr_server.text.numbers import digits_of

PROMPT = "It is three, nine, two, six, six, eight, zero, five."  # it was measured in English only
SURE_LOGPROB, LEAST_GAIN = -0.25, 0.08  # means over the tokens
# With fewer digits, that mean says little about them, and the prompt would sway other words.
FEWEST_DIGITS_PER_SECOND = 0.7
MOST_WORDS_PER_SECOND = 1.5  # in a text that trails off before its digits
ECHO_DIGITS = 3


def has_unsure_digits(decoded: Decoded) -> bool:
    hypothesis, seconds = decoded.hypothesis, decoded.window.speech_seconds
    if hypothesis.language != "en" or (hypothesis.complete and hypothesis.logprob > SURE_LOGPROB):
        return False
    if (
        hypothesis.text.endswith("...")
        and len(hypothesis.text.split()) < MOST_WORDS_PER_SECOND * seconds
    ):
        return True
    return len(digits_of(hypothesis.text, "en")) >= max(3, FEWEST_DIGITS_PER_SECOND * seconds)


async def spelt_out(passes: Passes, decoded: Decoded) -> Decoded:
    """The new decoding, if it is sure of other digits."""
    window, old = decoded.window, decoded.hypothesis
    passes.counts["retries"] += 1
    audio = await passes.encode(window, full_context=True) if decoded.audio.short else decoded.audio
    new = await passes.decode(window, audio, replace(passes.unhinted, prompt=PROMPT), "en")
    before, after, prompted = (digits_of(text, "en") for text in (old.text, new.text, PROMPT))
    pieces = (prompted[at : at + ECHO_DIGITS] for at in range(len(prompted) - ECHO_DIGITS + 1))
    is_echo = any(piece in after and piece not in before for piece in pieces)
    least = max(SURE_LOGPROB, old.logprob + LEAST_GAIN) if old.complete else SURE_LOGPROB
    is_better = new.complete and new.logprob > least and after not in ("", before) and not is_echo
    return Decoded(window, audio, new) if is_better else decoded
