"""Fitting a carried bone's outline to the target's own bone, and finding what has no counterpart.

Between two people no smooth mapping is exact: one has teeth that the other lacks.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from .calibration import BRIGHTEST, SOFT
from .carrying import Pullback, Route, Stencil, cropped
from .compute import in_parallel, kernel, over_range
from .grid import Grid
from .morphology import dilated, flooded, local_maximum, squared_distance
from .segments import Segment
from .volume import Volume

_STEPS_PER_GREY, _UNKNOWN = 60, 255
_GREYS = np.r_[np.arange(_UNKNOWN) / _STEPS_PER_GREY, np.nan].astype(np.float32)
# Bone ends at this grey, or this share of the way up to its brightest neighbour.
_FAINTEST_EDGE, _EDGE_SHARE = 1.5, 0.42
_LEEWAY = 0.1  # Grey this near the edge's changes nothing.
_REACH, _DEPTH = 6, 8  # How far an outline may move out and in. Lengths are in working voxels.
_PORE = 3  # The radius of the largest hole in a cortex
_FRINGE = 2  # Bone this near a segment is its own blur, not a neighbour.
_LEAST_KEPT = 0.35  # With less, the segment has missed its bone, and erasing it would hide that.
_CRUMB = 0.005
_OWN, _OTHER = 1, 2
ONLY_IN_TARGET, ONLY_IN_REFERENCE = 1, 2


def _byte(grey: float) -> np.uint8:
    return np.uint8(round(grey * _STEPS_PER_GREY))


@dataclass(frozen=True, eq=False)
class Greys:
    """A working volume in bytes."""

    values: np.ndarray
    grid: Grid

    @classmethod
    def of(cls, volume: Volume) -> Self:
        values = np.empty(volume.grid.shape, np.uint8)
        over_range(_to_bytes, values.size, volume.values.reshape(-1), values.reshape(-1), least=200_000)
        return cls(values, volume.grid)

    @cached_property
    def volume(self) -> Volume:
        """In calibrated greys again."""
        return Volume(_GREYS[self.values], self.grid)

    def at(self, points: np.ndarray) -> np.ndarray:
        """The calibrated grey of the nearest voxel to each of (n, 3) points; NaN outside the field of view."""
        return _GREYS[self.values[self.grid.nearest(points)]]


def fitted_outline(
    segment: Segment, route: Route, reference: Greys, target: Greys, onto: Grid
) -> tuple[np.ndarray, Grid] | None:
    """The segment on a crop of `onto`, with the target's bone as its edge. None unless its own edge is one of bone."""
    pullback = Pullback.around(segment, route, target.grid, (_REACH + 3) * target.grid.spacing.min())
    if pullback is None:
        return None
    carried = pullback.sample(Stencil.of(segment)) > 127
    before = pullback.sample(Stencil(reference.values, reference.grid, _UNKNOWN))
    now = np.ascontiguousarray(target.values[pullback.box])
    unseen = now == _UNKNOWN
    now = now * ~unseen
    # Beside enamel or metal, the grey of bone is only blur and streaks.
    table = np.maximum(_FAINTEST_EDGE, SOFT + _EDGE_SHARE * (np.arange(256) / _STEPS_PER_GREY - SOFT)) * _STEPS_PER_GREY
    edge = table.astype(np.uint8)[local_maximum(now, 2)]
    was_bone = before > edge
    if not _has_an_edge_of_bone(carried, before):
        return None
    grown = carried | _claimed(carried, was_bone, now > edge + _byte(_LEEWAY), now)
    inside = _without_crumbs(_trimmed(grown, (now > edge - _byte(_LEEWAY)) | unseen), grown)
    if np.count_nonzero(inside) < _LEAST_KEPT * np.count_nonzero(carried):
        return None
    # Where the outline lies on the edge of bone, the grey places it within a voxel.
    excess = now.astype(np.int16) - edge
    depth = np.where((excess > 0) == inside, np.clip(abs(excess), 4, 127), 20)
    levels = np.where(inside, 127 + depth, 128 - depth).astype(np.uint8)
    final = Pullback.around(Segment(inside, pullback.grid), Route(lambda p: p, lambda p: p, route.step), onto)
    return cropped(final.sample(Stencil(levels, pullback.grid, 0)) > 127, final.grid) if final else None


