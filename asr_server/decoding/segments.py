"""A window's accepted text as segments on the recording's timeline."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from asr_server.decoding import words
from asr_server.decoding.hypothesis import Decoded
from asr_server.transcript import Options, Segment, Span


def segments(
    decoded: Decoded, spans: Sequence[Span] | None, options: Options
) -> tuple[Segment, ...]:
    """One segment for each sentence if `spans` times the tokens, and else one for the window."""
    window, audio, hypothesis = decoded.window, decoded.audio, decoded.hypothesis
    untimed = words.group_tokens(hypothesis.tokens, options.replacements)
    if not untimed:
        return ()
    no_speech = audio.no_speech_prob
    whole = Segment(
        *window.extent(),
        text="".join(word.text for word in untimed),
        language=hypothesis.language,
        tokens=hypothesis.tokens,
        temperature=hypothesis.temperature,
        no_speech_prob=1 - window.speech_confidence if no_speech is None else no_speech,
        finish_reason=hypothesis.finish_reason,
        avg_logprob=hypothesis.logprob,
    )
    if spans is None:
        return (replace(whole, speech=tuple(window.in_recording(*s) for s in window.speech())),)
    timed = words.timed(untimed, hypothesis.tokens, spans, window)
    found = []
    for part in words.sentences(timed):
        first, *rest = timed[part]
        said = (replace(first, text=first.text.lstrip()), *rest)
        tokens = hypothesis.tokens[untimed[part][0].first : untimed[part][-1].last + 1]
        text = "".join(word.text for word in said)
        found.append(
            replace(
                whole,
                start=first.start,
                end=said[-1].end,
                text=text,
                tokens=tokens,
                words=said,
                avg_logprob=fmean(token.logprob for token in tokens),
            )
        )
    return tuple(found)
