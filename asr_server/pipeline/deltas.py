"""A live turn's results as text that is never retracted."""

from asr_server.messages import Outcome
from asr_server.pipeline.agreement import LocalAgreement
from asr_server.pipeline.excerpt import Excerpt, excerpt
from asr_server.pipeline.turn import Result
from asr_server.transcript import SAMPLE_RATE, Span, text_of

# Two decodings of nearly the same audio would agree on their mistakes too.
SAMPLES_BETWEEN_GUESSES = SAMPLE_RATE * 4 // 5


class Deltas:
    def __init__(self) -> None:
        self._agreement, self._sent = LocalAgreement(), Excerpt()  # of the current piece
        self._guessed_until = 0  # the end of the last partial result that counted
        self.text = ""  # all the deltas so far
        self.transcript = Excerpt()  # of the finished pieces, with any words that came too late
        self.outcome = Outcome()

    def add(self, result: Result) -> Excerpt:
        """What the result adds to the words that were sent."""
        opens_piece = not self._sent.text
        new = self._finish(result.outcome) if result.is_final else self._confirm(result)
        new = new.after(self.text) if opens_piece else new
        self.text += new.text
        return new

    def _confirm(self, partial: Result) -> Excerpt:
        is_early = partial.span.end < self._guessed_until + SAMPLES_BETWEEN_GUESSES
        if partial.outcome.is_doubted or is_early:
            return Excerpt()
        segments, self._guessed_until = partial.outcome.segments, partial.span.end
        agreed = self._agreement.confirm(text_of(segments), segments[-1].language)
        new = excerpt(segments, agreed, self._agreement.unconfirmed)
        self._sent += new
        return new

    def _finish(self, final: Outcome) -> Excerpt:
        self.outcome += final
        segments, text = final.segments, text_of(final.segments)
        new = excerpt(segments, self._agreement.finish(text))
        whole = self._sent + new
        if late := self._agreement.too_late(text):
            whole, times = excerpt(segments, text), Span(segments[0].start, segments[-1].end).times
            warning = f"Words in {times} were found too late to be sent in their place: "
            self.outcome += Outcome((), (warning + " ... ".join(late),))
        self.transcript += whole.after(self.transcript.text)
        self._agreement, self._sent = LocalAgreement(), Excerpt()
        return new
