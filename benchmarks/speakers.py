"""Who speaks when, over HTTP with the count unknown, scored by pyannote.metrics.

A manifest's row may have `speakers` (a list of names), `rttm` (a file of timed turns), and `turns`
or `turns_text` (a list with each turn's `speaker` and `text`). With no `speakers`, there is one.
`--measure dialogues` makes its own recordings, from the set `clips`.
"""

import json
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import numpy as np
import soundfile
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate
from rapidfuzz.distance import Levenshtein
from scipy.optimize import linear_sum_assignment

from asr_server.text.words import bare
from asr_server.transcript import SAMPLE_RATE
from benchmarks import servers
from benchmarks.corpus import arguments, decoded
from benchmarks.dialogues import HALVES, KINDS, voices_in, written
from tests.support.media import wav

COLLAR = 0.5  # pyannote's is the whole width: 0.25 s on each side
LEAST_SECONDS = 10  # of every speaker, for a recording's count to be judged
DIALOGUES = 15  # of each kind

Row = dict[str, Any]


def rows_in(folder: Path | None, sets: list[str], half: str) -> list[Row]:
    manifests = [folder / name / "manifest.jsonl" for name in sets] if folder else []
    if not manifests or not all(manifest.exists() for manifest in manifests):
        raise SystemExit(f"Name a folder that holds these, each with a manifest.jsonl: {sets}.")
    return [
        row | {"path": manifest.parent / row["audio"]}
        for manifest in manifests
        for row in [*map(json.loads, manifest.read_text("utf-8-sig").splitlines())][HALVES[half]]
    ]


def ask(server: servers.Server, file: Any, **fields: str) -> dict[str, Any]:
    url = f"{server.url}/v1/audio/transcriptions"
    return (
        httpx.post(url, files={"file": file}, data=fields, timeout=None).raise_for_status().json()
    )


def reference_turns(row: Row) -> Annotation:
    turns = Annotation()
    for number, line in enumerate((row["path"].parent / row["rttm"]).read_text().splitlines()):
        _, _, _, start, length, _, _, speaker, *_ = line.split()
        turns[Segment(float(start), float(start) + float(length)), number] = speaker
    return turns


def wrong_words(turns: list[Row], segments: list[Row]) -> tuple[int, int]:
    """Of our words that align with one of the reference's, those with another speaker; and all."""
    ours, theirs = (
        [(bare(word), turn["speaker"]) for turn in side for word in turn["text"].split()]
        for side in (segments, turns)
    )
    pairs: Counter[tuple[str, str]] = Counter()
    for step in Levenshtein.opcodes(*([word for word, _ in side] for side in (ours, theirs))):
        aligned = ours[step.src_start : step.src_end], theirs[step.dest_start : step.dest_end]
        pairs.update((a, b) for (_, a), (_, b) in zip(*aligned, strict=False))
    found, true = ({pair[side] for pair in pairs} for side in (0, 1))
    table = np.array([[pairs[a, b] for b in true] for a in found])
    return pairs.total() - int(table[linear_sum_assignment(-table)].sum()), pairs.total()


def accuracy(server: servers.Server, rows: list[Row]) -> None:
    scorers = {key: DiarizationErrorRate(COLLAR) for key in ("turns", "segments")}
    wrong, counts, lone, exact = np.zeros(2, int), [], [], 0
    for row in rows:
        answer = ask(server, row["path"].read_bytes(), response_format="diarized_json")
        segments, true = answer["segments"], len(row.get("speakers") or [1])
        found = len({segment["speaker"] for segment in segments})
        line, is_judged = f"{row['audio']}: {found} of {true} speakers", true > 1
        if row.get("rttm"):
            reference, whole = reference_turns(row), Timeline([Segment(0, answer["duration"])])
            for key, scorer in scorers.items():
                ours = Annotation()
                for number, each in enumerate(answer.get(key, ())):
                    ours[Segment(each["start"], each["end"]), number] = each["speaker"]
                line += f", DER of {key} {100 * scorer(reference, ours, uem=whole):.1f}%"
            is_judged &= min(seconds for _, seconds in reference.chart()) >= LEAST_SECONDS
        if turns := row.get("turns") or row.get("turns_text"):
            wrong += (own := wrong_words(turns, segments))
            line += f", {own[0]} of {own[1]} words wrong"
        counts += [found == true] * is_judged
        exact += found == true
        lone += [found > 1] * (true == 1)
        print(line, flush=True)
    for key, scorer in scorers.items():
        parts = {name: f"{100 * part / scorer['total']:.1f}" for name, part in scorer[:].items()}
        print(f"DER of {key} {100 * abs(scorer):.1f}% of {scorer['total']:.0f} s: {parts}")
    if wrong[1]:
        print(f"Wrong speaker: {100 * wrong[0] / wrong[1]:.2f}% of {wrong[1]} words")
    print(f"Exact count, whatever each says: {exact} of {len(rows)}")
    print(f"Exact count: {sum(counts)} of {len(counts)}. Split: {sum(lone)} of {len(lone)}")


