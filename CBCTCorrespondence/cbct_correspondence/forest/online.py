"""Updating an oblique forest's hyperplanes from new scans alone (Sun et al., section 3.3)."""

from dataclasses import replace

import numpy as np

from ..progress import Progress, silent
from . import hyperplanes as planes
from .growth import SAMPLES_PER_TREE, Level, each_tree
from .model import Forest, Memory
from .samples import TrainingSet


def update_oblique(forest: Forest, training: TrainingSet, progress: Progress = silent) -> Forest:
    """A new forest with the same shape. `training` must be on the forest's own scale."""
    old = forest.memory_for_update()
    memory = Memory(old.moments.copy(), old.components.copy())
    trees = replace(forest.trees, weights=forest.trees.weights.copy(), thresholds=forest.trees.thresholds.copy())

    def update_tree(number: int) -> None:
        nodes, random = trees.roots[number : number + 1], np.random.default_rng([forest.scan_count, number])
        if nodes[0] < 0:
            return
        # A new scan weighs as much as an earlier one did.
        fair = memory.unpacked(nodes)[0, -2, -2] * len(training.scans) / forest.scan_count
        draws = int(np.clip(fair, 1, max(len(training.samples), SAMPLES_PER_TREE)))
        level = Level.root(np.sort(random.integers(len(training.samples), size=draws)))
        while len(nodes):
            data, before = level.gather(training.samples, trees.channels[nodes]), memory.unpacked(nodes)
            after, memory.components[nodes] = absorb(level, data, before, memory.components[nodes])
            memory.moments[nodes] = Memory.packed(after)
            trees.weights[nodes], scalar = planes.ridge_plane(after)
            # The scalar search cannot be repeated without the earlier samples, so its correction is kept.
            trees.thresholds[nodes] += scalar - planes.ridge_plane(before)[1]
            level = level.parted(level.beyond(data, trees.weights[nodes], trees.thresholds[nodes]))
            nodes = trees.children[nodes].ravel()
            reached = (nodes >= 0) & (level.sizes > 0)
            nodes, level = nodes[reached], level.only(reached)

    each_tree(update_tree, range(forest.tree_count), "Updating trees", progress)
    return replace(forest, scan_count=forest.scan_count + len(training.scans), trees=trees, memory=memory)


def absorb(level: Level, data: np.ndarray, moments: np.ndarray, component: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes' moments and dominant components once they have seen the new rows."""
    new = planes.moments_of(level, data)
    centre, rate = planes.mean_of(moments + new), 1 / (moments + new)[:, -2, -2:-1]
    component = planes.unit(component + rate * np.einsum("nij,nj->ni", planes.scatter_about(new, centre), component))
    # Equation 6: a row on which the two tests disagree is labelled 0, and teaches this node nothing.
    by_component = planes.component_sides(level, data, component, centre)
    labels = by_component.astype(np.int8) + planes.centroid_sides(level, data, moments) - 1
    return moments + planes.moments_of(level, data, labels), component
