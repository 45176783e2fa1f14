"""What is heard of the voices in a window, before anyone knows whose they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from asr_server.audio.window import Samples


@dataclass(frozen=True, eq=False, repr=False)  # no repr: an embedding identifies a person
class Snippets:
    """Stretches of a few seconds in which one voice speaks. Those of two voices may overlap."""

    spans: NDArray[np.int64]  # (snippets, 2): samples of the recording, in order of start
    seconds: Samples  # of each, in which nobody else speaks
    narrowness: Samples  # of each: 1 on a telephone line, which has no treble, and else 0
    embeddings: NDArray[np.float16]  # (snippets, width), of length 1, or 0 for one too short
    # (snippets, snippets): above 0 where the segmentation hears one voice in both, below 0 where it
    # hears two, and 0 where they are too far apart for it.
    links: NDArray[np.float16]


def joined(windows: Sequence[Snippets]) -> Snippets:
    """The snippets of consecutive windows. No link crosses from one to another."""
    from scipy.linalg import block_diag  # SciPy takes 30 MB

    arrays = zip(*((w.spans, w.seconds, w.narrowness, w.embeddings) for w in windows), strict=True)
    spans, seconds, narrowness, embeddings = map(np.concatenate, arrays)
    return Snippets(spans, seconds, narrowness, embeddings, block_diag(*(w.links for w in windows)))


@dataclass(frozen=True)
class Calibration:
    """How one model's embeddings behave. Distances are squared, between groups' means."""

    distance: float  # beyond which two long groups are two people
    settling: float  # the seconds of speech in a recording at which half of `distance` applies
    noise: float  # the distance that chance adds to a group of one second
    fading: float  # the seconds at which half of a snippet's embedding is chance
    line: float  # the distance that a change of line adds to one voice
    narrowing: float  # the share by which a telephone line brings two voices nearer
    sharpness: float  # log odds for a speaker, for each second and unit of cosine similarity
    copy: float  # the cosine similarity beyond which two snippets are the same sound
    match: float  # the least cosine similarity between a speaker and their reference

    def match_among(self, people: int) -> float:
        """The more people are known, the more alike a stranger is to one of them by chance."""
        return self.match + 0.036 * (1 - self.match) * float(np.log2(people))


CALIBRATIONS = {
    "campplus": Calibration(
        distance=0.33,
        settling=45,
        noise=1.5,
        fading=0.5,
        line=0.5,
        narrowing=0.4,
        sharpness=50,
        copy=0.86,
        match=0.45,
    ),
    "resemblyzer": Calibration(
        distance=0.1,
        settling=0,
        noise=0.75,
        fading=0.15,
        line=0.4,
        narrowing=0.25,
        sharpness=120,
        copy=0.91,
        match=0.79,  # 0.77 names over 1% of strangers. A wrong name is worse than none.
    ),
}


@dataclass(frozen=True)
class SpeakerModel:
    """The files that tell voices apart."""

    kind: str  # a key of CALIBRATIONS
    weights: Path
    segmentation: Path
    warnings: tuple[str, ...] = ()