def excerpts(server: servers.Server, rows: list[Row]) -> None:
    """Count the speakers in parts of the interviews and of the lone speakers, 25 and 40 s long."""
    counts: Counter[tuple[int, int]] = Counter()
    for row in (row for row in rows if not row.get("rttm")):
        samples, true = decoded(row["path"]), len(row.get("speakers") or [1])
        for number, start in enumerate(range(0, len(samples) - 40 * SAMPLE_RATE, 40 * SAMPLE_RATE)):
            part = samples[start:][: (25, 40)[number % 2] * SAMPLE_RATE]
            answer = ask(server, wav(part), response_format="diarized_json")
            counts[true, len({segment["speaker"] for segment in answer["segments"]})] += 1
    for (true, found), count in sorted(counts.items()):
        print(f"{true} in the recording, {found} found: {count}")


def added_time(server: servers.Server, rows: list[Row]) -> None:
    audio = max((row["path"].read_bytes() for row in rows), key=len)
    ask(server, min((row["path"].read_bytes() for row in rows), key=len), diarize="true")
    ratios, texts = [], set()
    for _ in range(2):
        seconds = []
        for diarize in ("false", "true"):
            started = time.perf_counter()
            texts.add(ask(server, audio, diarize=diarize)["text"])
            seconds.append(time.perf_counter() - started)
        ratios.append(seconds[1] / seconds[0])
    print(f"With speakers: {median(ratios):.2f} times as long {np.round(ratios, 2)}")
    print(f"Different texts: {len(texts) - 1}")


def long_recordings(server: servers.Server, rows: list[Row], hours: float) -> None:
    """A lone speaker for an hour, and a conversation for longer. Each is repeated to fill that."""
    runs = {2: [(0.5, "false"), (0.5, "true"), (hours, "true")], 1: [(1, "true")]}
    for count, lengths in runs.items():
        row = max(
            (row for row in rows if len(row.get("speakers") or [1]) == count),
            key=lambda row: row.get("duration", 0),
        )
        samples = decoded(row["path"])
        for length, diarize in lengths:
            with tempfile.TemporaryFile() as file:
                with soundfile.SoundFile(file, "w", SAMPLE_RATE, 1, "PCM_16", format="WAV") as out:
                    for _ in range(repeats := round(length * 3600 * SAMPLE_RATE / len(samples))):
                        out.write(samples)
                file.seek(0)
                server.peak_mb, started = 0, time.perf_counter()
                answer = ask(server, file, response_format="verbose_json", diarize=diarize)
            speed = answer["duration"] / (time.perf_counter() - started)
            line = f"{row['audio']} for {length:g} h: {speed:.1f}x, {server.peak_mb:.0f} MB at most"
            line += f", speakers {Counter(s.get('speaker') for s in answer['segments'])}"
            if count > 1 and diarize == "true":
                wrong, total = wrong_words(row["turns"] * repeats, answer["segments"])
                line += f", {100 * wrong / total:.2f}% of words wrong"
            print(line, flush=True)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--speaker-model", default="campplus")
    parser.add_argument("--half", choices=HALVES, default="report")
    parser.add_argument(
        "--measure", choices=["accuracy", "dialogues", "excerpts", "time", "length"]
    )
    parser.add_argument("--hours", type=float, default=5)
    given = parser.parse_args()
    rows = rows_in(given.speech, given.sets or ["conversations", "talks", "long"], given.half)
    with servers.ours(given.model, {"ASR_SPEAKER_MODEL": given.speaker_model}) as server:
        print(f"{given.model} on {servers.cpu_name()}", flush=True)
        if given.measure == "length":
            long_recordings(server, rows, given.hours)
        elif given.measure == "dialogues":
            voices = voices_in(given.speech, given.half)
            for kind in KINDS:
                with tempfile.TemporaryDirectory() as folder:
                    accuracy(server, list(written(voices, kind, DIALOGUES, Path(folder))))
        else:
            {"time": added_time, "excerpts": excerpts}.get(given.measure, accuracy)(server, rows)


if __name__ == "__main__":
    main()
