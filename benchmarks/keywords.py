"""What keywords are worth: each clip is given the `rare_words` of its manifest row."""

from asr_server.transcripts.scoring import units
from benchmarks import servers
from benchmarks.corpus import arguments, grouped, pooled, read_clips
from benchmarks.load import measure


def missed(clips, texts):
    return {
        (clip.path, word)
        for clip, text in zip(clips, texts, strict=True)
        for word in clip.row.get("rare_words", [])
        if not set(units(word, clip.language)) <= set(units(text, clip.language))
    }


def main() -> None:
    given = arguments(__doc__).parse_args()
    with servers.ours(given.model) as server:
        for name, clips in grouped(read_clips(given.speech), given.sets).items():
            if not all("rare_words" in clip.row for clip in clips):
                continue
            plain = measure(server.url, clips, 16).texts
            hinted = measure(
                server.url, clips, 16, lambda c: {"keywords[]": c.row["rare_words"]}
            ).texts
            before, after = missed(clips, plain), missed(clips, hinted)
            rates = [pooled(clips, texts)["WER"].percent for texts in (plain, hinted)]
            print(
                f"{name}: {len(before - after)} of {len(before)} missed words found, "
                f"{len(after - before)} newly missed; WER from {rates[0]:.2f} to {rates[1]:.2f}"
            )


if __name__ == "__main__":
    main()
