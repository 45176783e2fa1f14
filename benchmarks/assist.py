"""The delay from the end of a spoken request to its text, beside wyoming-faster-whisper's."""

import asyncio
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from asr_server.system import machine
from benchmarks import servers
from benchmarks.corpus import Clip, arguments, by_folder, pooled, read_clips, samples_of
from tests.support.assist import speak
from tests.support.server import wait_for
from tests.support.speech import join, pink_noise

LONGEST_SECONDS, MOST_CLIPS = 5, 20
TRAILING_SECONDS = (0.7, 0)  # Home Assistant's default, and a button that is let go at once


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def compare(ports: dict[str, int], clips: list[Clip], trailing: float) -> None:
    """They take turns on each clip, which is spoken in real time."""
    answers: dict[str, list] = {name: [] for name in ports}
    for clip in clips:
        samples = join(samples_of(clip), pink_noise(1, 3e-4)[: round(16_000 * trailing)])
        for name, port in ports.items():
            answers[name].append(asyncio.run(speak(port, samples, in_real_time=True)))
    for name, own in answers.items():
        middle, high = np.percentile([delay for _, delay in own], [50, 90])
        wrong = pooled(clips, [event.data["text"] for event, _ in own])["WER"].percent
        print(f"  {name}: {middle:.2f} s median, {high:.2f} p90, WER {wrong:.1f}", flush=True)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"))
    given = parser.parse_args()
    ports = {"asr-server": free_port(), "wyoming-faster-whisper": free_port()}
    converted = servers.for_faster_whisper(given.peers, given.model)
    ours, theirs = ports.values()
    with (
        tempfile.TemporaryDirectory() as data,
        servers.ours(given.model, {"ASR_WYOMING_PORT": str(ours)}),
    ):
        command = [given.peers / "bin/python", "-m", "wyoming_faster_whisper", "--data-dir", data]
        command += ["--uri", f"tcp://127.0.0.1:{theirs}", "--model", converted]
        command += ["--compute-type", "int8", "--beam-size", "1", "--stt-library", "faster-whisper"]
        command += ["--cpu-threads", str(machine.usable_cores())]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as peer:
            try:
                wait_for(lambda: peer.poll() is not None or is_listening(theirs))
                for name, clips in by_folder(read_clips(given.speech), given.sets).items():
                    short = [clip for clip in clips if clip.seconds <= LONGEST_SECONDS]
                    for trailing in TRAILING_SECONDS:
                        print(f"{name}, with {trailing} s of quiet after it")
                        compare(
                            ports, short[:: max(1, len(short) // MOST_CLIPS)][:MOST_CLIPS], trailing
                        )
            finally:
                peer.terminate()


if __name__ == "__main__":
    main()
