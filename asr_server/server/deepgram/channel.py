"""One channel of a stream: a live session's events, as Deepgram's messages."""

from collections import Counter
from collections.abc import Iterator

from asr_server.messages import Outcome, wordless_warnings
from asr_server.pipeline import live
from asr_server.pipeline.turn import Result, Turn
from asr_server.server.deepgram import bodies
from asr_server.server.deepgram.bodies import Body
from asr_server.server.deepgram.query import Query
from asr_server.server.errors import describe
from asr_server.transcript import SAMPLE_RATE, Span, seconds


def error_message(error: Exception) -> Body:
    detail = describe(error)[1]["error"]
    return {"type": "Error", "variant": detail["code"] or "error", "description": detail["message"]}


class Channel:
    def __init__(self, index: list[int], query: Query, request_id: str) -> None:
        """`index` is its number, and the number of channels."""
        self._index, self._query, self._request_id = index, query, request_id
        self._fixed_until = 0  # the sample at which the last final result ended
        self._last_word_end: int | None = None  # until UtteranceEnd has told of it
        self._finalized: Counter[Turn] = Counter()  # the Finalize messages that a turn answers
        self._is_open = False  # text has been sent, and no end of speech after it
        self.model = ""
        self.warnings: list[str] = []  # for the next result

    def messages(self, event: live.Event) -> Iterator[Body]:
        match event:
            case live.SpeechStarted(_, sample, padding) if self._query.vad_events:
                start = seconds(sample + padding)
                yield {"type": "SpeechStarted", "channel": self._index, "timestamp": start}
            case live.Heard(turn, result):
                if (segments := result.outcome.segments) and not self._is_open:
                    yield from self.quiet_until(segments[0].start)
                is_asked = result.ends_turn and self._finalized[turn] > 0
                self._finalized[turn] -= is_asked
                yield self._results(result, is_asked)
            case live.Completed(turn) | live.Failed(turn):
                if isinstance(event, live.Failed):
                    self._is_open = True  # a client may be waiting for the end of its speech
                    yield error_message(event.error)
                for is_asked in [True] * self._finalized.pop(turn, 0) or [False] * self._is_open:
                    yield self._nothing(is_asked)

    def finalize(self, last: Turn | None) -> Iterator[Body]:
        """Answer a Finalize with the end of the `last` unfinished turn, or else at once."""
        if last:
            self._finalized[last] += 1
        else:
            yield self._nothing(from_finalize=True)

    def quiet_until(self, sample: int) -> Iterator[Body]:
        """Note that no word starts before this sample."""
        wait, end = self._query.utterance_end_ms, self._last_word_end
        if wait and end is not None and sample - end >= wait * SAMPLE_RATE // 1000:
            self._last_word_end = None
            yield {"type": "UtteranceEnd", "channel": self._index, "last_word_end": seconds(end)}

    def _nothing(self, from_finalize: bool) -> Body:
        now = Span(self._fixed_until, self._fixed_until)
        return self._results(Result(Outcome(), now, True, True), from_finalize)

    def _results(self, result: Result, from_finalize: bool) -> Body:
        outcome, start = result.outcome, max(self._fixed_until, result.span.start)
        end, warnings = max(start, result.span.end), self.warnings
        self._is_open, self.warnings = not result.ends_turn, []
        if result.is_final:
            self._fixed_until = end
            warnings += [*outcome.warnings, *wordless_warnings(outcome.wordless)]
        if result.is_final and outcome.segments:
            self._last_word_end = outcome.segments[-1].end
        writers = (segment.model for segment in outcome.segments if segment.model)
        id, about = bodies.model_of(next(writers, self.model))
        named = {"request_id": self._request_id, "model_uuid": id, "model_info": about}
        return {
            "type": "Results",
            "channel_index": self._index,
            "start": seconds(start),
            "duration": seconds(end - start),
            "is_final": result.is_final,
            "speech_final": result.ends_turn and self._query.endpointing != "false",
            "from_finalize": from_finalize,
            "channel": {"alternatives": [bodies.alternative(outcome.segments, self._query)]},
            "metadata": bodies.with_warnings(named, warnings),
        }
