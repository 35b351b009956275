"""Float32 voxels with their grid: sampling them and changing their resolution."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .compute import inline, kernel, over_range
from .grid import Grid, affine
from .interpolation import F32, moved, value_at, within

Taps = tuple[np.ndarray, np.ndarray]
"""A filter along one axis: for each output voxel, the input voxels that it reads and their weights."""
_BLOCK = 2_000_000  # Voxels read in one call


@dataclass(frozen=True, eq=False)
class Volume:
    """Values on a grid of at least two voxels each way. NaN means unknown."""

    values: np.ndarray
    grid: Grid

    def at(self, points: ArrayLike, outside: float | None = np.nan) -> np.ndarray:
        """Values at LPS points of shape (..., 3). With `outside=None` the edge is continued."""
        flat = np.ascontiguousarray(points, float).reshape(-1, 3)
        found = np.empty(len(flat), np.float32)
        bounds = (outside is not None, float(outside or 0))
        over_range(_sample, len(flat), self.values, self.grid.to_index, flat, *bounds, found, least=20_000)
        return found.reshape(np.shape(points)[:-1])

    def onto(self, grid: Grid) -> Self:
        """Interpolated on another grid, with the edge continued."""
        values = np.empty(grid.shape, np.float32)
        over_range(_resample, len(values), self.values, self.grid.to_index @ grid.to_world, values, least=8)
        return type(self)(values, grid)

    def resized(self, spacing: float) -> Self:
        return type(self)(*resize(self.values, self.grid, spacing))

    def blurred(self, sigma: float) -> Self:
        """A Gaussian blur, in mm."""
        sigmas = sigma / self.grid.spacing[::-1]
        taps = [_gaussian(count, width) for count, width in zip(self.grid.shape, sigmas, strict=True)]
        return type(self)(_filtered(self.values, taps), self.grid)


def resize(values: np.ndarray, grid: Grid, spacing: float) -> tuple[np.ndarray, Grid]:
    """The same box in float32 voxels of the given side, without aliasing. Flipping the input flips the output."""
    steps = spacing / grid.spacing
    size = np.maximum(np.floor(grid.size / steps + 0.45).astype(int), 2)
    first = ((grid.size - 1) - (size - 1) * steps) / 2
    taps = [
        _tent(grid.size[axis], first[axis] + steps[axis] * np.arange(size[axis]), steps[axis]) for axis in (2, 1, 0)
    ]
    resized = Grid(tuple(size[::-1].tolist()), grid.to_world @ affine(np.diag(steps), first))
    return _filtered(values, taps), resized


def lattice_over(grid: Grid, spacing: float, border: int = 0) -> Grid:
    """Nodes along the LPS axes that cover a grid, whatever its own axes are."""
    corners = grid.corners()
    size = np.ceil(np.ptp(corners, axis=0) / spacing).astype(int) + 1 + 2 * border
    return Grid(tuple(size[::-1].tolist()), affine(spacing * np.eye(3), grid.centre - spacing * (size - 1) / 2))


def _tent(count: int, centres: np.ndarray, step: float) -> Taps:
    reach = max(step, 1.0)
    read = np.floor(centres - reach + 1 + 1e-6)[:, None] + np.arange(np.ceil(2 * reach - 1e-6))
    return _normalised(read, np.maximum(reach - abs(read - centres[:, None]), 0), count)


def _gaussian(count: int, sigma: float) -> Taps:
    reach = np.ceil(2.5 * sigma - 1e-3)
    offsets = np.arange(-reach, reach + 1)
    read = np.arange(count)[:, None] + offsets
    return _normalised(read, np.broadcast_to(np.exp(-0.5 * (offsets / sigma) ** 2), read.shape), count)


def _normalised(read: np.ndarray, weights: np.ndarray, count: int) -> Taps:
    weights = weights / weights.sum(1, keepdims=True)
    return read.clip(0, count - 1).astype(np.uint32), np.ascontiguousarray(weights, np.float32)


def _filtered(values: np.ndarray, taps: list[Taps]) -> np.ndarray:
    result = np.empty([len(read) for read, _ in taps], np.float32)
    planes = values.reshape(len(values), -1)
    (read_z, weights_z), across = taps[0], (*taps[1], *taps[2])
    count = _BLOCK // (planes.shape[1] * read_z.shape[1]) + 1

    def slab(start: int, stop: int) -> None:
        for first in range(start, stop, count):
            chosen = slice(first, min(first + count, stop))
            source, read = planes, read_z[chosen]
            if planes.dtype not in (np.int16, np.float32):  # Converting a few planes saves compiling for every type.
                source, read = planes[read.min() : read.max() + 1].astype(np.float32), read - read.min()
            _filter(_read_only(source), values.shape[2], read, weights_z[chosen], *across, result[chosen])

    over_range(slab, len(result), least=8)
    return result


def _read_only(array: np.ndarray) -> np.ndarray:
    """SimpleITK's views are read-only, and numba compiles for writable arrays separately."""
    view = array.view()
    view.flags.writeable = False
    return view


@inline
def _add_rows(rows: np.ndarray, read: np.ndarray, weights: np.ndarray, output: int, total: np.ndarray) -> None:
    for x in range(len(total)):
        total[x] = 0
    for tap in range(read.shape[1]):
        at, weight = read[output, tap], weights[output, tap]
        if weight > 0:
            for x in range(len(total)):
                total[x] += weight * np.float32(rows[at, x])


@kernel
def _filter(
    planes: np.ndarray,
    width: int,
    read_z: np.ndarray,
    weights_z: np.ndarray,
    read_y: np.ndarray,
    weights_y: np.ndarray,
    read_x: np.ndarray,
    weights_x: np.ndarray,
    result: np.ndarray,
) -> None:
    plane = np.empty(planes.shape[1], np.float32)
    rows, row = plane.reshape(-1, width), np.empty(width, np.float32)
    for z in range(len(result)):
        _add_rows(planes, read_z, weights_z, z, plane)
        for y in range(result.shape[1]):
            _add_rows(rows, read_y, weights_y, y, row)
            line = result[z, y]
            for x in range(len(line)):
                line[x] = 0
            for tap in range(read_x.shape[1]):
                for x in range(len(line)):
                    line[x] += weights_x[x, tap] * row[read_x[x, tap]]


@kernel
def _sample(
    start: int,
    stop: int,
    values: np.ndarray,
    to_index: np.ndarray,
    points: np.ndarray,
    bounded: bool,
    outside: float,
    found: np.ndarray,
) -> None:
    flat = values.reshape(-1)
    for n in range(start, stop):
        x, y, z = moved(to_index, points[n, 0], points[n, 1], points[n, 2])
        known = not bounded or within(values.shape, x, y, z)
        found[n] = value_at(flat, values.shape, x, y, z) if known else outside


@kernel
def _resample(start: int, stop: int, values: np.ndarray, to_source: np.ndarray, found: np.ndarray) -> None:
    flat, line = values.reshape(-1), np.empty(found.shape[2], np.float32)
    dx, dy, dz = F32(to_source[0, 0]), F32(to_source[1, 0]), F32(to_source[2, 0])
    for k in range(start, stop):
        for j in range(found.shape[1]):
            x, y, z = moved(to_source, 0.0, j, k)
            for i in range(len(line)):
                line[i] = value_at(flat, values.shape, F32(x) + F32(i) * dx, F32(y) + F32(i) * dy, F32(z) + F32(i) * dz)
            for i in range(len(line)):
                found[k, j, i] = line[i]