def _has_an_edge_of_bone(mask: np.ndarray, greys: np.ndarray) -> bool:
    """Mostly bone just inside, and clearly less just outside. A canal, a box or an airway has not."""
    known = greys <= _byte(BRIGHTEST)
    inside, outside = (
        greys[known & side & dilated(~side, reach)] > _byte(1.3) for side, reach in ((mask, 2), (~mask, 3))
    )
    return bool(inside.size and outside.size and inside.mean() > max(0.5, outside.mean() + 0.2))


def _claimed(carried: np.ndarray, was_bone: np.ndarray, is_bone: np.ndarray, greys: np.ndarray) -> np.ndarray:
    """The target's bone nearby that hangs together with the segment rather than with the reference's other bone."""
    squares = squared_distance(carried, _REACH)
    others = was_bone & ~carried & dilated(was_bone & (squares > _FRINGE**2), _FRINGE + 0.3)
    marks = (is_bone & was_bone & carried) * np.uint8(_OWN) + (is_bone & others) * np.uint8(_OTHER)
    return (flooded(marks, greys, is_bone) == _OWN) & (squares < _REACH**2)


def _trimmed(mask: np.ndarray, is_bone: np.ndarray) -> np.ndarray:
    """Without the soft tissue that lies open to the outside. Marrow behind a thin or pierced cortex stays."""
    bone = mask & is_bone
    roomy = ~dilated(bone, _PORE)
    level = np.zeros(mask.shape, np.uint8)
    shore = ~mask & roomy & dilated(mask, _PORE + 2)
    outside = flooded(shore.view(np.uint8), level, roomy & mask, _DEPTH)
    return mask & (flooded(outside, level, ~bone & dilated(mask, _PORE + 1), _PORE + 1) == 0)


def _without_crumbs(trimmed: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Without the specks that trimming has cut off, which are mostly streaks. Small pieces of their own stay."""
    pieces, parents = in_parallel(lambda mask: ndimage.label(mask)[0][trimmed], (trimmed, whole))
    kept = trimmed.copy()
    kept[trimmed] = np.bincount(pieces)[pieces] >= _CRUMB * np.bincount(parents)[parents]
    return kept


def unmatched(route: Route, reference: Greys, target: Greys) -> np.ndarray:
    """On the target's working grid, bone or metal that only one of the scans has."""
    whole = Segment(np.ones(reference.grid.shape, bool), reference.grid)
    pullback, found = Pullback.around(whole, route, target.grid), np.zeros(target.grid.shape, np.uint8)
    if pullback:
        before, now = pullback.sample(Stencil(reference.values, reference.grid, _UNKNOWN)), target.values[pullback.box]
        known = ~dilated((before > _byte(BRIGHTEST)) | (now == _UNKNOWN), 2)
        for value, one, other in ((ONLY_IN_TARGET, now, before), (ONLY_IN_REFERENCE, before, now)):
            # What the other scan has a voxel away is a small misfit, not missing.
            extra = known & (one > _byte(2.2)) & (one.astype(np.int16) - other > _byte(1))
            core = extra & (one.astype(np.int16) - local_maximum(np.ascontiguousarray(other), 1) > _byte(0.8))
            found[pullback.box][extra & dilated(core, 2)] = value
    return found


@kernel
def _to_bytes(start: int, stop: int, greys: np.ndarray, result: np.ndarray) -> None:
    part, into = greys[start:stop], result[start:stop]
    for n in range(len(part)):
        into[n] = np.uint8(
            np.float32(_UNKNOWN) if np.isnan(part[n]) else part[n] * np.float32(_STEPS_PER_GREY) + np.float32(0.5)
        )
