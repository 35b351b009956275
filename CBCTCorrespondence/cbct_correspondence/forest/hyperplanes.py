"""The steps of an oblique split (Sun et al., section 3.1), each for all nodes of a level at once.

`data` is (width, rows), from `Level.gather`. A node's *moments* are the Gram matrix of its rows [sample, 1, label],
with labels of +1 and -1. They hold everything that the ridge fit and the centroids need, and add up over samples.
"""

import numpy as np

from ..compute import kernel
from .growth import Level

RIDGE = 1.0
_POWER_STEPS = 12
_CUTS = 32


def moments_of(level: Level, data: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """(nodes, width + 2, width + 2). Rows labelled 0 are left out; without labels, all count as +1."""
    labels = np.ones(data.shape[1], np.float32) if labels is None else labels.astype(np.float32)
    design = np.vstack([data, abs(labels), labels])
    if not labels.all():
        design[:, labels == 0] = 0
    return _gram(design, level.starts)


def relabelled(moments: np.ndarray, level: Level, data: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The moments of the same rows, now labelled +1 where `sides` is set and -1 elsewhere."""
    moments = moments.copy()
    moments[:, -1, :-1] = moments[:, :-1, -1] = 2 * _sums(data, level.starts, sides) - moments[:, -2, :-1]
    return moments


def mean_of(moments: np.ndarray) -> np.ndarray:
    return moments[:, -2, :-2] / np.maximum(moments[:, -2, -2:-1], 1)


def scatter_about(moments: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """S^T S of the samples less `centre`."""
    mean, count = mean_of(moments), moments[:, -2, -2, None, None]
    shift = mean - centre
    return moments[:, :-2, :-2] + count * (shift[:, :, None] * shift[:, None] - mean[:, :, None] * mean[:, None])


def dominant_component(scatter: np.ndarray) -> np.ndarray:
    """By the power method, from the channel of most variance."""
    direction = np.eye(scatter.shape[1])[scatter.diagonal(axis1=1, axis2=2).argmax(1)]
    for _ in range(_POWER_STEPS):
        direction = (scatter @ direction[..., None])[..., 0]
    return unit(direction)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30)


def component_sides(level: Level, data: np.ndarray, component: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Equation 1."""
    return level.beyond(data, component, (component * centre).sum(1))


def centroid_sides(level: Level, data: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The assignment step of two-means: which rows are nearer to the centroid of the label +1 than to that of -1."""
    sums = [moments[:, -2, :-1] + sign * moments[:, -1, :-1] for sign in (-1, 1)]
    low, high = (total[:, :-1] / np.maximum(total[:, -1:], 1) for total in sums)
    return level.beyond(data, high - low, (high**2 - low**2).sum(1) / 2)


def ridge_plane(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equations 2 and 7: the normal w and the scalar b."""
    gram = moments[:, :-1, :-1] + RIDGE * np.eye(moments.shape[1] - 1)
    solution = np.linalg.solve(gram, moments[:, :-1, -1:])[..., 0]
    return solution[:, :-1], -solution[:, -1]


def best_scalar(level: Level, data: np.ndarray, normal: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Of evenly spaced cuts with `least` rows on each side, the one that leaves the least trace; NaN for none."""
    return _best_cuts(data, level.starts, level.project(data, normal), least)


@kernel
def _gram(design: np.ndarray, starts: np.ndarray) -> np.ndarray:
    gram = np.empty((len(starts) - 1, len(design), len(design)))
    for node in range(len(gram)):
        for i in range(len(design)):
            one = design[i, starts[node] : starts[node + 1]]
            for j in range(i + 1):
                other, total = design[j, starts[node] : starts[node + 1]], 0.0
                for n in range(len(one)):
                    total += np.float64(one[n]) * other[n]
                gram[node, i, j] = gram[node, j, i] = total
    return gram


@kernel
def _sums(data: np.ndarray, starts: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Of [sample, 1] over each node's rows where `sides` is set."""
    sums, shares = np.empty((len(starts) - 1, len(data) + 1)), sides.astype(np.float32)
    for node in range(len(sums)):
        share = shares[starts[node] : starts[node + 1]]
        for k in range(len(data) + 1):
            values, total = data[k, starts[node] : starts[node + 1]] if k < len(data) else share, np.float32(0)
            for n in range(len(share)):
                total += values[n] * share[n]
            sums[node, k] = total
    return sums


@kernel
def _best_cuts(data: np.ndarray, starts: np.ndarray, projection: np.ndarray, least: np.ndarray) -> np.ndarray:
    width, cuts = len(data), np.full(len(least), np.nan)
    for node in range(len(least)):
        low, high = np.inf, -np.inf
        for at in range(starts[node], starts[node + 1]):
            low, high = min(low, projection[at]), max(high, projection[at])
        step, sums = (high - low) / _CUTS + 1e-12, np.zeros((_CUTS, width + 1))
        for at in range(starts[node], starts[node + 1]):
            slab = sums[min(int((projection[at] - low) / step), _CUTS - 1)]
            slab[width] += 1
            for k in range(width):
                slab[k] += data[k, at]
        for cut in range(1, _CUTS):
            for k in range(width + 1):
                sums[cut, k] += sums[cut - 1, k]
        best = -1.0
        for cut in range(_CUTS - 1):
            left, right, between = sums[cut, width], sums[-1, width] - sums[cut, width], 0.0
            if min(left, right) >= least[node]:
                # The trace within the children is the node's own, less this.
                for k in range(width):
                    between += sums[cut, k] ** 2 / left + (sums[-1, k] - sums[cut, k]) ** 2 / right
                if between > best:
                    best, cuts[node] = between, low + (cut + 1) * step
    return cuts
