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

ANCHOR_SECONDS = 0.5  # a shorter snippet is given a speaker, and does not shape one
BLOCK, GROUPS_PER_BLOCK = 2000, 40  # snippets. Linkage takes memory by the square of their number
LINK_DOUBT = 10.0  # seconds squared of linked speech, at which the links count by half
# How far unanimous links move the distance that makes two groups two people. The segmentation
# misses a change of speaker more often than it invents one.
LINKED_ALIKE, LINKED_APART = 0.3, 0.6
LINK_PULL = 0.5  # log odds that one linked second adds for its own speaker
ROUNDS = 3
# Over an hour, one person's laughs and mutters add up to groups of their own. So a group with
# less than this share of a pair's speech must lie further off, by up to this many times.
RARE_SHARE, RARE_SURCHARGE = 0.05, 3

Labels = NDArray[np.intp]


class Clusters(NamedTuple):
    chances: Samples  # (snippets, speakers)
    centroids: Samples  # (speakers, width), of length 1
    channels: Labels  # of each speaker
    is_forced: bool  # the voices alone would have given fewer speakers


class _Evidence:
    """The snippets of all channels, in one row."""

    def __init__(self, channels: Sequence[Sequence[Snippets]], calibration: Calibration) -> None:
        windows = [window for channel in channels for window in channel]
        counts = [sum(len(window.seconds) for window in channel) for channel in channels]
        self.calibration = calibration
        self.channels = np.repeat(np.arange(len(channels)), counts)
        self.embeddings = np.concatenate([each.embeddings for each in windows], dtype=np.float32)
        self.seconds = np.concatenate([each.seconds for each in windows])
        self.narrowness = np.concatenate([each.narrowness for each in windows])
        self.links = sparse.block_diag([each.links.astype(np.float32) for each in windows], "csr")
        # How much of an embedding is the voice. A short snippet's is mostly chance.
        self.clarity = np.sqrt(self.seconds / (self.seconds + calibration.fading))
        # A sound that is heard again is no new evidence, so its copies share one weight.
        self.copies = _copies(self.embeddings, calibration.copy)
        self.weights = self.seconds / self.copies
        # A link is weighted by both of its snippets, which would count the copies against it twice.
        amends = sparse.diags_array(np.sqrt(self.copies))
        self.weighable_links = amends @ self.links @ amends

    def anchors(self, fewest: int) -> Labels:
        """The snippets that shape the speakers. Every channel has some."""
        embedded, is_anchor = self.embeddings.any(axis=1), self.seconds >= ANCHOR_SECONDS
        is_anchor |= embedded & ~np.isin(self.channels, self.channels[is_anchor])
        return np.flatnonzero(is_anchor if is_anchor.sum() >= fewest else embedded)

    def members(self, anchors: Labels, groups: Labels) -> sparse.csr_array:
        """(groups, snippets): the seconds that each snippet gives its group."""
        groups = np.unique(groups, return_inverse=True)[1]
        shape = (groups.max() + 1, len(self.seconds))
        return sparse.csr_array((self.weights[anchors], (groups, anchors)), shape)

    def channels_of(self, members: sparse.csr_array) -> Labels:
        return np.asarray(self.channels[members.argmax(axis=1)])


def cluster(
    channels: Sequence[Sequence[Snippets]], calibration: Calibration, fewest: int, most: int
) -> Clusters:
    """Find the speakers, and each snippet's chance of being theirs. Nobody is on two channels.

    Each channel must have a snippet with an embedding, and there must be `fewest` of those in all.
    """
    evidence = _Evidence(channels, calibration)
    anchors = evidence.anchors(fewest)
    groups = _first_groups(evidence, anchors, max(GROUPS_PER_BLOCK, fewest))
    for _ in range(ROUNDS):
        members, is_forced = _merged(evidence, evidence.members(anchors, groups), fewest, most)
        centroids, homes = unit(members @ evidence.embeddings), evidence.channels_of(members)
        chances = _chances(evidence, centroids, homes)
        groups = chances[anchors].argmax(axis=1)
        if len(set(groups)) < fewest:
            break
    return Clusters(chances, centroids, homes, is_forced)


def unit(vectors: Samples) -> Samples:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9))


