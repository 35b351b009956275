"""The papers' benchmark: every forest, and the baselines. Each gives a label to each of the target's supervoxels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from cbct_correspondence.features import PAPERS_FEATURES, FeatureSettings
from cbct_correspondence.forest import Forest
from cbct_correspondence.forest.consistency import grow_consistency
from cbct_correspondence.forest.direct import best_pairs
from cbct_correspondence.forest.mixed_metric import grow_orthogonal_forest, reinforcements
from cbct_correspondence.forest.oblique import grow_oblique
from cbct_correspondence.forest.online import update_oblique
from cbct_correspondence.forest.samples import TrainingSet
from cbct_correspondence.methods import Recipe
from papers_data import Scan, training_set
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

Labeller = Callable[[Scan], np.ndarray]
_VOXELS_PER_SUPERVOXEL = 4
_PATCH = 4.0 * (np.indices((5, 5, 5)).reshape(3, -1).T - 2)
_SEARCH_MM = 30


@dataclass(frozen=True)
class Setup:
    features: FeatureSettings
    orthogonal: Recipe
    oblique: Recipe


OURS = Setup(FeatureSettings(), Recipe("mmrf"), Recipe("ir-ss"))
AS_PRINTED = Setup(replace(PAPERS_FEATURES, any_pose=False), Recipe("mmrf", 10, 5), Recipe("ir-ss", 50, 200))


def forests(scans: list[Scan], setup: Setup) -> Iterator[tuple[str, Forest]]:
    training = training_set(scans, setup.features)
    unguided = grow_orthogonal_forest(training, setup.orthogonal, lambda *_: lambda level, _: np.zeros((len(level), 1)))
    yield "Random splits", Forest.grown("clurf", training, unguided)
    yield from mixed_metric_forests(training, setup.orthogonal)
    for variant in ("dpc", "ir", "ir-ss", "ofts"):
        yield variant.upper(), grow_oblique(training, replace(setup.oblique, variant=variant))
    earlier = 2 * len(scans) // 3
    forest = grow_oblique(training_set(scans[:earlier], setup.features), replace(setup.oblique, variant="ofts"))
    yield "OFTS before the update", forest
    yield "OFOU", update_oblique(forest, training_set(scans[earlier:], setup.features, forest))


def mixed_metric_forests(training: TrainingSet, recipe: Recipe) -> Iterator[tuple[str, Forest]]:
    for done, trees in enumerate(reinforcements(training, recipe)):
        name = "CluRF" if done == 0 else "MMRF" if done == recipe.rounds else f"round {done}"
        yield name, Forest.grown("mmrf", training, trees)
    yield "MMRF-CR", Forest.grown("mmrf-cr", training, trees, consistency=grow_consistency(trees, training))


def by_forest(forest: Forest, reference: Scan, target: Scan) -> np.ndarray:
    settings = forest.settings
    pairs = best_pairs(forest, reference.describer(settings), target.describer(settings))
    labels = np.zeros(len(target.cut(settings).supervoxels), int)
    labels[pairs[:, 1]] = reference.cut(settings).labels[pairs[:, 0]]
    return labels


def baselines(reference: Scan, setup: Setup) -> Iterator[tuple[str, Labeller]]:
    """Each learns from the reference alone, and sees the same supervoxels of bone as the forests."""
    settings, describer = setup.features, reference.describer(setup.features)
    regions, known = describer.supervoxels, reference.cut(settings).labels
    features, numbers, places = _voxel_samples(reference, settings)
    options = {"n_estimators": setup.orthogonal.trees, "max_features": 12, "min_samples_split": 8, "random_state": 0}

    def labeller(of_bony: Labeller) -> Labeller:
        def label(target: Scan) -> np.ndarray:
            supervoxels = target.cut(settings).supervoxels
            labels = np.zeros(len(supervoxels), int)
            labels[supervoxels.bony] = of_bony(target)
            return labels

        return label

    def described(target: Scan) -> np.ndarray:
        there = target.describer(settings)
        return _filled(there.features(there.supervoxels.bony), features)

    classifier = ExtraTreesClassifier(criterion="entropy", **options).fit(_filled(features, features), numbers)
    yield "Classification forest", labeller(lambda target: known[classifier.predict(described(target))])
    regressor = ExtraTreesRegressor(**options).fit(_filled(features, features), places)
    nearest, of_bone = KDTree(regions.centres[regions.bony]), known[regions.bony]

    def by_regression(target: Scan) -> np.ndarray:
        # The median of the trees: their mean would fall between a head's left and right.
        samples = described(target)
        return of_bone[nearest.query(np.median([tree.predict(samples) for tree in regressor], axis=0))[1]]

    yield "Regression forest", labeller(by_regression)
    yield "Patch fusion", labeller(lambda target: _fuse_patches(reference, target, settings))
    yield "Best possible", labeller(lambda target: (cut := target.cut(settings)).labels[cut.supervoxels.bony])


def _voxel_samples(scan: Scan, settings: FeatureSettings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features, supervoxel and position of a few random voxels in each supervoxel of bone."""
    describer, random = scan.describer(settings), np.random.default_rng(0)
    regions, features, places = describer.supervoxels, [], []
    for _ in range(_VOXELS_PER_SUPERVOXEL):
        voxels = random.permutation(np.argwhere(np.isin(regions.labels, regions.bony)))
        centres = regions.centres.copy()
        centres[regions.labels[tuple(voxels.T)]] = regions.grid.world(voxels[:, ::-1])
        features.append(replace(describer, supervoxels=replace(regions, centres=centres)).features(regions.bony))
        places.append(centres[regions.bony])
    return np.concatenate(features), np.tile(regions.bony, _VOXELS_PER_SUPERVOXEL), np.concatenate(places)


def _filled(features: np.ndarray, training: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(features), np.nanmean(training, 0), features)


def _fuse_patches(reference: Scan, target: Scan, settings: FeatureSettings) -> np.ndarray:
    """Non-local means of labels over 20 mm patches. It needs an alignment, and is given that of the true mandibles."""
    patches, places = [], []
    for scan in (target, reference):
        cut = scan.cut(settings)
        centres = cut.supervoxels.centres[cut.supervoxels.bony]
        patches.append(scan.pyramid[4].at(centres[:, None] + _PATCH, outside=None))
        places.append(centres - cut.supervoxels.centres[cut.labels == 1].mean(0))
    distances = cdist(*map(np.nan_to_num, patches), "sqeuclidean") + 1e6 * (cdist(*places) > _SEARCH_MM)
    weights = np.exp(-distances / (distances.min(1, keepdims=True) + 1e-6)) * (distances < 1e6)
    return (weights @ np.eye(3)[cut.labels[cut.supervoxels.bony]]).argmax(1)
