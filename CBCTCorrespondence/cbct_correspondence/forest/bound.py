"""The learning bound of an oblique tree (Sun et al., equation 4), by which trees are selected."""

import numpy as np

from ..compute import kernel
from .trees import Trees


def learning_bound(tree: Trees, samples: np.ndarray, rows: np.ndarray, pool: np.ndarray) -> float:
    """Of one tree, grown on `samples[rows]` with the channels `pool`."""
    grown_on = samples[rows]
    sizes, squares, radii = _leaf_shapes(grown_on.take(pool, axis=1), tree.leaves(grown_on)[0], tree.leaf_count)
    count, width, sizes = len(rows), tree.channels.shape[1], np.maximum(sizes, 1)
    longest_normal = np.linalg.norm(tree.weights, axis=1).max(initial=0)
    compactness = 4 * np.sqrt(np.pi / 2) * radii**2 / sizes**1.5
    choices = width * np.log(np.e * len(pool) / width)
    growth = choices + np.log(np.sqrt(width) + longest_normal * radii) + np.log(2 / np.sqrt(count))
    assignment = np.sqrt(2 * tree.leaf_depths() * np.maximum(growth, 0) / count)
    return float((squares / sizes).sum() / count + (compactness + assignment).sum())


@kernel
def _leaf_shapes(samples: np.ndarray, leaves: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each leaf's size, sum of squared distances from its centroid, and largest such distance."""
    sizes, squares, radii = np.zeros(count), np.zeros(count), np.zeros(count)
    sums = np.zeros((count, samples.shape[1]), np.float32)
    for n in range(len(samples)):
        sizes[leaves[n]] += 1
        sample, total = samples[n], sums[leaves[n]]
        for k in range(len(sample)):
            total[k] += sample[k]
    for n in range(len(samples)):
        leaf, square = leaves[n], np.float32(0)
        sample, total, share = samples[n], sums[leaf], np.float32(1 / sizes[leaf])
        for k in range(len(sample)):
            square += (sample[k] - share * total[k]) ** 2
        squares[leaf] += square
        radii[leaf] = max(radii[leaf], np.sqrt(square))
    return sizes, squares, radii
