"""The default model beside the Whisper that is behind it, and beside faster-whisper, in one run.

`--models` adds others, such as Granite and Parakeet alone. NAME:QUALITY chooses a quality.
"""

import re
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from asr_server.settings import AUTO, Settings
from asr_server.system import machine
from benchmarks import servers
from benchmarks.compare import HALVES, error_differences
from benchmarks.corpus import Clip, arguments, by_folder, pooled, read_clips
from benchmarks.load import Measured, measure
from benchmarks.rounds import Result, Work, speed_ratio, take_turns

PEER = "faster-whisper"
MARKS = r"[.,?!]"


def rates(clips: list[Clip], texts: list[str]) -> str:
    return ", ".join(f"{metric} {s.percent:.2f}" for metric, s in pooled(clips, texts).items())


def punctuation_score(clips: list[Clip], texts: list[str]) -> float | None:
    """The F-score of a word with its mark and its case, where the references have those."""
    shared = total = 0
    for clip, text in zip(clips, texts, strict=True):
        if re.search(MARKS, clip.text) and not clip.text.islower():
            said, written = (
                Counter(re.findall(rf"\w+{MARKS}", each.lower()) + re.findall(r"\b[A-Z]\w*", each))
                for each in (clip.text, text)
            )
            shared, total = shared + 2 * (said & written).total(), total + (said + written).total()
    return 100 * shared / total if total else None


def report(work: Work, results: dict[str, Result], whisper: str) -> None:
    clips = work.clips
    for name, result in results.items():
        speed = sum(clip.seconds for clip in clips) / sum(result.seconds)
        line = f"{name}: speed {speed:.1f}, {rates(clips, result.texts)}"
        if marks := punctuation_score(clips, result.texts):
            line += f", punctuation {marks:.1f}"
        if name != whisper and whisper in results:
            line += f"; {speed_ratio(result, results[whisper])} times Whisper's speed, "
            line += error_differences(clips, result, results[whisper])
        print(line, flush=True)
    languages = sorted({clip.language or "" for clip in clips})
    for language in languages if len(languages) > 1 else ():
        own = [n for n, clip in enumerate(clips) if clip.language == language]
        cells = (
            rates([clips[n] for n in own], [r.texts[n] for n in own]) for r in results.values()
        )
        print(f"  {language}, {len(own)} clips:", " | ".join(cells))


def main() -> None:
    whisper, parser = Settings().default_model, arguments(__doc__)
    parser.add_argument("--models", nargs="+", default=[AUTO, whisper])
    parser.add_argument("--half", choices=HALVES, default="report")
    parser.add_argument(
        "--peers", type=Path, help="the folder with faster-whisper, to run that too"
    )
    parser.add_argument("--peer-sets", nargs="+", default=["clips", "talks"])
    parser.add_argument("--detect", action="store_true", help="do not give the language")
    given = parser.parse_args()
    writers: Counter[str] = Counter()

    def send(server: servers.Server, name: str, clients: int, part: list[Clip]) -> Measured:
        model, _, quality = name.partition(":")
        fields = {"model": model} | ({"quality": quality} if quality else {})
        found = measure(
            server.url,
            part,
            clients,
            lambda clip: fields | ({} if given.detect else {"language": clip.language}),
        )
        writers.update(answer["model"] for answer in found.answers if model == AUTO)
        return found

    others = {name.partition(":")[0] for name in given.models} - {AUTO, whisper}
    print(servers.cpu_name())
    with ExitStack() as stack:
        ours = stack.enter_context(servers.ours(AUTO, {"ASR_MODELS": ",".join(others)}))
        clips = read_clips(given.speech)
        warm_up = min((c for c in clips if c.language == "en"), key=lambda c: abs(c.seconds - 5))
        for name, every in by_folder(clips, given.sets).items():
            work = Work.of(every[HALVES[given.half]])
            entries = {model: partial(send, ours, model, work.clients) for model in given.models}
            with ExitStack() as peer:
                if given.peers and name in given.peer_sets:
                    workers = 1 if work.clients == 1 else machine.usable_cores()
                    server = peer.enter_context(
                        servers.faster_whisper(given.peers, whisper, workers)
                    )
                    entries[PEER] = partial(send, server, whisper, work.clients)
                shortest = {c.language: c for c in sorted(every, key=lambda c: -c.seconds)}
                for entry in entries.values():  # so that no load is timed
                    entry([clip for clip in shortest.values() if clip.seconds < 60] or [warm_up])
                writers.clear()
                print(f"\n{name}")
                report(work, take_turns(work, entries), whisper)
                print(f"auto's answers were mostly written by: {dict(writers)}")
        print(f"Peak MB: {ours.peak_mb:.0f}")


if __name__ == "__main__":
    main()
