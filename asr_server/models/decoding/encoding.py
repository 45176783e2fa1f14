"""What the checks on a window's text need to know of any model."""

from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoding:
    """The encoder's output for one window. It is reused for every decoding of that window."""

    languages: dict[str, float] = field(default_factory=dict)  # probabilities, where it can tell
    no_speech_prob: float | None = None
    short: bool = False  # computed with a short context, or with paired rows
    paired: bool = False  # each row stands for two


@dataclass(frozen=True)
class Thresholds:
    """Where a family's text becomes suspect. These defaults were measured with Whisper."""

    # Mean log-probabilities of a hypothesis's tokens.
    low_logprob: float = -1.0
    fluent_logprob: float = -0.8
    brief_logprob: float = -0.7  # that a brief stretch needs, since it gets no second try
    # The no-speech probability above which the model votes for noise.
    no_speech_over_clear: float = 0.6
    no_speech_over_unclear: float = 0.5
    near_no_speech: float = 0.4  # a short context understates the probability by up to 0.2
    # Turbo's top language has 0.9 or more for speech in loud noise, and 0.7 or less for noise.
    language_of_speech: float = 0.8
    fewest_tokens_per_second: float = 1.2  # of detected speech; slow English has about 2.5
