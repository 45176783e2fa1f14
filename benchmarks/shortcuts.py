"""What short context, and int8 on top of it, cost a checkpoint, with the language detected."""

from benchmarks import servers
from benchmarks.corpus import arguments, grouped, pooled, read_clips
from benchmarks.load import measure

WAYS = {
    "full": {"ASR_SHORT_CONTEXT": "false", "ASR_INT8_ENCODER": "false"},
    "short": {"ASR_SHORT_CONTEXT": "true", "ASR_INT8_ENCODER": "false"},
    "int8": {"ASR_SHORT_CONTEXT": "true", "ASR_INT8_ENCODER": "true", "ASR_DTYPE": "float32"},
}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    given = parser.parse_args()
    sets = grouped(read_clips(given.speech), given.sets)
    for way in given.ways:
        with servers.ours(given.model, WAYS[way]) as server:
            for name, clips in sets.items():
                found = measure(server.url, clips, 16)
                rates = [f"{m} {s.percent:.2f}" for m, s in pooled(clips, found.texts).items()]
                wrong = sum(
                    answer["languages"][:1] != [{"code": clip.language}]
                    for clip, answer in zip(clips, found.answers, strict=True)
                )
                print(
                    f"{way}, {name}: {found.speed:.1f} times real time, "
                    f"{', '.join(rates)}, {wrong} of {len(clips)} languages wrong",
                    flush=True,
                )


if __name__ == "__main__":
    main()
