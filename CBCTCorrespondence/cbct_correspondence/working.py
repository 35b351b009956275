"""From a scan as stored to calibrated working volumes at several resolutions."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy.optimize import linear_sum_assignment

from .calibration import grey_levels
from .errors import InputError
from .grid import Grid, affine
from .limits import MAX_VOXELS
from .volume import Volume, resize

LEVELS = (1, 2, 4, 8)
"""Voxel sides of the pyramid, in units of the pair's scale."""
MAX_WORKING_VOXELS = 120_000_000
MIN_SIDE = 12
_CLINICAL_EXTENT, _HEAD_EXTENT = 60.0, 220.0


@dataclass(frozen=True, eq=False)
class Pyramid:
    """Calibrated grey values by level, NaN outside the field of view. `scale` is the finest voxel's side in mm."""

    levels: dict[int, Volume]
    scale: float

    def __getitem__(self, level: int) -> Volume:
        return self.levels[level]


def scale_for(*grids: Grid) -> float:
    """One for human scans, however cropped. Only when every scan is tiny is it a smaller power of two."""
    extent = max(float(max(grid.size * grid.spacing)) for grid in grids)
    return 1.0 if extent >= _CLINICAL_EXTENT else float(2 ** np.ceil(np.log2(extent / _HEAD_EXTENT)))


def check_scan(image: sitk.Image) -> None:
    """Raise, with the rest of a sentence about the scan, unless it is one grey volume."""
    if image.GetDimension() != 3 or min(image.GetSize()) < 4:
        raise InputError(f"is not a 3D volume: its size is {' x '.join(map(str, image.GetSize()))}")
    if image.GetNumberOfComponentsPerPixel() != 1 or "complex" in image.GetPixelIDTypeAsString():
        raise InputError("has several values per voxel, as a colour image has; it must be grey")
    if image.GetNumberOfPixels() > MAX_VOXELS:
        raise InputError(f"has {image.GetNumberOfPixels():,} voxels; the limit is {MAX_VOXELS:,}")


def pyramid_of(image: sitk.Image, scale: float) -> Pyramid:
    """Read the full-resolution voxels, once."""
    grid = Grid.of(image)
    sides = grid.size * grid.spacing
    if sides.min() < MIN_SIDE * scale or np.prod(sides / scale) > MAX_WORKING_VOXELS:
        size = " x ".join(f"{side:.3g}" for side in sides)
        raise InputError(f"measures {size} mm, which is not a head or a part of one: check its voxel size")
    finest = _upright(Volume(*resize(_finite(sitk.GetArrayViewFromImage(image)), grid, scale)))
    levels = grey_levels(finest.resized(2 * scale).values)
    unseen = None if levels.padding is None else _unseen(finest.values, (levels.padding + levels.air) / 2)
    levels.calibrate(finest.values)
    volumes = [finest]
    for level in LEVELS[1:]:
        volumes.append(volumes[-1].resized(level * scale))
    if unseen is not None:
        share = Volume(unseen.astype(np.float32), finest.grid)
        finest.values[unseen] = np.nan
        for level, volume in zip(LEVELS[1:], volumes[1:], strict=True):
            share = share.resized(level * scale)
            volume.values[share.values > 0.3] = np.nan
    return Pyramid(dict(zip(LEVELS, volumes, strict=True)), scale)


def _finite(voxels: np.ndarray) -> np.ndarray:
    if voxels.dtype.kind != "f" or np.isfinite(voxels.sum()):
        return voxels
    finite = np.isfinite(voxels)
    return np.where(finite, voxels, voxels.min(where=finite, initial=np.inf) if finite.any() else 0)


def _upright(volume: Volume) -> Volume:
    """Swap and flip axes to lie nearest to LPS, so that the order of storage cannot matter."""
    axes = volume.grid.to_world[:3, :3]
    order = linear_sum_assignment(-abs(axes))[1]
    signs = np.where(axes[range(3), order] < 0, -1, 1)
    values = volume.values.T.transpose(order)[:: signs[0], :: signs[1], :: signs[2]].T
    first = np.zeros(3)
    first[order] = np.where(signs < 0, volume.grid.size[order] - 1, 0)
    to_stored = affine(np.eye(3)[:, order] * signs, first)
    return Volume(np.ascontiguousarray(values), Grid(values.shape, volume.grid.to_world @ to_stored))


def _unseen(values: np.ndarray, threshold: float) -> np.ndarray:
    """Padding and the voxels that it has bled into. Dark streaks beside metal have seen voxels all round them."""
    seen = values >= threshold
    between = np.ones_like(seen)
    for axis in range(3):
        count = seen.shape[axis]
        along = np.arange(count, dtype=np.int16).reshape([-1 if other == axis else 1 for other in range(3)])
        first = seen.argmax(axis, keepdims=True).astype(np.int16)
        last = (count - 1 - np.flip(seen, axis).argmax(axis, keepdims=True)).astype(np.int16)
        between &= (along >= first + (first > 0)) & (along <= last - (last < count - 1)) & seen.any(axis, keepdims=True)
    return ~between
