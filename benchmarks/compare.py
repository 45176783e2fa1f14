"""This server beside the stock vLLM server, one after the other on the same audio and cores."""

import argparse
from pathlib import Path

from benchmarks import servers
from benchmarks.corpus import grouped, pooled, read_clips
from benchmarks.load import measure

CLIENTS = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, nargs="?")
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"))
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--sets", nargs="+", help="default: all")
    arguments = parser.parse_args()
    sets = grouped(read_clips(arguments.speech))
    model = arguments.model

    def fields(clip):
        return {"model": model, "language": clip.language, "temperature": 0}

    for name, start in {
        "asr-server": lambda: servers.ours(model),
        "stock vLLM": lambda: servers.stock_vllm(arguments.peers, model, "--enforce-eager"),
    }.items():
        with start() as server:
            print(f"{name}: ready in {server.ready_seconds:.1f} s")
            measure(server.url, next(iter(sets.values()))[-1:], 1, fields)
            for label in arguments.sets or sets:
                run = measure(server.url, sets[label], CLIENTS, fields)
                rates = {m: round(s.percent, 2) for m, s in pooled(sets[label], run.texts).items()}
                print(f"  {label}: {run.speed:.1f} times real time, {rates}", flush=True)


if __name__ == "__main__":
    main()
