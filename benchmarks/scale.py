"""Ten times the audio, and ten times the clients: speed, memory, and where the time goes."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from asr_server.transcript import SAMPLE_RATE
from benchmarks import servers
from benchmarks.corpus import Clip, arguments, read_clips, samples_of
from benchmarks.load import measure

STAGES = ("audio", "encode", "decode")


def looped(clip: Clip, minutes: float, path: Path) -> Clip:
    samples, left = samples_of(clip), round(minutes * 60 * SAMPLE_RATE)
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "PCM_16") as file:
        for start in range(0, left, len(samples)):
            file.write(np.clip(samples[: left - start], -1, 1))
    return replace(clip, path=path, seconds=minutes * 60)


def report(server: servers.Server, label: str, clips: list[Clip], clients: int) -> None:
    def stages():
        time.sleep(1.5)  # the worker reports every second
        return np.array([server.metric("asr_stage_seconds_total", stage=s) for s in STAGES])

    before, server.peak_mb, server.front_peak_mb = stages(), 0, 0
    found = measure(server.url, clips, clients, lambda clip: {"language": clip.language})
    shares = zip(STAGES, (stages() - before) / found.wall_seconds, strict=True)
    print(
        f"{label}: {found.speed:.1f} times real time, peak {server.peak_mb:.0f} MB "
        f"({server.front_peak_mb:.0f} in front);",
        ", ".join(f"{stage} {share:.0%}" for stage, share in shares),
        flush=True,
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="of the shorter recording")
    given = parser.parse_args()
    clips = read_clips(given.speech)
    longest = max(clips, key=lambda clip: clip.seconds)
    short = ([clip for clip in clips if clip.seconds < 8] * 160)[:160]
    with servers.ours(given.model) as server, tempfile.TemporaryDirectory() as scratch:
        print(f"Idle: {server.memory_mb():.0f} MB ({server.front_peak_mb:.0f} in front)")
        for minutes in (given.minutes, 10 * given.minutes):
            recording = looped(longest, minutes, Path(scratch, "long.wav"))
            report(server, f"{minutes:g} minutes", [recording], 1)
        for clients in (16, 160):
            report(server, f"{len(short)} clips, {clients} clients", short, clients)
        time.sleep(15)  # a worker gives memory back after 10 idle seconds
        print(f"Idle again: {server.memory_mb():.0f} MB")


if __name__ == "__main__":
    main()
