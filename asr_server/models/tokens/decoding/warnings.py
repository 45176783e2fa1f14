"""The warnings for speech whose text is missing or suspect. Each gives the times."""

from collections.abc import Sequence

from asr_server.models.tokens.decoding.coverage import Flaw
from asr_server.models.tokens.decoding.diagnose import Fault, diagnose, doubts_language
from asr_server.models.tokens.decoding.hypothesis import Decoded
from asr_server.options import Options

_FOR_FLAW = {
    "missing": "Words may be missing from {}: speech was detected, but gave no reliable text.",
    "crowded": "The text for {} may have more words than were spoken.",
    "unsure": "The text for {} may be wrong: it took a second try, and the model is unsure of it.",
    "foreign": "The text for {} may be invented: the speech seems to be in another language.",
}


def for_window(decoded: Decoded, options: Options, is_checked: bool) -> tuple[str, ...]:
    """The coverage check tells exactly where words are too few or too many, if it was run."""
    window, hypothesis = decoded.window, decoded.hypothesis
    if not hypothesis.has_words and not window.is_speech.any():
        return ()  # speech detection is off, and neither it nor the model found speech
    if decoded.is_noise:
        return (f"The sound in {window.times} was taken for noise, and left out.",)
    faults = diagnose(window, decoded.audio, hypothesis)
    if faults & Fault.UNFINISHED:
        return (
            f"The text for {window.times} may be wrong or cut short: the model did not come to an "
            f"end, even on retries (finish reason: {hypothesis.finish_reason}).",
        )
    if not hypothesis.has_words or (not is_checked and faults & Fault.SPARSE):
        return (f"Words may be missing from {window.times}: little text came of it.",)
    if faults & Fault.DENSE and not is_checked:
        return (_FOR_FLAW["crowded"].format(window.times),)
    if faults & Fault.NOISE and not options.detection.enabled:
        return (f"The text for {window.times} may be invented: the sound seems to be noise.",)
    if faults & Fault.UNSURE and doubts_language(decoded.audio):
        return (f"The text for {window.times} may be invented: the model is unsure of it.",)
    return ()


def for_flaws(flaws: Sequence[Flaw]) -> list[str]:
    listed = {kind: [flaw.times for flaw in flaws if flaw.kind == kind] for kind in _FOR_FLAW}
    return [_FOR_FLAW[kind].format(", ".join(times)) for kind, times in listed.items() if times]
