"""The papers' benchmark: one parameter at a time, and how splits converge."""

from dataclasses import replace
from typing import Any

import numpy as np
from cbct_correspondence.features import FeatureSettings
from cbct_correspondence.forest import hyperplanes as planes
from cbct_correspondence.forest.growth import Level
from cbct_correspondence.forest.mixed_metric import grow_mixed_metric
from cbct_correspondence.forest.oblique import WIDTH, grow_oblique
from cbct_correspondence.forest.samples import TrainingSet
from cbct_correspondence.methods import Recipe
from papers_data import FOLDS, Fold, Pair, hit_rates, training_set
from papers_methods import AS_PRINTED, OURS, by_forest

_UPRIGHT = replace(OURS.features, any_pose=False)
_CHANNELS = {
    "appearance": replace(_UPRIGHT, shells=()),
    "+ context": replace(AS_PRINTED.features, geodesic=False),
    "+ geodesic": AS_PRINTED.features,
    "appearance,\nsigned": _UPRIGHT,
}
_SMALL_MMRF = Recipe("mmrf", trees=10, rounds=2)
_TOP = 5


def sweeps(folds: list[Fold], mice: list[Pair]) -> dict[str, dict[Any, float]]:
    """Mandible Dice of a small MMRF on the folds' own pairs; hit rates of IR-SS on the mice."""

    def dice(settings: FeatureSettings) -> float:
        scores = []
        for fold in folds:
            forest = grow_mixed_metric(training_set(fold.training, settings), _SMALL_MMRF)
            scores += [pair[1].cut(settings).score(by_forest(forest, *pair))["mandible Dice"] for pair in fold.pairs]
        return float(np.mean(scores))

    trainings = [training_set(fold.training, OURS.features) for fold in folds]

    def hits(recipe: Recipe, counts: list[int]) -> list[float]:
        forests = [grow_oblique(training, recipe) for training in trainings]
        rates = [[hit_rates(forests[at % FOLDS], *pair, n)[_TOP - 1] for n in counts] for at, pair in enumerate(mice)]
        return np.mean(rates, 0).tolist()

    by_count, counts = {}, [1, 2, 4, 8, 16, 32, 64]
    for settings in (replace(_UPRIGHT, supervoxel_spacing=spacing) for spacing in (14, 10, 7, 5.5)):
        by_count[int(np.mean([len(scan.cut(settings).supervoxels) for scan in folds[0].training]))] = dice(settings)
    return {
        "channels": {name: dice(settings) for name, settings in _CHANNELS.items()},
        "supervoxels": by_count,
        "trees": dict(zip(counts, hits(Recipe("ir-ss", max(counts)), counts), strict=True)),
        "leaf size": {size: hits(Recipe("ir-ss", leaf_size=size), [32])[0] for size in (5, 24, 70, 200, 600)},
    }


def convergence(training: TrainingSet, nodes: int = 200, size: int = 1000) -> dict[str, list[float]]:
    """Two-means in random nodes: by iteration, the share of the scatter that is left within the two parts."""
    random = np.random.default_rng(0)
    level = Level(random.integers(len(training.samples), size=nodes * size), size * np.arange(nodes + 1))
    data = level.gather(training.samples, random.random((nodes, len(training.mean))).argsort()[:, :WIDTH])
    whole = planes.moments_of(level, data)
    centre = planes.mean_of(whole)
    scatter = planes.scatter_about(whole, centre)
    one, other = (data[:, level.starts[:-1] + at].T for at in range(2))
    starts = {
        "dominant component": planes.component_sides(level, data, planes.dominant_component(scatter), centre),
        "two random samples": level.beyond(data, one - other, (one**2 - other**2).sum(1) / 2),
        "random partition": random.random(nodes * size) < 0.5,
    }
    curves: dict[str, list[float]] = {}
    for name, sides in starts.items():
        for _ in range(9):
            parts = [planes.moments_of(level, data, part) for part in (sides, ~sides)]
            left = sum(planes.scatter_about(part, planes.mean_of(part)) for part in parts)
            curves.setdefault(name, []).append(float(np.mean(np.einsum("nii->n", left) / np.einsum("nii->n", scatter))))
            sides = planes.centroid_sides(level, data, planes.relabelled(whole, level, data, sides))
    return curves
