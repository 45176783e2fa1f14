"""The batch command: its speed against HTTP, its memory, a rerun, and --help."""

import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import servers
from benchmarks.corpus import arguments, grouped, read_clips
from benchmarks.load import measure
from tests.support.digits import FOLDER, unseen
from tests.support.media import wav
from tests.support.server import COMMAND
from tests.support.speech import silence

ROUNDS = 3  # a shared machine's speed drifts


def transcribe(*flags) -> tuple[float, int, str]:
    """Seconds, peak megabytes with the worker, and standard error."""
    peak, started = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([*COMMAND, "transcribe", *map(str, flags)], stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired, psutil.TimeoutExpired):
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children()]))
                process.wait(0.5)
        log.seek(0)
        said = log.read()
    assert not process.returncode, said[-2000:]
    return time.perf_counter() - started, peak >> 20, said


def folder_of(scratch: Path, contents: list[bytes]) -> Path:
    root = scratch / str(len(contents))
    for number, data in enumerate(contents):
        (root / str(number // 100)).mkdir(parents=True, exist_ok=True)
        (root / f"{number // 100}/{number}.wav").write_bytes(data)
    return root


def main() -> None:
    given = arguments(__doc__).parse_args()
    clips = max(grouped(read_clips(given.speech), given.sets).values(), key=len)
    print(f"--help: {min(transcribe('--help')[0] for _ in range(3)):.2f} s")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for turn in range(ROUNDS):
            with servers.ours(given.model) as server:
                http = measure(server.url, clips, 16).speed
            flags = ["-o", scratch / f"out-{turn}", "--model", given.model]
            *_, said = transcribe(*(clip.path for clip in clips), *flags)
            speed = float(re.search(r"([\d.]+) times real time", said)[1])
            print(f"{len(clips)} clips: {speed} times real time, {speed / http:.2f} of HTTP's")

        spoken = [clip for _, clip in unseen(250)] * 4
        for count in (100, 1000):
            folder = folder_of(scratch, spoken[:count])
            _, peak, _ = transcribe(folder, "-o", f"{folder}-out", "--model", FOLDER)
            print(f"{count} files: a peak of {peak} MB", flush=True)

        folder = folder_of(scratch, [wav(silence(0.1))] * 10_000)
        flags = [folder, "-o", f"{folder}-out", "-f", "txt,srt", "--model", FOLDER]
        transcribe(*flags, "--engine", "transformers")
        seconds, _, said = transcribe(*flags)
        print(f"A rerun in two formats took {seconds:.1f} s: {said}")


if __name__ == "__main__":
    main()
