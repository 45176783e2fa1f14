"""What Bazarr sends for a film: the memory that it costs, and the language that is found."""

import tempfile
import time
from itertools import cycle

import httpx

from benchmarks import servers
from benchmarks.corpus import arguments, by_folder, read_clips, samples_of
from tests.support.speech import RATE, chords, join

MUSIC_SECONDS = 600  # before each stretch of talk


def main() -> None:
    given = arguments(__doc__).parse_args()
    [talks, *_] = by_folder(read_clips(given.speech), given.sets).values()
    scenes = [join(chords(MUSIC_SECONDS), samples_of(clip)) for clip in talks]
    with servers.ours(given.model) as server:
        for minutes in (20, 120, 240):
            with tempfile.TemporaryFile() as film:
                for scene in cycle(scenes):
                    if film.tell() >= 2 * RATE * 60 * minutes:
                        break
                    film.write((scene.clip(-1, 1) * 32767).astype("<i2").tobytes())
                film.truncate(2 * RATE * 60 * minutes)
                for route in (
                    "detect-language?encode=false",
                    "asr?encode=false&output=srt&language=en",
                ):
                    server.peak_mb = server.front_peak_mb = 0
                    started, url = time.perf_counter(), f"{server.url}/{route}"
                    text = httpx.post(url, files={"audio_file": film}, timeout=None).text
                    print(
                        f"{minutes} minutes, /{route}: {time.perf_counter() - started:.0f} s, "
                        f"{server.peak_mb:.0f} MB, {server.front_peak_mb:.0f} in front: "
                        f"{text.count('-->') or text}"
                    )


if __name__ == "__main__":
    main()
