"""A result against its case's truth."""

from typing import Any

import numpy as np
import SimpleITK as sitk
from cases import Case, Result
from cbct_correspondence.grid import Grid
from scipy import ndimage, spatial

_UNDELIVERED_MM = 20.0
_EDGE_SHARE = 0.03


def score(case: Case, result: Result) -> dict[str, Any]:
    """Dice and mean surface distance by label, and each landmark's error."""
    grid = Grid.of(case.target.image)
    dice, surface = {}, {}
    if case.target.labels:
        truth = sitk.GetArrayViewFromImage(case.target.labels)
        for value in np.flatnonzero(np.bincount(truth.ravel()))[1:].tolist():
            true = truth == value
            found = np.zeros_like(true) if result.labels is None else result.labels == value
            dice[value] = 2 * np.count_nonzero(true & found) / (np.count_nonzero(true) + np.count_nonzero(found))
            surface[value] = surface_distance(true, found, grid) if found.any() else np.nan
    true_points = case.target.positions(case.shared_landmarks)
    delivered = grid.contains(result.points)
    index = grid.index(true_points) + 0.5
    depth = (np.minimum(index, grid.size - index) * grid.spacing).min(1, initial=np.inf)
    counted = delivered | (depth > _EDGE_SHARE * min(grid.size * grid.spacing))
    errors = np.where(delivered, np.linalg.norm(result.points - true_points, axis=1), _UNDELIVERED_MM)
    expected = [] if result.expected_errors is None else result.expected_errors[counted].tolist()
    return {"dice": dice, "surface": surface, "errors": errors[counted].tolist(), "expected": expected}


def surface_distance(one: np.ndarray, other: np.ndarray, grid: Grid) -> float:
    """The mean distance in mm from each boundary voxel to the other mask's boundary, both ways."""
    box = ndimage.find_objects((one | other).view(np.uint8))[0]
    edges = [np.argwhere(mask[box] & ~ndimage.binary_erosion(mask[box])) * grid.spacing[::-1] for mask in (one, other)]
    return float(np.concatenate([spatial.KDTree(a).query(b)[0] for a, b in (edges, edges[::-1])]).mean())


def separation(errors: np.ndarray, expected: np.ndarray) -> float:
    """The AUC with which expected errors tell true errors above 3 mm from those below 2 mm."""
    bad, good = expected[errors > 3], expected[errors < 2]
    return float(np.mean(np.sign(bad[:, None] - good) / 2 + 0.5)) if len(bad) and len(good) else np.nan
