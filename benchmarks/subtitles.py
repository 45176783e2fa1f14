"""What a subtitler would check, beside stable-ts's rules on the same words if that is installed."""

import json
from importlib.util import find_spec
from itertools import pairwise
from statistics import median

import regex

from asr_server.text.words import columns
from asr_server.transcript import seconds
from asr_server.transcripts.formats import stored
from asr_server.transcripts.formats.cues import cues
from asr_server.transcripts.formats.layout import CueLimits
from benchmarks import servers
from benchmarks.corpus import arguments, by_folder, read_clips
from benchmarks.load import measure

# Written apart from the product's list. "that", "like" and "her" are left out, as mostly pronouns
# and verbs at the end of a line.
LEADING = regex.compile(
    r"\b(an?|the|my|your|his|its|our|their|and|but|or|nor|so|because|if|although|while|when|than|as"
    r"|of|to|in|on|at|for|with|from|by|about|into|over|under|after|before|through|between)$",
    regex.I,
)
BAD_START = regex.compile(r"[\p{Line_Break=CJ}\p{Line_Break=CL}\p{Line_Break=EX}\p{M}]")

Cues = list[tuple[float, float, list[str]]]


def ours(answer: dict) -> Cues:
    found = cues(stored.read(json.dumps(answer).encode()), CueLimits())
    return [(seconds(cue.start), seconds(cue.end), list(cue.lines)) for cue in found]


def stable_ts(answer: dict) -> Cues:
    """Its default regrouping, and then its own splitting into cues of two lines."""
    from stable_whisper.result import WhisperResult

    words = [word for segment in answer["segments"] for word in segment.get("words", ())]
    if not words:
        return []
    result = WhisperResult([words]).regroup().split_by_length(84).split_by_duration(7)
    result.split_by_length(42, newline=True)
    return [
        (s.start, s.end, [*map(str.strip, s.text.strip().split("\n"))]) for s in result.segments
    ]


def report(name: str, files: list[Cues]) -> None:
    every = [cue for file in files for cue in file]
    lines = [line for *_, own in every for line in own]
    pairs = [sorted(map(columns, own)) for *_, own in every if len(own) == 2]
    speeds = [sum(map(columns, own)) / max(0.01, end - start) for start, end, own in every]
    shares = {
        "gap under 80 ms": [b[0] - a[1] < 0.0795 for file in files for a, b in pairwise(file)],
        "under 1 s": [end - start < 0.9995 for start, end, _ in every],
        "over 17 a second": [speed > 17.05 for speed in speeds],
        "over 21": [speed > 21 for speed in speeds],
        "too wide": [columns(line) > 42 for line in lines],
        "leading word": [bool(LEADING.search(line)) for line in lines],
        "or with a comma": [bool(LEADING.search(line.rstrip(","))) for line in lines],
        "bad start": [bool(BAD_START.match(line)) for line in lines],
        "one line under half the other": [2 * short < long for short, long in pairs],
    }
    figures = [f"{label} {100 * sum(of) / max(1, len(of)):.1f}%" for label, of in shares.items()]
    balance = median([short / long for short, long in pairs] or [1])
    print(
        f"  {name}: {len(every)} cues, {len(lines)} lines, balance {balance:.2f}",
        *figures,
        sep="; ",
    )


def main() -> None:
    given = arguments(__doc__).parse_args()
    with servers.ours(given.model) as server:
        for name, clips in by_folder(read_clips(given.speech), given.sets).items():
            asked = {"response_format": "verbose_json"}
            answers = measure(
                server.url, clips, 8, lambda c, a=asked: a | {"language": c.language}
            ).answers
            print(name)
            for rules in [ours, *[stable_ts] * bool(find_spec("stable_whisper"))]:
                report(rules.__name__, list(map(rules, answers)))


if __name__ == "__main__":
    main()
