"""Each person's words, from two channels that bleed into each other, beside the same with no bleed.

A sentence that is doubled, invented or given to the wrong person counts as errors for that person.
"""

import io
from collections import defaultdict

import numpy as np
import soundfile

from asr_server.transcript import SAMPLE_RATE
from asr_server.transcripts.scoring import Score, score
from benchmarks import servers
from benchmarks.corpus import arguments
from benchmarks.dialogues import HALVES, HISS, Said, track, voices_in, with_bleed
from benchmarks.speakers import ask


def scored(server: servers.Server, said: list[Said], channels: np.ndarray) -> tuple[Score, bool]:
    """The errors of both people, and whether there were just those two."""
    soundfile.write(file := io.BytesIO(), channels.T, SAMPLE_RATE, format="FLAC")
    found = ask(server, file.getvalue(), response_format="diarized_json", language="en")["segments"]
    total = Score()
    for letter, first in zip("AB", said, strict=False):
        right = " ".join(each.text for each in said if each.speaker == first.speaker)
        total += score(right, " ".join(s["text"] for s in found if s["speaker"] == letter), "en")
    return total, {segment["speaker"] for segment in found} == set("AB")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--speaker-model", default="campplus")
    parser.add_argument("--half", choices=HALVES, default="report")
    parser.add_argument("--count", type=int, default=32)
    given = parser.parse_args()
    voices, totals, exact = voices_in(given.speech, given.half), defaultdict(Score), 0
    with servers.ours(given.model, {"ASR_SPEAKER_MODEL": given.speaker_model}) as server:
        print(f"{given.model} on {servers.cpu_name()}", flush=True)
        for number in range(given.count):
            said, channels, kind = with_bleed(voices, number)
            apart = np.stack([track(said, each.speaker) for each in said[:2]])
            apart += np.random.default_rng(number).normal(0, HISS, apart.shape)
            (bled, is_exact), (clean, _) = (scored(server, said, c) for c in (channels, apart))
            print(f"{kind}: {bled.errors} errors, and {clean.errors} with no bleed", flush=True)
            group = "At once" if "overlap" in kind else "In turn"
            totals[group] += bled
            totals[f"{group}, with no bleed"] += clean
            exact += is_exact
    for group, total in totals.items():
        print(f"{group}: WER {total.percent:.1f}% of {total.length} words")
    print(f"Exactly two speakers: {exact} of {given.count}")


if __name__ == "__main__":
    main()
