"""What the scanner did not see. It is unknown, not air: a face cut off by the cone has no skin there.

Scanners fill the corners of their grid with one value, which may be the value of air. What they do see is convex.
"""

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from .compute import kernel, over_range
from .volume import Volume

_ROW_STEP = 4
_FACET_MERGE = 64  # Facets whose normals agree to one part in this many count once.


def bounding_planes(volume: Volume, tolerance: float) -> np.ndarray:
    """(n, 4) planes in LPS mm, negative inside, around all that differs from the corners' value, if any."""
    values, grid = volume.values, volume.grid
    corners = values[np.ix_([0, -1], [0, -1], [0, -1])].ravel()
    fill, count = max(
        ((value, np.sum(abs(corners - value) <= tolerance)) for value in corners), key=lambda pair: pair[1]
    )
    if count < 2:
        return np.empty((0, 4))
    zs, ys = (np.r_[np.arange(0, n - 1, _ROW_STEP), n - 1] for n in grid.shape[:2])
    seen = abs(values[np.ix_(zs, ys)] - fill) > tolerance
    k, j = np.nonzero(seen.any(2))
    ends = (seen[k, j].argmax(1), grid.shape[2] - 1 - seen[k, j, ::-1].argmax(1))
    try:
        planes = ConvexHull(np.vstack([np.column_stack([xs, ys[j], zs[k]]) for xs in ends])).equations
    except (QhullError, ValueError):  # Too little differs to have a volume.
        return np.empty((0, 4))
    planes = planes[np.unique(np.rint(planes[:, :3] * _FACET_MERGE), axis=0, return_index=True)[1]]
    cuts_grid = np.einsum("ci,pi->cp", grid.index(grid.corners()), planes[:, :3]).max(0) + planes[:, 3] > 1
    planes = np.einsum("pi,ij->pj", planes[cuts_grid], grid.to_index)
    return planes / np.linalg.norm(planes[:, :3], axis=1, keepdims=True)


def blank_outside(volume: Volume, planes: np.ndarray, margin: float) -> None:
    """Set to NaN what is not `margin` mm inside the planes: the fill has bled into it."""
    if len(planes):
        local = np.einsum("pi,ij->jp", planes + np.array([0, 0, 0, margin]), volume.grid.to_world)
        local[0, abs(local[0]) < 1e-6] = 1e-6
        over_range(_blank, len(volume.values), volume.values, np.ascontiguousarray(local, np.float32), least=8)


@kernel
def _blank(start: int, stop: int, values: np.ndarray, planes: np.ndarray) -> None:
    across, width = planes[0], np.float32(values.shape[2])
    slope = np.float32(-1) / across
    for z in range(start, stop):
        for y in range(values.shape[1]):
            first, last = np.int32(0), np.int32(width)
            for n in range(len(slope)):
                crossing = (planes[1, n] * np.float32(y) + planes[2, n] * np.float32(z) + planes[3, n]) * slope[n]
                edge = np.int32(min(max(crossing + np.float32(1), np.float32(0)), width))
                first = max(first, edge if across[n] < 0 else np.int32(0))
                last = min(last, edge if across[n] > 0 else np.int32(width))
            row = values[z, y]
            for x in range(first):
                row[x] = np.nan
            for x in range(last, len(row)):
                row[x] = np.nan
