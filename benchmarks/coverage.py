"""How much speech is lost in seeded mixtures and in the sets, with and without the check."""

import math
import random
import re
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from rapidfuzz.distance import Levenshtein

from asr_server.transcripts.scoring import metric_for, units
from benchmarks import servers
from benchmarks.corpus import Clip, arguments, read_clips
from benchmarks.load import Measured, measure
from benchmarks.mixtures import KINDS, Mixture, found, mix

SENTENCE_SECONDS, CANDIDATES = (2.5, 8), 80
PART_SECONDS = 200  # of audio, for each turn of a server


def language_of(clip: Clip) -> dict[str, str]:
    return {"language": clip.language or ""}


def sentences(url: str, clips: list[Clip], seed: int) -> list[Clip]:
    """Some that the model gets right alone, so that what is measured is the loss from mixing."""
    low, high = SENTENCE_SECONDS
    fitting = [c for c in clips if low <= c.seconds <= high and len(c.text) > 20]
    chosen = random.Random(seed).sample(fitting, min(CANDIDATES, len(fitting)))
    texts = measure(url, chosen, 16, language_of).texts
    return [clip for clip, text in zip(chosen, texts, strict=True) if found([clip], text)[0]]


def tally(mixture: Mixture, answer: dict) -> Counter[str]:
    spans = re.findall(r"([\d.]+)-([\d.]+) s", " ".join(answer.get("warnings") or ()))
    counts = Counter(planted=len(mixture.planted))
    present = found([planted.clip for planted in mixture.planted], answer["text"])
    for planted, is_present in zip(mixture.planted, present, strict=True):
        # Copies of a sentence cannot be told apart, so a warning for any of them counts.
        copies = [other for other in mixture.planted if other.clip is planted.clip]
        warned = any(float(a) < p.end and p.start < float(b) for a, b in spans for p in copies)
        counts["present" if is_present else "warned" if warned else "silent"] += 1
    return counts


def edits(clips: list[Clip], texts: list[str]) -> str:
    counts = Counter()
    for clip, text in zip(clips, texts, strict=True):
        expected, given = (
            units(t, clip.language, metric_for(clip.text)) for t in (clip.text, text)
        )
        counts.update([edit.tag for edit in Levenshtein.editops(expected, given)])
        counts["length"] += len(expected)
    deleted, inserted, replaced = (
        100 * counts[tag] / counts["length"] for tag in ("delete", "insert", "replace")
    )
    errors = deleted + inserted + replaced
    return f"errors {errors:.2f}%, deletions {deleted:.2f}%, insertions {inserted:.2f}%"


def report_mixtures(name: str, mixtures: list[Mixture], result: Measured) -> None:
    for kind in (*KINDS, None):
        pairs = [p for p in zip(mixtures, result.answers, strict=True) if kind in (None, p[0].kind)]
        counts = sum((tally(*pair) for pair in pairs), Counter())
        shares = ", ".join(
            f"{100 * counts[key] / counts['planted']:.1f}% {key}"
            for key in ("present", "warned", "silent")
        )
        errors = edits([m.clip for m, _ in pairs], [answer["text"] for _, answer in pairs])
        print(f"{name}, {kind or 'all'}: of {counts['planted']} sentences, {shares}; {errors}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--mixtures", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3, help="for each of --sets")
    parser.add_argument("--peers", type=Path, help="an environment with faster-whisper")
    parser.add_argument("--beside", metavar="MODEL", help="another model, on the same mixtures")
    given = parser.parse_args()
    clips = read_clips(given.speech)
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        contestants = {
            "check on": servers.ours(given.model),
            "check off": servers.ours(given.model, {"ASR_CHECK_COVERAGE": "false"}),
        }
        if given.beside:
            contestants[given.beside] = servers.ours(given.beside)
        if given.peers:
            contestants["faster-whisper"] = servers.faster_whisper(given.peers, given.model, 2)
        urls = {name: running.enter_context(server).url for name, server in contestants.items()}
        for url in urls.values():  # a first request may be slow
            measure(url, [min(clips, key=lambda clip: abs(clip.seconds - 10))], 1, language_of)
        if given.mixtures:
            english, foreign = (
                sentences(
                    urls["check off"], [c for c in clips if (c.language == "en") == en], given.seed
                )
                for en in (True, False)
            )
            mixtures = [mix(n, given.seed, english, foreign, folder) for n in range(given.mixtures)]
            for name, url in urls.items():
                result = measure(url, [mixture.clip for mixture in mixtures], 16, language_of)
                report_mixtures(name, mixtures, result)
        for group in given.sets or ():
            chosen = [clip for clip in clips if group in (clip.group, clip.path.parent.name)]
            compare(group, chosen, urls, given.rounds)


def compare(group: str, clips: list[Clip], urls: dict[str, str], rounds: int) -> None:
    """The servers take turns, part by part, so that a slow spell of the machine hits them all."""
    count = min(len(clips), math.ceil(sum(clip.seconds for clip in clips) / PART_SECONDS))
    parts = [clips[n::count] for n in range(count)]
    clips, on, off = [clip for part in parts for clip in part], [], []
    for number in range(rounds):
        results = {name: [] for name in urls if not number or name.startswith("check")}
        for turn, part in enumerate(parts, number):
            for name in list(results)[:: -1 if turn % 2 else 1]:
                results[name].append(measure(urls[name], part, 16, language_of))
        on += [result.wall_seconds for result in results["check on"]]
        off += [result.wall_seconds for result in results["check off"]]
        for name, measured in results.items() if not number else ():
            answers = [answer for result in measured for answer in result.answers]
            texts = [answer["text"] for answer in answers]
            warnings = sum(len(answer.get("warnings") or ()) for answer in answers)
            empty = sum(not text.strip() for text in texts)
            speed = sum(clip.seconds for clip in clips) / sum(r.wall_seconds for r in measured)
            print(
                f"{name}, {group}: {edits(clips, texts)}; {empty} empty, {warnings} warnings, "
                f"{speed:.1f} times real time"
            )
    costs = sorted(100 * (1 - b / a) for a, b in zip(on, off, strict=True))
    print(
        f"{group}: the check takes {100 * (1 - sum(off) / sum(on)):.1f}% of the time "
        f"(by part: median {median(costs):.1f}, {costs[0]:.1f} to {costs[-1]:.1f})"
    )


if __name__ == "__main__":
    main()
