"""Segments: cropped masks that may overlap. Label images become segments at the boundary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from .grid import Grid


@dataclass(frozen=True, eq=False)
class Segment:
    """A structure: a boolean [z, y, x] mask on a grid of its own. An empty segment may have no voxels at all."""

    mask: np.ndarray
    grid: Grid
    name: str = ""
    value: int = 1
    color: tuple[float, float, float] | None = None
    tags: Mapping[str, str] = field(default_factory=dict)


def segments_of(labels: sitk.Image) -> list[Segment]:
    """One segment for each value but zero, in the order of the values."""
    voxels, grid = sitk.GetArrayViewFromImage(labels), Grid.of(labels)
    return [
        Segment(voxels[box] == value, grid.crop(box), str(value), value)
        for value, box in enumerate(ndimage.find_objects(voxels), 1)
        if box
    ]


def paint(segments: Sequence[Segment], grid: Grid, dtype: np.dtype) -> np.ndarray:
    """A label array on `grid`, from segments whose grids are crops of it. Later segments cover earlier ones."""
    voxels = np.zeros(grid.shape, dtype)
    for segment in segments:
        start = np.rint(grid.index(segment.grid.to_world[:3, 3])).astype(int)[::-1]
        box = tuple(slice(at, at + n) for at, n in zip(start, segment.mask.shape, strict=True))
        voxels[box][segment.mask] = segment.value
    return voxels
