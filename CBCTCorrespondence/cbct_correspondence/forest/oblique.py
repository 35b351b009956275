"""Growing the oblique clustering forest (Sun et al., BMVC 2018, algorithm 1), with tree selection."""

from functools import partial

import numpy as np

from ..methods import Recipe
from ..progress import Progress, silent
from . import hyperplanes as planes
from .bound import learning_bound
from .growth import SAMPLES_PER_TREE, Level, Splits, each_tree, grow_tree
from .model import Forest, Memory
from .samples import TrainingSet
from .trees import Trees

WIDTH = 12
"""Channels in each hyperplane."""
_REFINEMENTS = 5
_CANDIDATES = 2  # Grown for each tree that selection keeps.


def grow_oblique(training: TrainingSet, recipe: Recipe, progress: Progress = silent) -> Forest:
    candidates = _CANDIDATES if recipe.variant == "ofts" else 1

    def grow(number: int) -> tuple[Trees, Splits, float]:
        random, pool = np.random.default_rng([recipe.seed, number]), training.pool(number // candidates)
        rows = np.sort(random.integers(len(training.samples), size=SAMPLES_PER_TREE))
        split = partial(split_obliquely, training.samples, pool, recipe, random)
        tree, splits = grow_tree(training.samples, rows, recipe.leaf_size, split)
        return tree, splits, learning_bound(tree, training.samples, rows, pool) if candidates > 1 else 0

    grown = each_tree(grow, range(candidates * recipe.trees), "Growing trees", progress)
    pools = [len(training.pool(number // candidates)) for number in range(len(grown))]
    kept = [grown[number] for number in lowest_bounds([bound for *_, bound in grown], pools, candidates)]
    memory = Memory(*(np.concatenate([splits[name] for _, splits, _ in kept]) for name in ("moments", "components")))
    return Forest.grown(recipe.variant, training, Trees.joined([tree for tree, *_ in kept]), memory=memory)


def lowest_bounds(bounds: list[float], groups: list[int], one_in: int) -> list[int]:
    """The trees to keep. Bounds over different channels cannot be compared, so each group keeps its share."""
    ranked = [[at for at in np.argsort(bounds).tolist() if groups[at] == group] for group in set(groups)]
    return sorted(at for group in ranked for at in group[: len(group) // one_in])


def split_obliquely(
    samples: np.ndarray, pool: np.ndarray, recipe: Recipe, random: np.random.Generator, level: Level
) -> Splits:
    # A pool narrower than a hyperplane repeats its channels, so that all trees have one width.
    pool = np.resize(pool, max(len(pool), WIDTH))
    channels = np.sort(pool[random.random((len(level), len(pool))).argpartition(WIDTH - 1)[:, :WIDTH]])
    data = level.gather(samples, channels)
    moments = planes.moments_of(level, data)
    centre = planes.mean_of(moments)
    components = planes.dominant_component(planes.scatter_about(moments, centre))
    moments = planes.relabelled(moments, level, data, planes.component_sides(level, data, components, centre))
    for _ in range(0 if recipe.variant == "dpc" else _REFINEMENTS):
        moments = planes.relabelled(moments, level, data, planes.centroid_sides(level, data, moments))
    normal, scalar = planes.ridge_plane(moments)
    if recipe.variant not in ("dpc", "ir"):
        searched = planes.best_scalar(level, data, normal, np.maximum(level.sizes // 5, recipe.leaf_size * 3 // 4))
        scalar = np.where(np.isnan(searched), scalar, searched)
    return {
        "channels": channels,
        "weights": normal,
        "thresholds": scalar,
        "moments": Memory.packed(moments),
        "components": components.astype(np.float32),
    }
