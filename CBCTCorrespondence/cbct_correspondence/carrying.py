"""Resampling a segment onto another grid through a mapping."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .compute import inline, kernel, over_range
from .grid import Grid, meeting, neighbours
from .interpolation import F32, value_at, within
from .segments import Segment, box_on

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


@dataclass(frozen=True, eq=False)
class Stencil:
    """Bytes to resample, and what stands for places that they do not cover."""

    values: np.ndarray
    grid: Grid
    beyond: int

    @classmethod
    def of(cls, segment: Segment) -> Self:
        rimmed = segment.grid.crop(tuple(slice(-1, count + 1) for count in segment.mask.shape))
        return cls(np.pad(segment.mask.view(np.uint8) * np.uint8(255), 1), rimmed, 0)


@dataclass(frozen=True, eq=False)
class Pullback:
    """Where the voxels of a box come from: exact every few voxels, and NaN far from what is carried."""

    box: tuple[slice, ...]
    grid: Grid
    steps: np.ndarray
    wanted: np.ndarray
    origins: np.ndarray

    @classmethod
    def around(cls, segment: Segment, route: Route, onto: Grid, margin: float = 0.0) -> Self | None:
        """For the part of `onto` where a segment arrives, with a margin in mm. None if it misses."""
        if not segment.mask.any():
            return None
        blocks, block_grid = _blocks(segment, 2 * route.step)
        arrivals = route.there(block_grid.world(np.argwhere(blocks)[:, ::-1]))
        steps = np.maximum(np.floor(route.step / onto.spacing + 0.2), 1).astype(int)
        reach = margin + np.linalg.norm(block_grid.spacing)
        box = onto.box_around(arrivals, reach)
        if min(part.stop - part.start for part in box) < 1:
            return None
        lattice = onto.crop(box).strided(steps)
        wanted = np.zeros(lattice.shape, bool)
        _mark(np.ascontiguousarray(lattice.index(arrivals)), reach / lattice.spacing + 1, wanted)
        return cls(box, onto.crop(box), steps, wanted, route.back(lattice.world(np.argwhere(wanted)[:, ::-1])))

    def sample(self, stencil: Stencil) -> np.ndarray:
        """Interpolated linearly."""
        places = np.full((*self.wanted.shape, 3), np.nan, np.float32)
        places[self.wanted] = stencil.grid.index(self.origins)
        found = np.full(self.grid.shape, stencil.beyond, np.uint8)
        over_range(_fill, len(found), stencil.values, places, self.steps, found, least=4)
        return found


def carry(segment: Segment, route: Route, onto: Grid) -> tuple[np.ndarray, Grid]:
    """The mask on a crop of `onto`: interpolated linearly, and cut at one half."""
    pullback = Pullback.around(segment, route, onto)
    if pullback is None:
        return cropped(np.zeros((0, 0, 0), bool), onto)
    mask = pullback.sample(Stencil.of(segment)) > 127
    if not mask.any():  # Too thin to fill half of any voxel, but not to be lost.
        arrivals = route.there(sample_points(segment))
        mask[pullback.grid.nearest(arrivals[pullback.grid.contains(arrivals)])] = True
    return cropped(mask, pullback.grid)


def kept_apart(sources: Sequence[Segment], carried: Sequence[Segment], onto: Grid) -> list[Segment]:
    """Segments that did not overlap before they were carried do not now. The smaller one wins: it has more to lose."""
    kept, boxes = list(carried), [box_on(onto, segment) for segment in carried]
    volumes = [np.count_nonzero(segment.mask) * segment.grid.voxel_volume for segment in sources]
    order = np.argsort(volumes, kind="stable")
    for small, large in order[np.argwhere(np.triu(neighbours([boxes[at] for at in order])))]:
        if common := meeting(boxes[large], boxes[small]):
            covered = kept[small].mask[common[1]]
            if np.any(kept[large].mask[common[0]] & covered) and not _reaches_into(sources[small], sources[large]):
                mask = kept[large].mask.copy()
                mask[common[0]] &= ~covered
                kept[large] = replace(kept[large], mask=mask)
    return kept


def _reaches_into(one: Segment, other: Segment) -> bool:
    points = sample_points(one)
    return bool(other.mask[other.grid.nearest(points[other.grid.contains(points)])].any())


def _blocks(segment: Segment, side: float) -> tuple[np.ndarray, Grid]:
    """Which blocks of about this side hold any of the segment, and the grid of their centres."""
    steps = np.maximum(np.rint(side / segment.grid.spacing), 1).astype(int)
    blocks = segment.mask
    for axis, step in enumerate(steps[::-1]):
        layers = blocks.swapaxes(0, axis)
        merged = layers[::step].copy("K")
        for layer in (layers[offset::step] for offset in range(1, step)):
            merged[: len(layer)] |= layer
        blocks = merged.swapaxes(0, axis)
    to_world = segment.grid.strided(steps).to_world
    to_world[:3, 3] = segment.grid.world((steps - 1) / 2)
    return blocks, Grid(blocks.shape, to_world)


def cropped(mask: np.ndarray, grid: Grid) -> tuple[np.ndarray, Grid]:
    """Without the empty space around it."""
    plan = np.logical_or.reduce(mask)
    filled = (np.flatnonzero(line) for line in (mask.any((1, 2)), plan.any(1), plan.any(0)))
    box = tuple(slice(int(at[0]), int(at[-1]) + 1) if len(at) else slice(0, 0) for at in filled)
    return np.ascontiguousarray(mask[box]), grid.crop(box)


@kernel
def _mark(places: np.ndarray, reach: np.ndarray, marks: np.ndarray) -> None:
    for n in range(len(places)):
        left, right = _span(places[n, 0], reach[0], marks.shape[2])
        front, back = _span(places[n, 1], reach[1], marks.shape[1])
        bottom, top = _span(places[n, 2], reach[2], marks.shape[0])
        for k in range(bottom, top):
            for j in range(front, back):
                for i in range(left, right):
                    marks[k, j, np.uint32(i)] = True


@inline
def _span(centre: float, reach: float, count: int) -> tuple[int, int]:
    return int(max(centre - reach + 1, 0)), int(min(centre + reach + 1, count))


@kernel
def _fill(start: int, stop: int, source: np.ndarray, origins: np.ndarray, steps: np.ndarray, found: np.ndarray) -> None:
    flat, row = source.reshape(-1), np.empty(3 * origins.shape[2], np.float32)
    nodes = origins.reshape(origins.shape[0], origins.shape[1], -1)
    for z in range(start, stop):
        k, r = z // steps[2], F32(z % steps[2] / steps[2])
        for y in range(found.shape[1]):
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
                for step in range(min(steps[0], found.shape[2] - i * steps[0])):
                    s = F32(step) / F32(steps[0])
                    p, q, o = u + s * du, v + s * dv, w + s * dw
                    if within(source.shape, p, q, o):
                        found[z, y, i * steps[0] + step] = np.uint8(value_at(flat, source.shape, p, q, o) + F32(0.5))
