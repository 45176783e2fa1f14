"""How far word times are from a reference, and what asking for them costs.

Scored on recordings whose manifest rows have `words`, each with a word, a start and an end.
"""

import re

import numpy as np
from rapidfuzz.distance import Levenshtein

from benchmarks import servers
from benchmarks.corpus import arguments, grouped, read_clips
from benchmarks.load import measure

WORDS = {"response_format": "verbose_json", "timestamp_granularities[]": "word"}


def boundary_errors_ms(reference, found):
    """Start and end errors of the words that match, in order and in spelling."""
    spelt = ([re.sub(r"\W", "", w["word"].lower()) for w in words] for words in (reference, found))
    return [
        1000 * abs(reference[block.a + n][edge] - found[block.b + n][edge])
        for block in Levenshtein.editops(*spelt).as_matching_blocks()
        for n in range(block.size)
        for edge in ("start", "end")
    ]


def main() -> None:
    given = arguments(__doc__).parse_args()
    clips = read_clips(given.speech)
    timed = [clip for clip in clips if clip.row.get("words")]
    if not timed:
        raise SystemExit("No row of the manifests has reference `words`.")
    with servers.ours(given.model) as server:
        answers = measure(server.url, timed, 4, lambda c: WORDS | {"language": c.language}).answers
        errors = [
            error
            for clip, answer in zip(timed, answers, strict=True)
            for error in boundary_errors_ms(clip.row["words"], answer["words"])
        ]
        median, high = np.percentile(errors, [50, 90])
        total = sum(len(clip.row["words"]) for clip in timed)
        print(
            f"{len(errors) // 2} of {total} words matched: {median:.0f} ms median, {high:.0f} p90"
        )
        for name, chosen in grouped(clips, given.sets).items():
            plain = measure(server.url, chosen, 16).wall_seconds
            words = measure(server.url, chosen, 16, lambda clip: WORDS).wall_seconds
            print(f"{name}: words cost {100 * (words / plain - 1):.0f}% more time")


if __name__ == "__main__":
    main()
