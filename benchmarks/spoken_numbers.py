"""Wrong digit strings in sentences with numbers, beside faster-whisper with the same weights.

Piper speaks the sentences, and people's digits come from the set `commands`. Each half has 120
sentences and its own recordings. They are sent alone, at 8 kHz, joined into calls, and live.
"""

import random
import re
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import soundfile
from rapidfuzz.distance import Levenshtein
from text_to_num import alpha2digit

from asr_server.text.words import bare
from benchmarks import servers
from benchmarks.corpus import Clip, arguments, read_clips, samples_of
from benchmarks.live import speak_at_once
from benchmarks.load import measure
from benchmarks.number_sentences import DIGITS, Sentence, sentences
from benchmarks.spoken_turns import SpokenTurn
from tests.support.speech import RATE, VOICES, join, pink_noise, resample, say, silence

HALVES = ("tune", "report")
WAYS = ("files", "8kHz", "calls", "live")
EACH_KIND, SENTENCES_IN_A_CALL, STREAMS = 10, 20, 3


@dataclass(frozen=True)
class Case:
    sentence: Sentence
    samples: np.ndarray


def recorded_digits(folder: Path, half: int) -> dict[str, list[np.ndarray]]:
    """Every other recording of each digit, with no quiet round it, and at one level."""
    found: dict[str, list[np.ndarray]] = {digit: [] for digit in DIGITS}
    for clip in read_clips(folder):
        if clip.text in found:
            samples = samples_of(clip)
            level = np.convolve(np.abs(samples), np.ones(320), "same")
            start, end = np.flatnonzero(level > 0.06 * level.max())[[0, -1]]
            samples = samples[max(0, start - 800) : end + 800]
            found[clip.text].append(0.4 * samples / np.abs(samples).max())
    if min(map(len, found.values())) < 2:
        raise SystemExit(f"{folder} needs two recordings of each digit, with texts such as 'five'.")
    return {digit: takes[half::2] for digit, takes in found.items()}


def spoken(sentence: Sentence, rng: random.Random, takes: dict[str, list[np.ndarray]]):
    voice, groups = rng.choice(list(VOICES)), list(sentence.groups)
    if sentence.kind == "recorded":
        parts = [say(sentence.opening, voice), *(rng.choice(takes[digit]) for digit in groups)]
        pauses = (0.05, 0.45)
    else:
        groups[0] = f"{sentence.opening} {groups[0]}"
        groups[-1] = f"{groups[-1]} {sentence.closing}".strip()
        texts = rng.choice([[", ".join(groups)], groups])
        parts = [*(say(text + ",", voice) for text in texts[:-1]), say(texts[-1] + ".", voice)]
        pauses = (0.1, 0.6)
    samples = join(
        silence(0.2), *(p for part in parts for p in (part, silence(rng.uniform(*pauses))))
    )
    return samples + pink_noise(len(samples) / RATE + 1, 0.002)[: len(samples)]


def cases(speech: Path, half: int, folder: Path) -> list[Case]:
    """The sentences' audio is kept in `folder`, because synthesis takes minutes."""
    takes, found = recorded_digits(speech, half), []
    for number, sentence in enumerate(sentences(half, EACH_KIND)):
        path = folder / f"{number}.flac"
        if not path.exists():
            soundfile.write(path, spoken(sentence, random.Random(f"{half} {number}"), takes), RATE)
        found.append(Case(sentence, soundfile.read(path, dtype="float32")[0]))
    return found


def clips_for(way: str, groups: list[list[Case]], folder: Path) -> list[Clip]:
    clips = []
    for number, group in enumerate(groups):
        samples = join(*(case.samples for case in group))
        path = folder / f"{way}-{number}.wav"
        if way == "8kHz":
            soundfile.write(path, resample(samples, RATE, 8000), 8000, "ULAW")
        else:
            soundfile.write(path, samples, RATE)
        text = " ".join(case.sentence.text for case in group)
        clips.append(Clip(path, text, "en", len(samples) / RATE, way, {}))
    return clips


def digits_of(text: str) -> str:
    """Words count as their digits, so that no server is blamed for how it writes."""
    text = re.sub(r"(?i)\boh\b", "zero", re.sub(r"\.00\b", "", text))
    return re.sub(r"\D", "", alpha2digit(text, "en", 0))


def shared_out(text: str, group: list[Case]) -> list[str]:
    """The part of the text that belongs to each sentence."""
    places = [at for at, character in enumerate(text) if character.isalnum()] + [len(text)]
    expected = [bare(case.sentence.text) for case in group]
    blocks = Levenshtein.opcodes("".join(expected), "".join(text[at] for at in places[:-1]).lower())
    cuts = [0]
    for border in accumulate(map(len, expected[:-1])):
        block = next(block for block in blocks if block.src_start <= border < block.src_end)
        cuts.append(places[min(block.dest_start + border - block.src_start, block.dest_end)])
    return [text[start:end] for start, end in pairwise([*cuts, len(text)])]


def judge(name: str, groups: list[list[Case]], texts: list[str], shows: bool) -> None:
    wrong: Counter[str] = Counter()
    as_written = 0
    for group, whole in zip(groups, texts, strict=True):
        for case, text in zip(group, shared_out(whole, group), strict=True):
            sentence = case.sentence
            is_wrong = digits_of(text) != digits_of(sentence.written)
            wrong[sentence.kind] += is_wrong
            as_written += sentence.written.lower() in text.lower()
            if shows and sentence.written.lower() not in text.lower():
                print(f"  {'WRONG' if is_wrong else 'form '} {sentence.written}: {text}")
    print(
        f"{name}: {wrong.total()} wrong digit strings of {sum(map(len, groups))} {dict(+wrong)}, "
        f"and {as_written} numbers in the expected form",
        flush=True,
    )


def transcribed(url: str, way: str, clips: list[Clip]) -> list[str]:
    if way != "live":
        return measure(url, clips, 8, lambda clip: {"language": "en"}).texts
    turns = [SpokenTurn("", samples_of(clip), 0, clip.seconds, None) for clip in clips]
    return [" ".join(each.texts) for each in speak_at_once(url, "server_vad", STREAMS, turns)]


def main() -> None:
    parser = arguments(__doc__)
    parser.set_defaults(model="openai/whisper-small")
    parser.add_argument("--half", choices=HALVES, default="report")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--servers", nargs="+", default=["ours", "faster-whisper"])
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"))
    parser.add_argument("--folder", type=Path, default=Path("build/numbers"))
    parser.add_argument("--show", action="store_true", help="print each miss")
    given = parser.parse_args()
    (folder := given.folder / given.half).mkdir(parents=True, exist_ok=True)
    every = cases(given.speech, HALVES.index(given.half), folder)
    for name in given.servers:
        is_ours = name == "ours"
        with (
            servers.ours(given.model)
            if is_ours
            else servers.faster_whisper(given.peers, given.model, workers=2)
        ) as server:
            for way in (way for way in given.ways if is_ours or way != "live"):
                size = SENTENCES_IN_A_CALL if way == "calls" else 1
                groups = [every[at : at + size] for at in range(0, len(every), size)]
                texts = transcribed(server.url, way, clips_for(way, groups, folder))
                judge(f"{name}, {way}", groups, texts, given.show)


if __name__ == "__main__":
    main()
