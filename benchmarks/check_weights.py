"""Check a checkpoint against known transcripts, through the server. Exits 1 on a mismatch."""

import argparse
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download

from asr_server.transcripts.scoring import metric_for, score
from benchmarks import servers
from benchmarks.corpus import Clip
from benchmarks.load import measure
from tests.support.media import wav
from tests.support.speech import SENTENCES, talk

# The recordings that ship with Fun-ASR-Nano, and the transcripts that its users report.
EXAMPLES_FROM = "FunAudioLLM/Fun-ASR-Nano-2512"
EXAMPLES = {
    "en": "The tribal chieftain called for the boy and presented him with fifty pieces of gold.",
    "zh": "开饭时间早上九点至下午五点。",
}
MOST_PERCENT = 20  # a model that is loaded wrongly writes nothing, loops, or loses half


def clips(model: str, scratch: Path) -> list[Clip]:
    found = []
    for language, text in EXAMPLES.items():
        path = Path(model, f"example/{language}.mp3")
        try:
            path = (
                path
                if path.exists()
                else Path(hf_hub_download(EXAMPLES_FROM, f"example/{path.name}"))
            )
            found.append(Clip(path, text, language, 0, "", {}))
        except OSError:
            print(f"skipped  {path.name}: it cannot be fetched from {EXAMPLES_FROM}")
    for count in (1, 4, 8):  # short clips alone would not reveal a fault in the rows' slice
        path = scratch / f"{count}-sentences.wav"
        path.write_bytes(wav(talk(SENTENCES[:count])))
        found.append(Clip(path, " ".join(SENTENCES[:count]), "en", 0, "", {}))
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Hub name or a folder")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as scratch, servers.ours(model) as server:
        known = clips(model, Path(scratch))
        texts = measure(server.url, known, len(known)).texts
    failed = False
    for clip, text in zip(known, texts, strict=True):
        percent = score(clip.text, text, clip.language).percent
        failed |= percent > MOST_PERCENT
        verdict = "FAILED " if percent > MOST_PERCENT else "ok     "
        print(f"{verdict}  {clip.path.name}: {metric_for(clip.text)} {percent:.0f}%  {text}")
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
