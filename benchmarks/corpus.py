"""Recordings with reference text: any folder with a manifest.jsonl, or a folder of those."""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asr_server.audio.decode import FileReader
from asr_server.audio.pace import Pace
from asr_server.audio.tracks import TrackWish
from asr_server.transcript import SAMPLE_RATE, AudioLimits
from asr_server.transcripts.scoring import Score, metric_for, score

LONG_SECONDS = 300


@dataclass(frozen=True)
class Clip:
    path: Path
    text: str
    language: str | None
    seconds: float
    group: str  # the folder, and the manifest's `subset` where it has one
    row: dict[str, Any]


def arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("speech", type=Path, nargs="?", help="a folder with manifests")
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--sets", nargs="+", help="default: all")
    return parser


def read_clips(folder: Path | None) -> list[Clip]:
    manifests = sorted(folder.glob("**/manifest.jsonl")) if folder else []
    if not manifests:
        raise SystemExit(
            "This benchmark needs recordings: name a folder with a manifest.jsonl, whose lines "
            'look like {"audio": "a.flac", "text": "...", "language": "en"}.'
        )
    return [
        Clip(
            manifest.parent / row["audio"],
            row["text"],
            row.get("language"),
            row.get("duration") or len(decoded(manifest.parent / row["audio"])) / SAMPLE_RATE,
            "/".join(filter(None, [manifest.parent.name, row.get("subset")])),
            row,
        )
        for manifest in manifests
        for row in map(json.loads, filter(str.strip, manifest.read_text("utf-8-sig").splitlines()))
        if row.get("text")
    ]


def grouped(clips: list[Clip], wanted: list[str] | None = None) -> dict[str, list[Clip]]:
    """The sets that are measured apart. A long recording is a set of its own."""
    sets: dict[str, list[Clip]] = {}
    for clip in clips:
        name = clip.path.name if clip.seconds >= LONG_SECONDS else clip.group
        sets.setdefault(name, []).append(clip)
    return _chosen(sets, wanted)


def by_folder(clips: list[Clip], wanted: list[str] | None = None) -> dict[str, list[Clip]]:
    """A set for each manifest."""
    sets: dict[str, list[Clip]] = {}
    for clip in clips:
        sets.setdefault(clip.group.partition("/")[0], []).append(clip)
    return _chosen(sets, wanted)


def _chosen(sets: dict[str, list[Clip]], wanted: list[str] | None) -> dict[str, list[Clip]]:
    if unknown := set(wanted or ()) - sets.keys():
        raise SystemExit(f"There is no set {unknown.pop()!r}. There are: {', '.join(sets)}.")
    return {name: sets[name] for name in wanted or sets}


def pooled(clips: list[Clip], texts: list[str]) -> dict[str, Score]:
    """The scores by metric: WER, and CER where there is Chinese or Japanese."""
    totals: dict[str, Score] = {}
    for clip, text in zip(clips, texts, strict=True):
        metric = metric_for(clip.text)
        totals[metric] = totals.get(metric, Score()) + score(clip.text, text, clip.language)
    return totals


def samples_of(clip: Clip) -> np.ndarray:
    return decoded(clip.path)


def decoded(path: Path) -> np.ndarray:
    """Mono, at 16 kHz."""
    with path.open("rb") as file:
        blocks = FileReader(file, TrackWish(), Pace(), AudioLimits()).blocks()
        return np.concatenate([block.mean(axis=0) for block in blocks])
