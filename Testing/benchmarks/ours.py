"""The product, in the ways that are measured. Each run starts from loaded images and keeps nothing."""

from collections.abc import Callable
from time import perf_counter

import cbct_correspondence as cc
import numpy as np
import SimpleITK as sitk
from cases import Case, Result
from cbct_correspondence.grid import Grid, affine
from cbct_correspondence.pipeline import correspond
from cbct_correspondence.progress import silent
from cbct_correspondence.segments import paint


def default(case: Case) -> Result:
    return _measured(case, lambda reference, target, labels: cc.match(reference, target, labels=labels))


def without_forest(case: Case) -> Result:
    """The same refinement, started from the image centres."""
    start = affine(np.eye(3), Grid.of(case.target.image).centre - Grid.of(case.reference.image).centre)
    return _measured(case, lambda *scans: correspond(*scans[:2], cc.Forest.shipped(), scans[2], silent, start))


def five_references(case: Case) -> Result:
    sides, image = case.five_references(), case.target.image
    inputs = [(side.image, cc.segments_of(side.labels) if side.labels else []) for side in sides]
    began = perf_counter()
    target = cc.prepare(image)
    found = [cc.match(reference, target, labels=segments) for reference, segments in inputs]
    labels = paint(cc.fuse_segments(found, [segments for _, segments in inputs]), target.grid, np.dtype(np.uint8))
    points, errors = cc.fuse_points(found, [side.positions(case.shared_landmarks) for side in sides])
    return Result(perf_counter() - began, labels if case.reference.labels else None, points, errors)


def _measured(case: Case, match: Callable[..., cc.Correspondence]) -> Result:
    reference, target, labels = case.reference.image, case.target.image, case.reference.labels
    points = case.reference.positions(case.shared_landmarks)
    began = perf_counter()
    try:
        found = match(reference, target, labels)
    except cc.NoCommonAnatomyError:
        return Result(perf_counter() - began, None, points * np.nan, verdict="refused")
    carried = found.transfer_labels(labels) if labels else None
    seconds = perf_counter() - began
    voxels = sitk.GetArrayFromImage(carried) if carried else None
    return Result(seconds, voxels, found.transfer_points(points), found.expected_error(points), found.verdict)
