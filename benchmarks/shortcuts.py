"""What short context and int8 together cost a checkpoint, with the language detected."""

from benchmarks import servers
from benchmarks.corpus import arguments, grouped, pooled, read_clips
from benchmarks.load import measure


def main() -> None:
    given = arguments(__doc__).parse_args()
    sets = grouped(read_clips(given.speech), given.sets)
    for setting in ("true", "false"):
        variables = {"ASR_SHORT_CONTEXT": setting, "ASR_INT8_ENCODER": setting}
        with servers.ours(given.model, variables) as server:
            for name, clips in sets.items():
                found = measure(server.url, clips, 16)
                rates = [f"{m} {s.percent:.2f}" for m, s in pooled(clips, found.texts).items()]
                wrong = sum(
                    answer["languages"][:1] != [{"code": clip.language}]
                    for clip, answer in zip(clips, found.answers, strict=True)
                )
                print(
                    f"shortcuts={setting} {name}: {found.speed:.1f} times real time, "
                    f"{', '.join(rates)}, {wrong} of {len(clips)} languages wrong",
                    flush=True,
                )


if __name__ == "__main__":
    main()
