"""The time and memory of a whole process that transcribes one short file, and of a reload.

Each `--builds` is a virtual environment, so that the light build or an older release can take part.
The models must be on disk, or the first round, which is not counted, fetches them.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from asr_server.settings import AUTO, CPU_MODEL
from benchmarks import servers
from benchmarks.corpus import Clip, arguments, read_clips
from benchmarks.load import measure

IN_PYTHON = """import sys, asr_server
with asr_server.load(sys.argv[2]) as model:
    print(model.transcribe(sys.argv[1]).text)
"""
PEER = """import sys, faster_whisper
model = faster_whisper.WhisperModel(sys.argv[2], compute_type="int8")
print("".join(segment.text for segment in model.transcribe(sys.argv[1])[0]))
"""
IDLE_SECONDS = 3


def whole_process(command: list[object]) -> tuple[float, float]:
    """Its seconds, and the peak of the resident MB of it and its children together."""
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile() as log:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=empty)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children()]))
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                process.wait(0.03)
        if process.returncode:
            log.seek(0)
            raise SystemExit(log.read().decode()[-2000:])
        return time.perf_counter() - started, peak / 2**20


def reloads(model: str, clip: Clip, rounds: int) -> str:
    warm, cold = [], []
    with servers.ours(model, {"ASR_IDLE_UNLOAD_SECONDS": str(IDLE_SECONDS)}) as server:
        for _ in range(rounds + 1):
            cold.append(measure(server.url, [clip], 1).wall_seconds)
            warm.append(measure(server.url, [clip], 1).wall_seconds)
            while server.process.children():
                time.sleep(0.2)
            idle_mb = server.memory_mb()
    return f"{median(cold[1:]):.2f} s, against {median(warm):.2f} s warm; {idle_mb:.0f} MB between"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--models", nargs="+", default=[AUTO, "openai/whisper-base"])
    parser.add_argument("--builds", nargs="+", type=Path, default=[Path(sys.prefix)])
    parser.add_argument("--peers", type=Path, help="the folder with faster-whisper")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--reloads", nargs="*", default=[], metavar="MODEL")
    given = parser.parse_args()
    english = (clip for clip in read_clips(given.speech) if clip.language == "en")
    clip = min(english, key=lambda clip: abs(clip.seconds - 5))
    file, commands = clip.path.absolute(), {}
    for build in given.builds:
        python = build.absolute() / "bin/python"
        for model in given.models:
            command = [python, "-m", "asr_server", "transcribe", file, "--model", model]
            commands[f"{build.name}, {model}, command"] = command
            commands[f"{build.name}, {model}, Python"] = [python, "-c", IN_PYTHON, file, model]
    if given.peers:
        converted = servers.for_faster_whisper(peers := given.peers.absolute(), CPU_MODEL)
        commands["faster-whisper, small"] = [peers / "bin/python", "-c", PEER, file, converted]
    print(servers.cpu_name())
    rounds = [list(map(whole_process, commands.values())) for _ in range(given.rounds + 1)][1:]
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, peaks = zip(*runs, strict=True)
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        print(f"{name}: {median(seconds):.2f} s ({spread}), {max(peaks):.0f} MB", flush=True)
    for model in given.reloads:
        print(f"{model}, after an idle unload: {reloads(model, clip, given.rounds)}", flush=True)


if __name__ == "__main__":
    main()
