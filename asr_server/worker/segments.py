"""A window's accepted text as segments on the recording's timeline."""

from collections.abc import Sequence
from dataclasses import replace

from asr_server.families.base import Encoded
from asr_server.transcript import Options, Segment, Span
from asr_server.window import Window
from asr_server.worker import words
from asr_server.worker.checks import Attempt


def segments(
    window: Window,
    audio: Encoded,
    attempt: Attempt,
    spans: Sequence[Span] | None,
    options: Options,
) -> tuple[Segment, ...]:
    """A segment a sentence where `spans` times the tokens, and else one for the window."""
    spelt = words.spell(attempt.tokens, options.replacements)
    if not spelt:
        return ()
    no_speech = audio.no_speech_prob
    whole = Segment(
        *window.extent(),
        text="".join(word.text for word in spelt),
        language=attempt.language,
        tokens=attempt.tokens,
        temperature=attempt.temperature,
        no_speech_prob=1 - window.speech_confidence if no_speech is None else no_speech,
        finish_reason=attempt.finish_reason,
        speaker=window.speaker,
    )
    if spans is None:
        return (replace(whole, speech=tuple(window.in_recording(*s) for s in window.speech())),)
    timed = words.timed(spelt, attempt.tokens, spans, window)
    found = []
    for part in words.sentences(timed):
        first, *rest = timed[part]
        said = (replace(first, text=first.text.lstrip()), *rest)
        tokens = attempt.tokens[spelt[part][0].first : spelt[part][-1].last + 1]
        text = "".join(word.text for word in said)
        found.append(
            replace(
                whole, start=first.start, end=said[-1].end, text=text, tokens=tokens, words=said
            )
        )
    return tuple(found)
