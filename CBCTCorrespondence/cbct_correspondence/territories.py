"""The space around each segment, on the reference's working grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from .compute import in_parallel
from .grid import Grid, meeting, neighbours
from .mapping import RELEASED
from .morphology import squared_distance
from .segments import Segment
from .volume import Volume, resize

_RIM = 2.5  # A segment's edge can only be seen with some of what lies around it.
_REACH = int(RELEASED)


@dataclass(frozen=True, eq=False)
class Territory:
    """The distance from a segment in working voxels, and a mask of it and the rim that is nearer to no other."""

    distance: Volume
    mask: Volume


def territories_of(segments: Sequence[Segment], grid: Grid) -> list[Territory]:
    """Smallest first, so that a tooth outranks the jaw that holds it. Segments that miss the grid are left out."""
    found = sorted(filter(None, in_parallel(lambda segment: _distance(segment, grid), segments)), key=lambda at: at[2])

    near = neighbours([box for _, box, _ in found])

    def territory(number: int) -> Territory:
        distance, box, _ = found[number]
        mask = distance.values < _RIM
        for other, other_box, _ in compress(found, near[number]):
            if common := meeting(box, other_box):
                here, there = common
                mask[here] &= distance.values[here] <= np.maximum(other.values[there], 0)
        return Territory(distance, Volume(mask.astype(np.float32), distance.grid))

    return in_parallel(territory, range(len(found)))


def occupancy(segment: Segment, spacing: float) -> Volume:
    """The share of each voxel of this size that the segment fills, with a border of zeros."""
    border = np.ceil(2 * spacing / segment.grid.spacing[::-1]).astype(int)
    grid = segment.grid.crop(tuple(slice(-rim, n + rim) for rim, n in zip(border, segment.mask.shape, strict=True)))
    return Volume(*resize(np.pad(segment.mask, border[:, None]), grid, spacing))


def _distance(segment: Segment, grid: Grid) -> tuple[Volume, tuple[slice, ...], float] | None:
    voxel = grid.spacing.min()
    box = grid.box_around(segment.grid.corners(), (_REACH + 1) * voxel)
    if not segment.mask.any() or min(part.stop - part.start for part in box) < 2:
        return None
    filled = occupancy(segment, voxel).onto(grid.crop(box)).values
    if not filled.any():
        return None
    # Thin plates of bone fill less than half of a working voxel.
    squares = squared_distance(filled >= min(0.35, filled.max()), _REACH)
    distance = np.sqrt(squares, dtype=np.float32) - filled
    return Volume(distance, grid.crop(box)), box, float(filled.sum())
