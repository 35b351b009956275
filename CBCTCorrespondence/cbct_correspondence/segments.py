"""Segments: cropped masks that may overlap. Label images become segments at the boundary."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeGuard, cast

import numpy as np
import SimpleITK as sitk

from .errors import InputError, not_an_image
from .grid import Grid
from .limits import MAX_SEGMENT_VOXELS, MAX_SEGMENTS, check_limit

_SLAB = 2_000_000  # Voxels looked at together


@dataclass(frozen=True, eq=False)
class Segment:
    """A structure: a boolean [z, y, x] mask on a grid of its own. An empty segment may have no voxels at all."""

    mask: np.ndarray
    grid: Grid
    name: str = ""
    value: int = 1
    color: tuple[float, float, float] | None = None
    tags: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "mask", np.ascontiguousarray(self.mask, bool))
        if self.mask.size and self.mask.shape != tuple(self.grid.shape):
            raise InputError(f"a segment's mask has the shape {self.mask.shape}, but its grid {self.grid.shape}")


def segments_of(labels: sitk.Image) -> list[Segment]:
    """One segment for each value but zero, in the order of the values. Floats must be whole; NaN counts as zero."""
    if not isinstance(labels, sitk.Image):
        raise InputError(f"the labels {not_an_image(labels)}")
    if labels.GetDimension() != 3 or labels.GetNumberOfComponentsPerPixel() != 1:
        raise InputError("the labels are not a 3D image with one number in each voxel")
    return segments_in(sitk.GetArrayViewFromImage(labels), Grid.of(labels))


def as_segments(labels: sitk.Image | Sequence[Segment] | None) -> Sequence[Segment]:
    """The segments of labels that a caller may give in either form, or not at all."""
    if labels is None:
        return []
    return labels if _are_segments(labels) else segments_of(cast(sitk.Image, labels))


def segments_in(voxels: np.ndarray, grid: Grid) -> list[Segment]:
    """`segments_of` for an array."""
    boxes = _boxes(voxels)
    total = sum(math.prod(part.stop - part.start for part in box) for box in boxes.values())
    check_limit(total, MAX_SEGMENT_VOXELS, "voxels in the boxes around the segments")
    return [Segment(_whole(voxels[box]) == value, grid.crop(box), str(value), value) for value, box in boxes.items()]


def check_segments_lie_on(segments: Sequence[Segment], reference: Grid) -> None:
    """Refuse segments that lie mostly outside the reference, judging by a sample of their voxels."""
    if not _are_segments(segments):
        raise InputError("the segments must be a list of Segment; segments_of gives one from a SimpleITK label image")
    inside = total = 0.0
    for segment in segments:
        step = max(1, min(segment.mask.shape) // 24)
        points = segment.grid.world(step * np.argwhere(segment.mask[::step, ::step, ::step])[:, ::-1])
        weight = step**3 * segment.grid.voxel_volume
        inside, total = inside + weight * reference.contains(points).sum(), total + weight * len(points)
    if inside < total / 2:
        raise InputError(f"the labels do not lie on the reference: {1 - inside / total:.0%} of them is outside it")


def paint(segments: Sequence[Segment], grid: Grid, dtype: np.dtype) -> np.ndarray:
    """A label array on `grid`, from segments whose grids are crops of it. Later segments cover earlier ones."""
    voxels = np.zeros(grid.shape, dtype)
    for segment in segments:
        np.copyto(voxels[box_on(grid, segment)], segment.value, casting="unsafe", where=segment.mask)
    return voxels


def box_on(grid: Grid, segment: Segment) -> tuple[slice, ...]:
    """The [z, y, x] slices of `grid` that a segment on a crop of it takes up."""
    start = np.rint(grid.index(segment.grid.to_world[:3, 3])).astype(int)[::-1] * bool(segment.mask.size)
    return tuple(slice(int(at), int(at) + n) for at, n in zip(start, segment.mask.shape, strict=True))


def on_one_grid(segments: Sequence[Segment], fallback: Grid) -> tuple[list[Segment], Grid]:
    """The segments on crops of one grid that holds them all, with the finest of their voxels."""
    filled = [segment.grid for segment in segments if segment.mask.size]
    if not filled:
        return list(segments), fallback
    finest = min(filled, key=lambda grid: grid.voxel_volume)

    def extent(grid: Grid, points: np.ndarray) -> tuple[slice, ...]:
        edges = np.rint(grid.index(points) + 0.5).astype(int)[:, ::-1]
        return tuple(slice(int(low), int(high)) for low, high in zip(edges.min(0), edges.max(0), strict=True))

    common = finest.crop(extent(finest, np.vstack([grid.corners() for grid in filled])))

    def resampled(segment: Segment) -> Segment:
        if not segment.mask.size:
            return segment
        grid = common.crop(extent(common, segment.grid.corners()))
        blank, mask = grid.image(np.zeros(grid.shape, np.uint8)), segment.grid.image(segment.mask.astype(np.uint8))
        mask = sitk.Resample(mask, blank, interpolator=sitk.sitkNearestNeighbor)
        return replace(segment, mask=sitk.GetArrayViewFromImage(mask) > 0, grid=grid)

    return [resampled(segment) for segment in segments], common


def _are_segments(given: object) -> TypeGuard[Sequence[Segment]]:
    return isinstance(given, list | tuple) and all(isinstance(item, Segment) for item in given)


def _whole(voxels: np.ndarray) -> np.ndarray:
    return np.rint(voxels) if voxels.dtype.kind == "f" else voxels


def _boxes(voxels: np.ndarray) -> dict[int, tuple[slice, ...]]:
    """The box around each value, from the runs of equal values in a row: few in labels, whatever the values are."""
    lows: dict[int, np.ndarray] = {}
    highs: dict[int, np.ndarray] = {}
    (height, width), run_count = voxels.shape[1:], 0
    depth = _SLAB // (height * width + 1) + 1
    for bottom in range(0, len(voxels), depth):
        slab = voxels[bottom : bottom + depth]
        zs, ys = np.nonzero(slab.any(2))
        if not len(zs):
            continue
        flat = slab[zs, ys].ravel()
        if flat.dtype.kind == "f":
            flat[np.isnan(flat)] = 0
        begins = np.ones(flat.size, bool)
        np.not_equal(flat[1:], flat[:-1], out=begins[1:])
        begins[::width] = True
        starts = np.flatnonzero(begins)
        found, lengths = flat[starts], np.diff(starts, append=flat.size)
        values = _whole(found)
        if not np.isfinite(values).all() or np.abs(found - values).max() > 0.01:
            raise InputError("the labels are not whole numbers; were they interpolated, or is this a scan?")
        runs = np.flatnonzero(values)
        runs = runs[np.argsort(values[runs], kind="stable")]
        present, firsts = np.unique(values[runs], return_index=True)
        run_count += len(runs)
        value_count = len(lows.keys() | set(present.tolist()))
        if value_count > MAX_SEGMENTS:
            raise InputError(f"the labels have more values than the limit of {MAX_SEGMENTS:,}; is this a scan?")
        if value_count > 64 and run_count > voxels.size / 3:
            raise InputError("the labels change from voxel to voxel like grey values; is this a scan?")
        if len(runs):
            row, x = np.divmod(starts[runs], width)
            z, y = bottom + zs[row], ys[row]
            low = np.minimum.reduceat([z, y, x], firsts, 1).T
            high = np.maximum.reduceat([z + 1, y + 1, x + lengths[runs]], firsts, 1).T
            for value, start, stop in zip(map(int, present), low, high, strict=True):
                lows[value] = np.minimum(lows.get(value, start), start)
                highs[value] = np.maximum(highs.get(value, stop), stop)
    return {value: tuple(map(slice, lows[value].tolist(), highs[value].tolist())) for value in sorted(lows)}
