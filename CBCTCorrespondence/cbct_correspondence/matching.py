"""Matching supervoxels by affinity: the share of trees in which two reach the same leaf."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import SimpleITK as sitk

from .compute import kernel
from .grid import Grid


@dataclass(frozen=True, eq=False)
class LeafIndex:
    """Which of a scan's supervoxels lie in each leaf, so that no matrix of all pairs is ever formed."""

    starts: np.ndarray
    members: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, leaves: np.ndarray, leaf_count: int, centres: np.ndarray) -> Self:
        starts = np.r_[0, np.cumsum(np.bincount(leaves.ravel(), minlength=leaf_count))]
        return cls(starts, (np.argsort(leaves.ravel(), kind="stable") % leaves.shape[1]).astype(np.uint32), centres)

    def best(
        self, leaves: np.ndarray, count: int = 1, near: np.ndarray | None = None, radius: float = np.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each of n samples its `count` best matches and their affinities, (n, count); -1 and 0 for none.

        With `near`, (n, 3), only supervoxels within `radius` of it count, and the nearer wins a tie.
        """
        places = np.zeros((leaves.shape[1], 3)) if near is None else np.ascontiguousarray(near)
        found, votes = _best(self.starts, self.members, self.centres, leaves, count, places, float(radius))
        return found, np.ceil(votes) / len(leaves)


@dataclass(frozen=True, eq=False)
class SupervoxelMatches:
    """Both scans' supervoxels, and (n, 2) pairs of them: each one of bone in the target with its reference match."""

    reference_labels: np.ndarray
    reference_grid: Grid
    target_labels: np.ndarray
    target_grid: Grid
    pairs: np.ndarray

    def pictures(self) -> tuple[sitk.Image, sitk.Image]:
        values = np.unique(self.pairs[:, 0], return_inverse=True)[1] + 1
        images = []
        for side, (labels, grid) in enumerate(
            [(self.reference_labels, self.reference_grid), (self.target_labels, self.target_grid)]
        ):
            table = np.zeros(labels.max() + 2, np.int32)  # The last entry serves the label -1.
            table[self.pairs[:, side]] = values
            images.append(grid.image(table[labels]))
        return images[0], images[1]


@kernel
def _best(
    starts: np.ndarray,
    members: np.ndarray,
    centres: np.ndarray,
    leaves: np.ndarray,
    count: int,
    near: np.ndarray,
    radius: float,
) -> tuple[np.ndarray, np.ndarray]:
    found, scores = np.full((leaves.shape[1], count), -1, np.int32), np.zeros((leaves.shape[1], count), np.float32)
    votes = np.zeros(len(centres), np.int32)
    for n in range(leaves.shape[1]):
        for tree in range(len(leaves)):
            for at in range(starts[leaves[tree, n]], starts[leaves[tree, n] + 1]):
                votes[members[np.uint32(at)]] += 1
        weakest = np.float32(0)
        for tree in range(len(leaves)):
            for at in range(starts[leaves[tree, n]], starts[leaves[tree, n] + 1]):
                other = members[np.uint32(at)]
                score, votes[other] = np.float32(votes[other]), 0
                if score <= weakest:
                    continue
                x, y, z = centres[other, 0] - near[n, 0], centres[other, 1] - near[n, 1], centres[other, 2] - near[n, 2]
                remoteness = np.float32((x * x + y * y + z * z) / (radius * radius))
                score -= remoteness
                if remoteness >= 1 or score <= weakest:
                    continue
                rank = count - 1
                while rank > 0 and scores[n, rank - 1] < score:
                    found[n, rank], scores[n, rank] = found[n, rank - 1], scores[n, rank - 1]
                    rank -= 1
                found[n, rank], scores[n, rank] = other, score
                weakest = scores[n, count - 1]
    return found, scores
