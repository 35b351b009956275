"""The first paper's toy experiment: find each supervoxel again after a B-spline deformation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from cbct_correspondence.features import Describer, FeatureSettings
from cbct_correspondence.forest.direct import best_pairs
from cbct_correspondence.methods import Recipe
from cbct_correspondence.supervoxels import Supervoxels, describe_regions, slic
from cbct_correspondence.volume import Volume
from cbct_correspondence.working import Pyramid, pyramid_of
from papers_data import Scan, training_set
from papers_methods import AS_PRINTED, mixed_metric_forests

_DEFORMATIONS, _MESH, _LARGEST_MM = 20, [5, 5, 5], 11
_ALL_TISSUE = {"supervoxel_spacing": 7.8, "soft_tissue": True, "any_pose": False}
_SETUPS = {
    "ours": (replace(FeatureSettings(), **_ALL_TISSUE), Recipe("mmrf", 128, 5)),  # type: ignore[arg-type]
    "as printed": (replace(AS_PRINTED.features, **_ALL_TISSUE), AS_PRINTED.orthogonal),  # type: ignore[arg-type]
}


def toy_experiment(image: sitk.Image, training: list[Scan]) -> dict[str, dict[str, float]]:
    """The forests see none of the deformed scans."""
    fine = pyramid_of(image, 1.0)[1]
    # The edge of the field of view is bent with the rest, so here it counts as the edge of the head.
    fine = Volume(np.nan_to_num(fine.values), fine.grid)
    pyramid = _coarser(fine)
    regions = slic(pyramid[2], _ALL_TISSUE["supervoxel_spacing"])
    targets = list(_deformed(fine, regions))
    scores = {"Doing nothing": [_scores(regions.labels, truth, regions) for *_, truth in targets]}
    for setup, (settings, recipe) in _SETUPS.items():
        here = Describer(pyramid, regions, settings)
        describers = [Describer(levels, supervoxels, settings) for levels, supervoxels, _ in targets]
        for name, forest in mixed_metric_forests(training_set(training, settings), recipe):
            for there, (*_, truth) in zip([] if name.startswith("round") else describers, targets, strict=False):
                pairs, found = best_pairs(forest, here, there), np.full(len(there.supervoxels) + 1, -1)
                found[pairs[:, 1]] = pairs[:, 0]
                result = _scores(found[there.supervoxels.labels], truth, regions)
                scores.setdefault(f"{name}, {setup}", []).append(result)
    return {name: {key: np.mean([row[key] for row in rows]) for key in rows[0]} for name, rows in scores.items()}


def _coarser(volume: Volume) -> Pyramid:
    levels = {}
    for level in (2, 4, 8):
        levels[level] = volume = volume.resized(level)
    return Pyramid(levels, 1.0)


def _deformed(fine: Volume, regions: Supervoxels) -> Iterator[tuple[Pyramid, Supervoxels, np.ndarray]]:
    """Each deformed scan, its supervoxels, and their numbers in the reference at each voxel."""
    random, nodes = np.random.default_rng(0), fine.grid.strided(4)
    grey, numbers = fine.grid.image(fine.values), regions.grid.image(regions.labels)
    for _ in range(_DEFORMATIONS):
        bend = sitk.BSplineTransformInitializer(grey, _MESH)
        bend.SetParameters(random.uniform(-_LARGEST_MM, _LARGEST_MM, bend.GetNumberOfParameters()).tolist())
        sampler = sitk.TransformToDisplacementFieldFilter()  # A field on 4 mm nodes is far quicker to apply.
        sampler.SetReferenceImage(nodes.image(np.zeros(nodes.shape, np.uint8)))
        field = sitk.DisplacementFieldTransform(sampler.Execute(bend))
        pyramid = _coarser(Volume(sitk.GetArrayFromImage(sitk.Resample(grey, field)), fine.grid))
        truth = sitk.GetArrayFromImage(sitk.Resample(numbers, field, sitk.sitkNearestNeighbor, -1))
        yield pyramid, describe_regions(pyramid[2], truth.copy(), regions.spacing), truth


def _scores(found: np.ndarray, truth: np.ndarray, regions: Supervoxels) -> dict[str, float]:
    """Dice of the supervoxel labels: over all voxels at once, and as a mean over the labels."""
    shared, given, true = (
        np.bincount(labels[labels >= 0], minlength=len(regions)) for labels in (truth[found == truth], found, truth)
    )
    each = 2 * shared[true > 0] / (given + true)[true > 0]
    return {"Dice": 2 * shared.sum() / (given + true).sum(), "mean Dice of a label": each.mean()}
