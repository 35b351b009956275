"""Growing the oblique clustering forest (Sun et al., BMVC 2018, algorithm 1)."""

from collections.abc import Sequence

import numpy as np

from ..features import FeatureSettings
from .model import Forest, standardise

_RIDGE = 1.0


def dominant_component(centred: np.ndarray) -> np.ndarray:
    """By the power method."""
    scatter = centred.T @ centred
    direction = scatter[scatter.diagonal().argmax()]
    for _ in range(20):
        direction = scatter @ (direction / (np.linalg.norm(direction) + 1e-20))
    return direction / (np.linalg.norm(direction) + 1e-20)


def refine_sides(data: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Two-means, from a boolean partition."""
    for _ in range(5):
        if sides.all() or not sides.any():
            break
        low, high = data[~sides].mean(0), data[sides].mean(0)
        sides = data @ (high - low) > (high @ high - low @ low) / 2
    return sides


def ridge_normal(data: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The normal of the hyperplane of equation 2."""
    design = np.column_stack([data, np.ones(len(data), data.dtype)])
    return np.linalg.solve(design.T @ design + _RIDGE * np.eye(design.shape[1]), design.T @ (2.0 * sides - 1))[:-1]


def best_threshold(data: np.ndarray, projection: np.ndarray, least: int) -> float:
    """The cut along a projection that leaves the least trace of covariance, with `least` samples on each side."""
    order = np.argsort(projection)
    counts = np.arange(1, len(data))
    gain = (np.cumsum(data[order] - data.mean(0), 0)[:-1] ** 2).sum(1) / (counts * (len(data) - counts))
    cut = least + gain[least - 1 : len(data) - least].argmax()
    return float(projection[order[cut - 1 : cut + 1]].mean())


def grow_oblique(
    features: Sequence[np.ndarray],
    settings: FeatureSettings,
    scan_count: int,
    trees: int = 32,
    leaves: int = 600,
    width: int = 12,
    appearance_gain: float = 0.3,
    reaches: Sequence[float] = (18, 28, 28, np.inf),
    seed: int = 0,
) -> Forest:
    """Trees take turns in how far their features reach, so that some still work in a small field of view."""
    rng, pooled = np.random.default_rng(seed), np.concatenate(features)
    mean = np.nanmean(pooled, 0)
    gain = (np.where(settings.reach > 0, 1, appearance_gain) / (np.nanstd(pooled, 0) + 0.02)).astype(np.float32)
    samples = standardise(pooled, mean, gain)
    size = min(len(samples), 40 * leaves)
    least = max(size // leaves * 2 // 3, 2)
    branches: list[list] = []
    leaf_count = 0

    def grow(rows: np.ndarray, pool: np.ndarray) -> int:
        nonlocal leaf_count
        if len(rows) < 2 * least:
            leaf_count += 1
            return -leaf_count
        channels = np.sort(rng.choice(pool, width, replace=False))
        data = samples[np.ix_(rows, channels)]
        centred = data - data.mean(0)
        normal = ridge_normal(data, refine_sides(data, centred @ dominant_component(centred) >= 0)).astype(np.float32)
        projection = data @ normal
        threshold = best_threshold(data, projection, max(least, len(rows) // 5))
        right = projection > threshold
        if right.all() or not right.any():
            return grow(rows[:0], pool)
        node = len(branches)
        branches.append([None, channels, normal, threshold])
        branches[node][0] = (grow(rows[~right], pool), grow(rows[right], pool))
        return node

    pools = [np.flatnonzero(settings.reach <= reaches[tree % len(reaches)]) for tree in range(trees)]
    roots = np.array([grow(rng.integers(len(samples), size=size), pool) for pool in pools], np.int32)
    columns = (
        np.array(column, kind)
        for column, kind in zip(zip(*branches, strict=True), ("i4", "u2", "f4", "f4"), strict=True)
    )
    return Forest("oblique", scan_count, settings, mean, gain, roots, *columns)
