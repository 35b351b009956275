"""Soft consistency (Pei et al., sections 2.3 and 3): a regression forest scores matches, and bad ones are replaced."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..progress import Progress, silent
from .growth import SAMPLES_PER_TREE, each_tree
from .orthogonal import grow_orthogonal, trace_criterion
from .samples import TrainingSet
from .trees import Trees
from .weak_labels import Placed

_UNLINK_BELOW = 0.1
_UNIT = 0.12  # Of Q. With a wider one, hardly any score falls low enough to unlink.
_ALWAYS_KEPT = 0.1
_TREES, _LEAF_SIZE = 10, 20
_MOST_PAIRS = 32
_NEIGHBOURS = 12


@dataclass(frozen=True, eq=False)
class Consistency:
    """A regression forest: trees, and the mean soft label in each leaf."""

    trees: Trees
    values: np.ndarray

    def scores(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Of matches, given the standardised samples at their two ends."""
        return self.values[self.trees.leaves(pair_features(one, other))].mean(0)


def pair_features(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How far apart two samples are, and where they lie."""
    return np.column_stack([np.linalg.norm(one - other, axis=1), (one + other) / 2])


def soft_labels(placed: Placed, scan: int, other: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two ends of each match between two scans, and the product of their confidence scores."""
    (found, _, there), (*_, back) = placed.scored_match(scan, other, _UNIT), placed.scored_match(other, scan, _UNIT)
    linked = np.flatnonzero(found >= 0)
    return linked, found[linked], there[linked] * back[found[linked]]


def grow_consistency(trees: Trees, training: TrainingSet, seed: int = 0, progress: Progress = silent) -> Consistency:
    stage, count, random = "Learning which matches hold", len(training.scans), np.random.default_rng(seed)
    progress(stage, 0)
    placed, features, targets = Placed.of(trees, training), [], []
    for scan, other in random.permutation(np.argwhere(~np.eye(count, dtype=bool)))[:_MOST_PAIRS]:
        starts, ends, labels = soft_labels(placed, scan, other)
        one, two = (training.samples[training.scans[at]] for at in (scan, other))
        features.append(pair_features(one[starts], two[ends]))
        targets.append(labels)
    return grow_regression(np.concatenate(features), np.concatenate(targets), seed, progress)


def grow_regression(features: np.ndarray, targets: np.ndarray, seed: int, progress: Progress = silent) -> Consistency:
    # Half of the tests are on the difference, which is one channel among many.
    pool = np.r_[np.zeros(features.shape[1] - 1, int), 1 : features.shape[1]]

    def grow(number: int) -> Trees:
        random = np.random.default_rng([seed, number])
        rows = random.permutation(len(targets))[:SAMPLES_PER_TREE]
        criterion = trace_criterion(targets[rows, None].astype(np.float32))
        return grow_orthogonal(features[rows], pool, _LEAF_SIZE, criterion, random)

    trees = Trees.joined(each_tree(grow, range(_TREES), "Learning which matches hold", progress))
    leaves = trees.leaves(features).ravel()
    sums, sizes = (np.bincount(leaves, weights, trees.leaf_count) for weights in (np.tile(targets, _TREES), None))
    return Consistency(trees, (sums / np.maximum(sizes, 1)).astype(np.float32))


def stay_linked(scores: np.ndarray) -> np.ndarray:
    """Which matches to keep. The best tenth always stays, or there would be nothing to interpolate from."""
    return scores >= min(_UNLINK_BELOW, np.quantile(scores, 1 - _ALWAYS_KEPT))


def interpolated(here: np.ndarray, there: np.ndarray, linked: np.ndarray, spacing: float) -> np.ndarray:
    """Where each unlinked point of `here` goes, by its linked neighbours' moves, weighted exp(-distance / spacing)."""
    ranks = range(1, min(_NEIGHBOURS, int(linked.sum())) + 1)
    distances, near = KDTree(here[linked]).query(here[~linked], list(ranks))
    weights = np.exp((distances[:, :1] - distances) / spacing)
    return here[~linked] + np.einsum(
        "nk,nki->ni", weights / weights.sum(1, keepdims=True), (there - here)[linked][near]
    )
