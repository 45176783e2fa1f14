"""Align the reference text: word boundaries, time beside transcribing, and recovery."""

import time

import httpx
import numpy as np

from benchmarks import servers
from benchmarks.corpus import Clip, arguments, read_clips
from benchmarks.word_times import WORDS, boundary_errors_ms

CUT_WORDS = 60


def ask(server: servers.Server, clip: Clip, text: str | None = None) -> tuple[dict, float]:
    route, started = "alignments" if text else "transcriptions", time.perf_counter()
    form = WORDS | {"language": clip.language, "text": text or ""}
    files = {"file": clip.path.read_bytes()}
    answer = httpx.post(f"{server.url}/v1/audio/{route}", files=files, data=form, timeout=None)
    return answer.raise_for_status().json(), time.perf_counter() - started


def boundaries(server: servers.Server, clips: list[Clip]) -> None:
    errors: dict[str, list[float]] = {"transcript": [], "alignment": [], "of those, heard": []}
    for clip in clips:
        reference = clip.row["words"]
        words = ask(server, clip, " ".join(word["word"] for word in reference))[0]["words"]
        errors["transcript"] += boundary_errors_ms(reference, ask(server, clip)[0]["words"])
        errors["alignment"] += boundary_errors_ms(reference, words)
        heard = [word if word["probability"] else word | {"word": "unheard"} for word in words]
        errors["of those, heard"] += boundary_errors_ms(reference, heard)
    for name, found in errors.items():
        middle, high = np.percentile(found, [50, 90])
        print(f"{name}: {len(found) // 2} words, {middle:.0f} ms median, {high:.0f} p90")


def departures(server: servers.Server, clip: Clip, other: Clip) -> None:
    """Sixty words of another recording go into the script, and sixty of its own are left out."""

    def count(answer: dict) -> int:
        return sum("script" in warning for warning in answer.get("warnings", ()))

    own, third = clip.text.split(), len(clip.text.split()) // 3
    script = own[:third] + other.text.split()[100:][:CUT_WORDS] + own[third : 2 * third]
    (_, plain), (whole, took) = ask(server, clip), ask(server, clip, clip.text)
    changed, _ = ask(server, clip, " ".join(script + own[2 * third + CUT_WORDS :]))
    starts = {(word["word"], round(word["start"], 1)) for word in whole["words"]}
    kept = sum((word["word"], round(word["start"], 1)) in starts for word in changed["words"])
    print(
        f"{clip.path.name}: {took / plain:.2f} of the time of transcribing, {count(whole)} "
        f"departures. With two more: {count(changed)}, and {kept} of "
        f"{len(changed['words']) - CUT_WORDS} words keep their time"
    )


def main() -> None:
    given = arguments(__doc__).parse_args()
    clips = read_clips(given.speech)
    talks = [clip for clip in clips if clip.group.partition("/")[0] in (given.sets or ())]
    with servers.ours(given.model) as server:
        boundaries(server, [clip for clip in clips if clip.row.get("words")])
        for number, clip in enumerate(talks):
            departures(server, clip, talks[number - 1])


if __name__ == "__main__":
    main()
