"""Remembered voices: how often a known person gets their name, and how often a stranger gets one.

Half of the people in `clips` who have several sentences are remembered by some of those. Every
other clip of that set and of `english` is then a try.
"""

from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks import servers
from benchmarks.corpus import arguments, read_clips, samples_of
from benchmarks.dialogues import HALVES, voices_in
from benchmarks.speakers import ask
from tests.support.media import wav
from tests.support.server import STAND_IN_COMMAND
from tests.support.speech import join
from tests.support.stand_in import FOLDER

SAMPLE_CLIPS = 2


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--half", choices=HALVES, default="report", help="of the people remembered")
    given = parser.parse_args()
    known, clips = voices_in(given.speech, given.half), read_clips(given.speech / "clips")
    clips += [clip for clip in read_clips(given.speech / "english") if clip.seconds < 10]
    command = [*STAND_IN_COMMAND, "serve", "--model", str(FOLDER)]  # the words do not matter
    with servers.running(command, {"PYTHONPATH": "."}) as server:
        for name, own in known.items():
            sample = wav(join(*map(samples_of, own[:SAMPLE_CLIPS])))
            url = f"{server.url}/v1/audio/speakers"
            httpx.post(url, data={"name": name}, files={"file": sample}).raise_for_status()
        used = {clip.path for own in known.values() for clip in own[:SAMPLE_CLIPS]}
        tries = [clip for clip in clips if clip.path not in used]

        def names_in(clip) -> set[str]:
            answer = ask(server, clip.path.read_bytes(), response_format="diarized_json")
            return {segment["speaker"] for segment in answer["segments"]} & known.keys()

        counts = defaultdict(Counter)
        with ThreadPoolExecutor(4) as pool:
            for clip, names in zip(tries, pool.map(names_in, tries), strict=True):
                who = clip.row["speaker"]
                outcome = "wrong name" if names - {who} else "own name" if names else "no name"
                counts["known" if who in known else "strangers"][outcome] += 1
    print(f"{len(known)} voices remembered.", {kind: dict(own) for kind, own in counts.items()})


if __name__ == "__main__":
    main()
