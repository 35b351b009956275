"""Labels that a forest gives its own training scans, and how far they can be trusted (Pei et al., equation 1)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from ..compute import in_parallel, kernel
from ..matching import LeafIndex
from .samples import TrainingSet
from .trees import Trees

INCONSISTENCY = 0.3
"""Eta."""
LABELLING_UNIT = 0.5
"""Of Q, for weak labels: wide enough for a right match between two people to pass."""
_ANCHORS = 64
_MOST_CANDIDATES = 16  # For the reference: each costs a pass over all scans.

ScoredMatch = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Placed:
    """The training scans' supervoxels in the leaves of a forest."""

    leaves: list[np.ndarray]
    indices: list[LeafIndex]

    @classmethod
    def of(cls, trees: Trees, training: TrainingSet) -> Self:
        def place(scan: int) -> tuple[np.ndarray, LeafIndex]:
            leaves = trees.leaves(training.samples[training.scans[scan]])
            return leaves, LeafIndex.of(leaves, trees.leaf_count, training.centres[scan])

        placed = in_parallel(place, range(len(training.scans)))
        return cls([leaves for leaves, _ in placed], [index for _, index in placed])

    def match(self, scan: int, other: int) -> tuple[np.ndarray, np.ndarray]:
        """Phi: for each supervoxel of `scan` the most affine of `other`, or -1, and that affinity."""
        found, affinities = self.indices[other].best(self.leaves[scan])
        return found[:, 0], affinities[:, 0]

    def scored_match(self, scan: int, other: int, unit: float = LABELLING_UNIT) -> ScoredMatch:
        """`match`, and the confidence score of each."""
        found, affinities = self.match(scan, other)
        here, there = self.indices[scan].centres, self.indices[other].centres[found]
        anchors = np.argsort(-affinities, kind="stable")[:_ANCHORS]
        return found, affinities, confidence_scores(here, there, anchors, unit) * (found >= 0)

    def agreement(self, reference: int) -> float:
        """The sum of affinities between supervoxels that get the same label from this reference."""
        matches = [self.match(reference, scan)[0] for scan in range(len(self.leaves))]
        reached = [np.where(found >= 0, own[:, found], -1) for own, found in zip(self.leaves, matches, strict=True)]
        groups = np.column_stack([leaves.ravel() for leaves in reached])
        return _equal_pairs(groups, len(self.indices[0].starts)) / len(self.leaves[0])

    def choose_reference(self) -> int:
        count = len(self.leaves)
        candidates = np.linspace(0, count - 1, min(count, _MOST_CANDIDATES)).astype(int).tolist()
        return candidates[np.argmax(in_parallel(self.agreement, candidates))]


@dataclass(frozen=True, eq=False)
class WeakLabels:
    """For each training sample a label or -1, and whether it is badly clustered; for each label its weight gamma."""

    labels: np.ndarray
    penalised: np.ndarray
    class_weights: np.ndarray

    @classmethod
    def of(cls, matches: Sequence[ScoredMatch], scans: Sequence[slice], count: int) -> Self:
        """From the reference's `scored_match` with every scan. Of labels that pick one supervoxel, the surest wins."""
        labels, penalised = np.full(count, -1, np.int32), np.zeros(count, np.uint8)
        for (found, affinities, scores), rows in zip(matches, scans, strict=True):
            order = np.lexsort((-affinities, -scores))
            order = order[found[order] >= 0]
            supervoxels, first = np.unique(found[order], return_index=True)
            labels[rows][supervoxels] = order[first]
            penalised[rows][supervoxels] = scores[order[first]] < 0.5
        return cls(labels, penalised, np.mean([scores >= 0.5 for *_, scores in matches], axis=0))


def confidence_scores(here: np.ndarray, there: np.ndarray, anchors: np.ndarray, unit: float) -> np.ndarray:
    """Equation 1: for each label, the share of the labels `anchors` from which it is as far in both scans.

    Q measures each scan's distances in `unit` times the median one between its anchors.
    """
    one, other = (cdist(points, points[anchors]) for points in (here, there))
    one, other = (distances / (unit * np.median(distances[anchors]) + 1e-9) for distances in (one, other))
    return 1 - (abs(one - other) > INCONSISTENCY).mean(1)


@kernel
def _equal_pairs(leaves: np.ndarray, leaf_count: int) -> int:
    """Over (trees x labels, scans), the ordered pairs of different scans that are in one leaf."""
    seen, pairs = np.zeros(leaf_count, np.int64), 0
    for group in leaves:
        for leaf in group:
            if leaf >= 0:
                pairs += 2 * seen[leaf]
                seen[leaf] += 1
        for leaf in group:
            seen[leaf] = 0
    return pairs
