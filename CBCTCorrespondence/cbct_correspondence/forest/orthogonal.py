"""Trees that test one channel a branch, and the criteria that choose among random tests (Pei et al., section 2)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..compute import kernel
from .growth import Level, Splits, grow_tree
from .trees import Trees

PENALTY = 5
"""K: a badly clustered sample weighs this much more than one."""
_TESTS = 12
_ROWS_FOR_SPREAD = 256  # Of a larger node, a random part tells the spread well enough.

Criterion = Callable[[Level, np.ndarray], np.ndarray]
"""From a level and the outcome of each test for each row, (rows, tests), to each test's gain, (nodes, tests)."""


def grow_orthogonal(
    samples: np.ndarray, pool: np.ndarray, leaf_size: int, criterion: Criterion, random: np.random.Generator
) -> Trees:
    """One tree over all of `samples`, which come in random order."""

    def split(level: Level) -> Splits:
        nodes, channels = np.arange(len(level)), random.choice(pool, (len(level), _TESTS))
        # The mean of a few of the node's own values tends to part it evenly.
        picks = level.starts[:-1, None] + (random.random((3, *channels.shape)) * level.sizes[:, None]).astype(int)
        thresholds = samples[level.rows[picks], channels].mean(0)
        right, counts = _outcomes(samples, level.rows, level.starts, channels, thresholds)
        # One sample has no spread, which equation 3 would reward without end.
        allowed = np.minimum(counts, level.sizes[:, None] - counts) >= np.maximum(level.sizes[:, None] // 10, 2)
        best = np.where(allowed, criterion(level, right), -np.inf).argmax(1)
        return {
            "channels": channels[nodes, best, None],
            "weights": np.ones((len(level), 1)),
            "thresholds": thresholds[nodes, best],
        }

    return grow_tree(samples, np.arange(len(samples)), leaf_size, split)[0]


def trace_criterion(values: np.ndarray) -> Criterion:
    """Least trace of the children's covariances of `values`: features for clustering, or targets for regression."""
    penalised = np.zeros(len(values), np.uint8)

    def gains(level: Level, right: np.ndarray) -> np.ndarray:
        spreads, sizes = _spreads(values, penalised, level.rows, level.starts, right)
        return -(spreads * sizes**2).sum(2) / sizes.sum(2)

    return gains


@dataclass(eq=False)
class MixedCriterion:
    """Equations 2 and 3, each over its best gain at the root. It serves one tree. A label of -1 is none."""

    values: np.ndarray
    penalised: np.ndarray
    labels: np.ndarray
    class_weights: np.ndarray
    root_gains: tuple[float, float] | None = None

    def __call__(self, level: Level, right: np.ndarray) -> np.ndarray:
        of_classes, of_clusters = self.class_gains(level, right), self.cluster_gains(level, right)
        if self.root_gains is None:
            self.root_gains = of_classes.max(initial=1e-3), of_clusters.max(initial=1.0)
        return (of_classes / self.root_gains[0] + of_clusters / self.root_gains[1]) / 2

    def class_gains(self, level: Level, right: np.ndarray) -> np.ndarray:
        """The node's weighted entropy, less equation 2."""
        logs = np.log(np.arange(level.sizes.max(initial=0) + 1).clip(1), dtype=np.float32)
        entropies = _entropies(self.labels, self.class_weights, level.rows, level.starts, right, logs)
        return entropies[:, -1:] - entropies[:, :-1]

    def cluster_gains(self, level: Level, right: np.ndarray) -> np.ndarray:
        """Equation 3."""
        spreads, sizes = _spreads(self.values, self.penalised, level.rows, level.starts, right)
        return np.where(sizes.min(2) > 1, -np.log(np.maximum(spreads, 1e-9)).sum(2), -np.inf)


@kernel
def _outcomes(
    samples: np.ndarray, rows: np.ndarray, starts: np.ndarray, channels: np.ndarray, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    right, counts = np.empty((len(rows), channels.shape[1]), np.uint8), np.zeros(channels.shape, np.int64)
    for node in range(len(channels)):
        for at in range(starts[node], starts[node + 1]):
            sample, outcome = samples[rows[at]], right[at]
            for test in range(len(outcome)):
                outcome[test] = sample[np.uint32(channels[node, test])] > thresholds[node, test]
                counts[node, test] += outcome[test]
    return right, counts


@kernel
def _spreads(
    values: np.ndarray, penalised: np.ndarray, rows: np.ndarray, starts: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The ratio under equation 3's logarithm and the size, each (nodes, tests, side)."""
    tests, width, heavy = right.shape[1], values.shape[1], np.float32(PENALTY + 1)
    spreads, sizes = np.zeros((len(starts) - 1, tests, 2)), np.zeros((len(starts) - 1, tests, 2))
    for node in range(len(spreads)):
        # There are only two weights, so plain sums for each give every weighted sum.
        sums = np.zeros((tests, 2, 2, width), np.float32)
        counts, squares = np.zeros((tests, 2, 2)), np.zeros((tests, 2, 2))
        for at in range(starts[node], min(starts[node + 1], starts[node] + _ROWS_FOR_SPREAD)):
            value, kind, square = values[rows[at]], penalised[rows[at]], np.float32(0)
            for k in range(width):
                square += value[k] ** 2
            for test in range(tests):
                side = right[at, test]
                counts[test, side, kind] += 1
                squares[test, side, kind] += square
                total = sums[test, side, kind]
                for k in range(width):
                    total[k] += value[k]
        for test in range(tests):
            for side in range(2):
                plain, bad = sums[test, side, 0], sums[test, side, 1]
                own, cross, count = np.float32(0), np.float32(0), counts[test, side]
                for k in range(width):
                    first = plain[k] + heavy * bad[k]
                    own += first * first
                    cross += first * (plain[k] + heavy * heavy * bad[k])
                weight, weight_squares = max(count[0] + heavy * count[1], 1), count[0] + heavy**2 * count[1]
                scatter = squares[test, side, 0] + heavy**2 * squares[test, side, 1]
                scatter += weight_squares * own / weight**2 - 2 * cross / weight
                spreads[node, test, side], sizes[node, test, side] = scatter / weight**2, count[0] + count[1]
    return spreads, sizes


@kernel
def _entropies(
    labels: np.ndarray, weights: np.ndarray, rows: np.ndarray, starts: np.ndarray, right: np.ndarray, logs: np.ndarray
) -> np.ndarray:
    """Equation 2 over the labelled rows, (nodes, tests + 1). The last test parts nothing."""
    tests = right.shape[1]
    entropies, counts = np.zeros((len(starts) - 1, tests + 1)), np.zeros((len(weights), tests + 1), np.uint32)
    members = np.zeros(len(weights), np.uint32)
    for node in range(len(entropies)):
        on_right, size = np.zeros(tests + 1, np.uint32), 0
        for at in range(starts[node], starts[node + 1]):
            label = labels[rows[at]]
            if label >= 0:
                size += 1
                members[label] += 1
                for test in range(tests):
                    counts[label, test] += right[at, test]
                    on_right[test] += right[at, test]
        for at in range(starts[node], starts[node + 1]):
            label = labels[rows[at]]
            if label >= 0 and members[label]:
                for test in range(tests + 1):
                    high, low = counts[label, test], members[label] - counts[label, test]
                    nats = high * (logs[on_right[test]] - logs[high]) + low * (logs[size - on_right[test]] - logs[low])
                    entropies[node, test] += weights[label] * nats / size
                    counts[label, test] = 0
                members[label] = 0
    return entropies
