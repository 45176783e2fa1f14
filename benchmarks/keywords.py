"""What keywords are worth: each clip is given the `rare_words` of its manifest row.

Then each also gets a long list of words that nobody says, to see what that costs and invents. It
is sent as JSON in one part, since a thousand parts take the client and the server 0.1 s.
"""

import json
import random
import re

from asr_server.transcripts.scoring import units
from benchmarks import servers
from benchmarks.compare import HALVES
from benchmarks.corpus import arguments, grouped, pooled, read_clips
from benchmarks.load import measure

UNSAID, ROUNDS = 1000, 2


def missed(clips, texts):
    return {
        (clip.path, word)
        for clip, text in zip(clips, texts, strict=True)
        for word in clip.row.get("rare_words", [])
        if not set(units(word, clip.language)) <= set(units(text, clip.language))
    }


def long_words(texts) -> set[str]:
    return set(re.findall(r"[a-z]{6,}", " ".join(texts).lower()))


def report(url: str, clips, others) -> str:
    def run(keywords):
        return measure(url, clips, 16, lambda c: {"language": "en", "keywords[]": keywords(c)})

    plain, hinted = run(lambda clip: []), run(lambda clip: clip.row["rare_words"])
    before, after = missed(clips, plain.texts), missed(clips, hinted.texts)
    rates = [pooled(clips, each.texts)["WER"].percent for each in (plain, hinted)]
    candidates = sorted(long_words(c.text for c in others) - long_words(c.text for c in clips))
    unsaid = random.Random(0).sample(candidates, min(UNSAID, len(candidates)))
    pairs = [(run(lambda clip: []), run(lambda clip: json.dumps(unsaid))) for _ in range(ROUNDS)]
    cost = sum(b.wall_seconds for _, b in pairs) / sum(a.wall_seconds for a, _ in pairs) - 1
    invented = (long_words(pairs[0][1].texts) - long_words(plain.texts)) & set(unsaid)
    return (
        f"{len(before - after)} of {len(before)} missed words found, {len(after - before)} newly "
        f"missed; WER from {rates[0]:.2f} to {rates[1]:.2f}. {len(unsaid)} unsaid words add "
        f"{cost:.0%} to the time, and these are invented: {sorted(invented)}"
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--half", choices=HALVES, default="all")
    given = parser.parse_args()
    every = read_clips(given.speech)
    english = [clip for clip in every if clip.language == "en"]
    with servers.ours(given.model) as server:
        for name, clips in grouped(every, given.sets).items():
            if all("rare_words" in clip.row for clip in clips):
                print(f"{name}: {report(server.url, clips[HALVES[given.half]], english)}")


if __name__ == "__main__":
    main()