def _copies(embeddings: Samples, likeness: float) -> Samples:
    """How often each snippet's very sound is heard, as an announcement or a loop repeats it."""
    parts = np.array_split(embeddings, -(-len(embeddings) // 128))
    counts = [np.count_nonzero(part @ embeddings.T > likeness, axis=1) for part in parts]
    return np.asarray(np.concatenate(counts).clip(1), np.float32)


def _first_groups(evidence: _Evidence, anchors: Labels, count: int) -> Labels:
    """A first grouping, with so many groups that each is likely to hold just one speaker."""
    groups = np.arange(len(anchors))
    for channel in set(evidence.channels):
        own = np.flatnonzero(evidence.channels[anchors] == channel)
        for block in np.array_split(own, -(-len(own) // BLOCK)):
            if len(block) > count:
                tree = linkage(evidence.embeddings[anchors[block]], "ward")
                groups[block] = block[fcluster(tree, count, "maxclust") - 1]
    return groups


class _Groups:
    """What is known of each group, and of each pair. All of it adds up when two groups merge."""

    def __init__(self, evidence: _Evidence, members: sparse.csr_array) -> None:
        self._tuned, self._channels = evidence.calibration, evidence.channels_of(members)
        # In a short recording a voice has had little time to vary, so nearer groups are two people.
        self._variety = (heard := evidence.seconds.sum()) / (heard + self._tuned.settling)
        sums, links = (members @ evidence.embeddings).astype(np.float64), evidence.weighable_links
        linked = [(members @ each @ members.T).toarray() for each in (links, abs(links))]
        self._tables = np.stack([sums @ sums.T, *linked])  # each is (groups, groups)
        measures = (evidence.copies, evidence.clarity, evidence.narrowness)
        self._totals = np.stack([members.sum(axis=1), *(members @ each for each in measures)])
        self.owners = np.arange(len(sums))  # the group that each of the first is now part of
        self.left = np.arange(len(sums))

    def merge(self, kept: int, gone: int) -> None:
        self._tables[:, kept] += self._tables[:, gone]
        self._tables[:, :, kept] += self._tables[:, :, gone]
        self._totals[:, kept] += self._totals[:, gone]
        self.owners[self.owners == gone] = kept
        self.left = self.left[self.left != gone]

    def margins(self) -> NDArray[np.float64]:
        """For each pair that is left: by how much it lies further apart than one person would."""
        tuned, left = self._tuned, self.left
        products, signed, linked = self._tables[:, left[:, None], left]
        seconds, spoken, clear, narrow = self._totals[:, left]  # `spoken` counts the copies too
        means, lines = products / np.outer(clear, clear), narrow / seconds
        distances = np.add.outer(means.diagonal(), means.diagonal()) - 2 * means
        chance = tuned.noise * seconds / clear**2
        # The segmentation takes a change of line for a change of speaker.
        line_change = np.subtract.outer(lines, lines) ** 2
        agreement = signed / (linked + LINK_DOUBT) * (1 - line_change)
        limits = tuned.distance * self._variety + np.add.outer(chance, chance)
        limits *= 1 + np.where(agreement > 0, LINKED_ALIKE, LINKED_APART) * agreement
        limits *= 1 - tuned.narrowing * np.outer(lines, lines)
        limits[np.not_equal.outer(self._channels[left], self._channels[left])] = -np.inf
        np.fill_diagonal(limits, -np.inf)
        surcharge = tuned.line * line_change
        # Rarity counts only at the end, or a large group would take another's parts one by one.
        if (distances > limits + surcharge).all():
            shares = np.minimum.outer(spoken, spoken) / np.add.outer(spoken, spoken)
            rarity = (1 + agreement).clip(0, 1) / (1 + (shares / RARE_SHARE) ** 2)
            surcharge = np.maximum(surcharge, RARE_SURCHARGE * tuned.distance * rarity)
        return np.asarray(distances - limits - surcharge)


def _merged(
    evidence: _Evidence, members: sparse.csr_array, fewest: int, most: int
) -> tuple[sparse.csr_array, bool]:
    """Merge the two groups that are most alike, until those are two people."""
    groups = _Groups(evidence, members)
    while (margin := (margins := groups.margins()).min()) < np.inf:
        if len(groups.left) <= (most if margin > 0 else fewest):
            break
        groups.merge(*groups.left[list(np.unravel_index(margins.argmin(), margins.shape))])
    merging = sparse.csr_array(groups.left[:, None] == groups.owners, dtype=np.float32)
    return merging @ members, margin <= 0


def _chances(evidence: _Evidence, centroids: Samples, channels: Labels) -> Samples:
    """(snippets, speakers): the chances by a snippet's own sound, swayed by linked snippets."""
    seconds = evidence.seconds[:, None]
    own = evidence.calibration.sharpness * seconds * (evidence.embeddings @ centroids.T)
    own[np.not_equal.outer(evidence.channels, channels)] = -np.inf
    chances = softmax(own, axis=1)
    for _ in range(ROUNDS):
        pull = LINK_PULL * (evidence.links @ (seconds * chances))
        chances = (chances + softmax(own + pull, axis=1)) / 2
    return np.asarray(softmax(own + pull, axis=1))
