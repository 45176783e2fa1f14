"""Group a whole recording's snippets by speaker.

Two kinds of evidence count: how far apart the embeddings are, and whether the segmentation heard
neighbouring snippets as one voice or two. Each is at times right where the other is wrong.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import softmax

from asr_server.audio.window import Samples
from asr_server.diarization.snippets import Calibration, Snippets

ANCHOR_SECONDS = 1.0  # a shorter snippet is given a speaker, and does not shape one
BLOCK, GROUPS_PER_BLOCK = 1000, 40  # snippets. Linkage takes memory by the square of their number
LINK_DOUBT = 10.0  # seconds squared of linked speech, at which the links count by half
# How far unanimous links move the distance that makes two groups two people. The segmentation
# misses a change of speaker more often than it invents one.
LINKED_ALIKE, LINKED_APART = 0.4, 0.6
LINK_PULL = 0.5  # log odds that one linked second adds for its own speaker
ROUNDS = 3
# Over an hour, one person's laughs and mutters add up to groups of their own. So a group with
# less than this share of a pair's speech must lie further off, by up to this many times.
RARE_SHARE, RARE_SURCHARGE = 0.05, 3

Labels = NDArray[np.intp]


class Clusters(NamedTuple):
    chances: Samples  # (snippets, speakers)
    centroids: Samples  # (speakers, width), of length 1
    is_forced: bool  # the voices alone would have given fewer speakers


class _Evidence:
    def __init__(self, windows: Sequence[Snippets], calibration: Calibration) -> None:
        self.calibration = calibration
        self.embeddings = np.concatenate([each.embeddings for each in windows])
        self.seconds = np.concatenate([each.seconds for each in windows])
        self.links = sparse.block_diag([each.links for each in windows], "csr", np.float32)
        self.embedded = self.embeddings.any(axis=1)

    def anchors(self, fewest: int) -> Labels:
        long = np.flatnonzero(self.seconds >= ANCHOR_SECONDS)
        return long if len(long) >= fewest else np.flatnonzero(self.embedded)

    def members(self, anchors: Labels, groups: Labels) -> sparse.csr_array:
        """(groups, snippets): the seconds that each snippet gives its group."""
        groups = np.unique(groups, return_inverse=True)[1]
        shape = (groups.max() + 1, len(self.seconds))
        return sparse.csr_array((self.seconds[anchors], (groups, anchors)), shape)


def cluster(
    windows: Sequence[Snippets], calibration: Calibration, fewest: int, most: int
) -> Clusters:
    """Find the speakers, and each snippet's chance of being theirs.

    At least `fewest` of the snippets must have an embedding.
    """
    evidence = _Evidence(windows, calibration)
    anchors = evidence.anchors(fewest)
    groups = _first_groups(evidence.embeddings[anchors], max(GROUPS_PER_BLOCK, fewest))
    for _ in range(ROUNDS):
        members, is_forced = _merged(evidence, evidence.members(anchors, groups), fewest, most)
        centroids = unit(members @ evidence.embeddings)
        chances = _chances(evidence, centroids)
        groups = chances[anchors].argmax(axis=1)
        if len(set(groups)) < fewest:
            break
    return Clusters(chances, centroids, is_forced)


def unit(vectors: Samples) -> Samples:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9))


def _first_groups(embeddings: Samples, count: int) -> Labels:
    """A first grouping, with so many groups that each is likely to hold just one speaker."""
    if len(embeddings) <= count:
        return np.arange(len(embeddings))
    blocks = np.array_split(embeddings, -(-len(embeddings) // BLOCK))
    found = (fcluster(linkage(block, "ward"), count, "maxclust") for block in blocks)
    return np.concatenate([groups + number * count for number, groups in enumerate(found)])


def _merged(
    evidence: _Evidence, members: sparse.csr_array, fewest: int, most: int
) -> tuple[Samples, bool]:
    """Merge the two groups that are most alike, until those are two people."""
    tuned = evidence.calibration
    sums = members @ evidence.embeddings.astype(np.float64)
    # All of these add up when groups merge. Each is (groups, groups).
    products, signed, linked = tables = np.stack(
        [sums @ sums.T]
        + [(members @ m @ members.T).toarray() for m in (evidence.links, abs(evidence.links))]
    )
    seconds = members.sum(axis=1)
    owners, left, margin = np.arange(len(seconds)), np.arange(len(seconds)), np.inf
    while len(left) > 1:
        pairs, sizes = np.ix_(left, left), seconds[left]
        means = products[pairs] / np.outer(sizes, sizes)
        agreement = signed[pairs] / (linked[pairs] + LINK_DOUBT)
        distances = np.add.outer(means.diagonal(), means.diagonal()) - 2 * means
        by_chance = tuned.noise * np.add.outer(1 / sizes, 1 / sizes)
        leaning = 1 + np.where(agreement > 0, LINKED_ALIKE, LINKED_APART) * agreement
        margins = distances - (tuned.distance + by_chance) * leaning
        np.fill_diagonal(margins, np.inf)
        if margins.min() > 0:  # only now, or a large group would take another's parts one by one
            shares = np.minimum.outer(sizes, sizes) / np.add.outer(sizes, sizes)
            rarity = (1 + agreement).clip(0, 1) / (1 + (shares / RARE_SHARE) ** 2)
            margins -= RARE_SURCHARGE * tuned.distance * rarity
        kept, gone = left[list(np.unravel_index(margins.argmin(), margins.shape))]
        margin = margins.min()
        if len(left) <= (most if margin > 0 else fewest):
            break
        tables[:, kept] += tables[:, gone]
        tables[:, :, kept] += tables[:, :, gone]
        seconds[kept] += seconds[gone]
        owners[owners == gone] = kept
        left = left[left != gone]
    return (left[:, None] == owners).astype(np.float32) @ members, len(left) > 1 and margin <= 0


def _chances(evidence: _Evidence, centroids: Samples) -> Samples:
    """(snippets, speakers): the chances by a snippet's own sound, swayed by linked snippets."""
    seconds = evidence.seconds[:, None]
    own = evidence.calibration.sharpness * seconds * (evidence.embeddings @ centroids.T)
    chances = softmax(own, axis=1)
    for _ in range(ROUNDS):
        pull = LINK_PULL * (evidence.links @ (seconds * chances))
        chances = (chances + softmax(own + pull, axis=1)) / 2
    return np.asarray(softmax(own + pull, axis=1))
