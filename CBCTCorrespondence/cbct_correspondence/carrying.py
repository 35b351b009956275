"""Resampling a segment onto another grid through a mapping."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .compute import kernel, over_range
from .grid import Grid
from .interpolation import F32, value_at
from .segments import Segment

PointMap = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Route:
    """Maps (n, 3) points there and back. `back` gives NaN where nothing arrives. Both are smooth over `step` mm."""

    there: PointMap
    back: PointMap
    step: float


def sample_points(segment: Segment, most: int = 4000) -> np.ndarray:
    """Evenly spread points inside a segment; none only if it is empty."""
    stride = max(int((np.count_nonzero(segment.mask) / most) ** (1 / 3)), 1)
    inside = np.argwhere(segment.mask[::stride, ::stride, ::stride]) * stride
    return segment.grid.world((inside if len(inside) else np.argwhere(segment.mask))[:, ::-1])


def carry(segment: Segment, route: Route, onto: Grid) -> tuple[np.ndarray, Grid]:
    """The mask on a crop of `onto`: interpolated linearly, and cut at one half."""
    nothing = np.zeros((0, 0, 0), bool), onto.crop((slice(0, 0),) * 3)
    if not segment.mask.any():
        return nothing
    blocks, block_grid = _blocks(segment, 2 * route.step)
    reach = 1.5 * np.linalg.norm(block_grid.spacing)
    box = onto.box_around(route.there(block_grid.world(np.argwhere(blocks)[:, ::-1])), reach)
    grid = onto.crop(box)
    if not all(grid.shape):
        return nothing
    steps = np.maximum(np.floor(route.step / grid.spacing + 0.2), 1).astype(int)
    lattice = grid.strided(steps)
    # The mapping is inverted only near where the segment arrives.
    wanted = np.zeros(lattice.shape, bool)
    arrivals = lattice.index(route.there(block_grid.world(np.argwhere(blocks)[:, ::-1])))
    _mark(arrivals, reach / lattice.spacing, wanted)
    origins = np.full((*lattice.shape, 3), np.nan, np.float32)
    origins[wanted] = segment.grid.index(route.back(lattice.world(np.argwhere(wanted)[:, ::-1]))) + 1
    mask = np.zeros(grid.shape, bool)
    over_range(_fill, grid.shape[0], np.pad(segment.mask, 1).view(np.uint8), origins, steps, mask, least=4)
    return _cropped(mask, grid) if mask.any() else nothing


def _blocks(segment: Segment, side: float) -> tuple[np.ndarray, Grid]:
    """Which blocks of about this side hold any of the segment, and the grid of their centres."""
    steps = np.maximum(np.rint(side / segment.grid.spacing), 1).astype(int)
    blocks = segment.mask
    for axis, step in enumerate(steps[::-1]):
        blocks = np.logical_or.reduceat(blocks, np.arange(0, blocks.shape[axis], step), axis)
    to_world = segment.grid.strided(steps).to_world
    to_world[:3, 3] = segment.grid.world((steps - 1) / 2)
    return blocks, Grid(blocks.shape, to_world)


def _cropped(mask: np.ndarray, grid: Grid) -> tuple[np.ndarray, Grid]:
    plan = mask.any(0)
    filled = (np.flatnonzero(line) for line in (mask.any((1, 2)), plan.any(1), plan.any(0)))
    box = tuple(slice(int(at[0]), int(at[-1]) + 1) for at in filled)
    return np.ascontiguousarray(mask[box]), grid.crop(box)


@kernel
def _mark(places: np.ndarray, reach: np.ndarray, marks: np.ndarray) -> None:
    for n in range(len(places)):
        x, y, z = places[n, 0], places[n, 1], places[n, 2]
        for k in range(max(int(z - reach[2]) + 1 - (z < reach[2]), 0), min(int(z + reach[2]) + 1, marks.shape[0])):
            for j in range(max(int(y - reach[1]) + 1 - (y < reach[1]), 0), min(int(y + reach[1]) + 1, marks.shape[1])):
                for i in range(
                    max(int(x - reach[0]) + 1 - (x < reach[0]), 0), min(int(x + reach[0]) + 1, marks.shape[2])
                ):
                    marks[k, j, i] = True


@kernel
def _fill(start: int, stop: int, source: np.ndarray, origins: np.ndarray, steps: np.ndarray, mask: np.ndarray) -> None:
    flat, row = source.reshape(-1), np.empty(3 * origins.shape[2], np.float32)
    nodes = origins.reshape(origins.shape[0], origins.shape[1], -1)
    for z in range(start, stop):
        k, r = z // steps[2], F32(z % steps[2] / steps[2])
        for y in range(mask.shape[1]):
            j, t = y // steps[1], F32(y % steps[1] / steps[1])
            a, b, c, d = nodes[k, j], nodes[k, j + 1], nodes[k + 1, j], nodes[k + 1, j + 1]
            for n in range(len(row)):
                near, far = a[n] + t * (b[n] - a[n]), c[n] + t * (d[n] - c[n])
                row[n] = near + r * (far - near)
            for i in range(origins.shape[2] - 1):
                u, v, w = row[3 * i], row[3 * i + 1], row[3 * i + 2]
                du, dv, dw = row[3 * i + 3] - u, row[3 * i + 4] - v, row[3 * i + 5] - w
                if np.isnan(du):
                    continue
                for step in range(min(steps[0], mask.shape[2] - i * steps[0])):
                    s = F32(step) / F32(steps[0])
                    mask[z, y, i * steps[0] + step] = (
                        value_at(flat, source.shape, u + s * du, v + s * dv, w + s * dw) >= 0.5
                    )
