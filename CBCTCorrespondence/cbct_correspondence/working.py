"""From a scan as stored to calibrated working volumes at several resolutions."""

from dataclasses import dataclass, field
from itertools import permutations

import numpy as np
import SimpleITK as sitk

from .calibration import clipped_air, grey_levels
from .errors import InputError
from .field_of_view import blank_outside, bounding_planes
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
    _blurred: dict[float, "Pyramid"] = field(default_factory=dict)

    def __getitem__(self, level: int) -> Volume:
        return self.levels[level]

    def blurred(self, sigma: float) -> "Pyramid":
        """With the finest level blurred by so many of its voxels."""
        if sigma not in self._blurred:
            self._blurred[sigma] = Pyramid(self.levels | {1: self[1].blurred(sigma * self.scale)}, self.scale)
        return self._blurred[sigma]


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
    coarse = finest.resized(2 * scale).values
    if (air := clipped_air(coarse)) is not None:  # Such air cannot be told from padding, so they become one.
        np.maximum(finest.values, air, out=finest.values)
        coarse = finest.resized(2 * scale).values
    levels = grey_levels(coarse)
    planes = bounding_planes(finest, 1e-4 * (levels.bone - levels.air))
    levels.calibrate(finest.values)
    volumes = [finest]
    for level in LEVELS[1:]:
        volumes.append(volumes[-1].resized(level * scale))
    for level, volume in zip(LEVELS, volumes, strict=True):
        blank_outside(volume, planes, 0.5 * level * scale + grid.spacing.min())
    return Pyramid(dict(zip(LEVELS, volumes, strict=True)), scale)


def _finite(voxels: np.ndarray) -> np.ndarray:
    if voxels.dtype.kind != "f" or np.isfinite([voxels.min(), voxels.max()]).all():
        return voxels
    finite = np.isfinite(voxels)
    return np.where(finite, voxels, voxels.min(where=finite, initial=np.inf) if finite.any() else 0)


def _upright(volume: Volume) -> Volume:
    """Swap and flip axes to lie nearest to LPS, so that the order of storage cannot matter."""
    axes = volume.grid.to_world[:3, :3]
    order = np.array(max(permutations(range(3)), key=lambda order: abs(axes[range(3), order]).sum()))
    signs = np.where(axes[range(3), order] < 0, -1, 1)
    values = volume.values.T.transpose(order)[:: signs[0], :: signs[1], :: signs[2]].T
    first = np.zeros(3)
    first[order] = np.where(signs < 0, volume.grid.size[order] - 1, 0)
    to_stored = affine(np.eye(3)[:, order] * signs, first)
    return Volume(np.ascontiguousarray(values), Grid(values.shape, volume.grid.to_world @ to_stored))
