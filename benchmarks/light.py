"""What the light build makes of clips when it is not told their language."""

from collections import Counter
from pathlib import Path

import httpx

from asr_server.pool.auto.policy import LANGUAGES
from benchmarks import servers
from benchmarks.compare import HALVES
from benchmarks.corpus import arguments, by_folder, pooled, read_clips


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--build", type=Path, required=True, help="its virtual environment")
    parser.add_argument("--half", choices=HALVES, default="report")
    given = parser.parse_args()
    with servers.running([str(given.build / "bin/asr-server"), "serve"]) as server:
        for name, every in by_folder(read_clips(given.speech), given.sets).items():
            tally, known, texts = Counter(), [], []
            for clip in every[HALVES[given.half]]:
                url, files = (
                    f"{server.url}/v1/audio/transcriptions",
                    {"file": clip.path.read_bytes()},
                )
                answer = httpx.post(url, files=files, timeout=3600).json()
                text, is_known = answer.get("text", ""), clip.language in LANGUAGES
                result = "warned" if answer.get("warnings") else "text"
                tally["known" if is_known else "unknown", result if text else "no text"] += 1
                known += [clip] * is_known
                texts += [text] * is_known
            rates = {metric: round(s.percent, 2) for metric, s in pooled(known, texts).items()}
            print(f"{name}: {dict(sorted(tally.items()))}; in known languages, {rates}", flush=True)


if __name__ == "__main__":
    main()
