"""Bones that moved as one though no segment of their own names them, such as the pieces of a jaw that a surgeon cut.

One smooth field cannot let a condyle slide in its fossa. But it gets most of the jaw right, and that tells the motion.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ..carrying import cropped
from ..compute import in_parallel, together
from ..grid import Grid
from ..mapping import HELD, Mapping, Part
from ..morphology import dilated, flooded
from ..motion import Motion
from ..outlines import Greys
from ..poses import Locator
from ..segments import Segment, box_on
from ..territories import territories_of
from ..volume import Volume
from .fitting import Side
from .patches import NOISE, compare
from .reference import Region
from .rigid_motions import GOOD, followed_motions, sought_motions, voted_motions

_POOR, _LOST, _GAIN = 0.85, 0.7, 0.08  # Correlations
_FEWEST_MENDED = 15
_NOISE_MISFIT, _CLEARLY = 0.015, 0.7
_SAME_PLACE = 0.4  # In units of the scale
_FAINT_BONE, _SOLID_BONE = 1.45, 2.2
_FLOOD_STEPS, _FRINGE = 12, 2.5
_AS_BEFORE = 255  # The mark of bone that keeps the motion that it has


def with_pieces(mapping: Mapping, reference: Region, target: Region, locate: Locator) -> Mapping:
    """Add a rigid part for each piece whose motion explains bone that the mapping does not."""
    side = Side(reference.patches(1, 3), target.pyramid[1])
    centres = side.patches.centres
    seen, (owner, say) = together(
        lambda: compare(side.patches, side.other, mapping.frames(centres)), lambda: mapping.owners(centres)
    )
    settled = mapping.are_rigid(owner) & (say == 1)
    free = ~settled & (seen.known > 0.9) & (side.patches.contrast > NOISE)
    poor, good = free & (seen.correlation < _POOR), free & (seen.correlation > GOOD)
    if poor.sum() < _FEWEST_MENDED or good.sum() < 2 * poor.sum():
        return mapping
    motions = list(followed_motions(side, mapping, good))
    fits = _fits(side, motions)
    unexplained = free & (fits.max(0, initial=0) < GOOD)
    lost = centres[unexplained & (seen.correlation < _LOST)]
    sought = voted_motions(reference, target, lost, mapping.shared.matrix, locate)
    sought += sought_motions(side, mapping, poor, unexplained & (_fits(side, sought).max(0, initial=0) < GOOD))
    motions, fits = motions + sought, np.vstack([fits, _fits(side, sought)])
    kept = _distinct(fits * free)
    motions, fits = [motions[number] for number in kept], fits[kept]
    mended = poor & (fits > np.maximum(seen.correlation + _GAIN, GOOD))
    if mended.sum(1).max(initial=0) < _FEWEST_MENDED:
        return mapping
    # Bone has parted. The field may have followed some pieces, but less exactly than their own motions do.
    bettered = mended | (free & (fits > GOOD) & (_misfit(fits) < _misfit(seen.correlation) - _CLEARLY))
    useful = {number + 1: motions[number] for number in np.flatnonzero(bettered.sum(1) >= _FEWEST_MENDED)[::-1]}
    seeds = _seeds(np.array([motion.forward(centres) for motion in motions]) / mapping.scale, fits, seen.correlation)
    seeds[settled] = _AS_BEFORE
    return _parted(
        mapping,
        reference.pyramid[1],
        _planted(seeds, centres, reference.pyramid[1].grid),
        useful,
        centres[mended.any(0)],
    )


def _parted(
    mapping: Mapping, scan: Volume, marks: np.ndarray, motions: dict[int, Motion], mended: np.ndarray
) -> Mapping:
    """Flood the marks through each segment that holds `mended` points, and through the bone that no segment claims."""
    # Floods spread evenly through solid bone, and cross the dark gap of a joint last.
    heights = Greys.of(Volume(np.minimum(scan.values, _SOLID_BONE), scan.grid)).values
    bone, claimed = scan.values > _FAINT_BONE, np.zeros(scan.grid.shape, bool)
    parts: list[Part] = []
    for part in mapping.parts:
        box = box_on(scan.grid, Segment(part.distance.values < 0, part.distance.grid))
        claimed[box] |= part.distance.values <= HELD
        whole = part.rigid or np.count_nonzero(part.distance.at(mended) < 1) < _FEWEST_MENDED
        parts += [part] if whole else _split(part, marks[box], heights[box], motions, scan.grid)
    outside = flooded(marks * bone, heights, bone, _FLOOD_STEPS) * ~claimed
    # The other bone needs a part too, or the pieces would draw along what lies beside them.
    return replace(
        mapping,
        parts=(*parts, *_shared_out(mapping.shared, bone & ~claimed, Volume(outside, scan.grid), motions, scan.grid)),
    )


def _planted(seeds: np.ndarray, centres: np.ndarray, grid: Grid) -> np.ndarray:
    """Each seed in the eight middle voxels of its patch, of which thin bone may fill only one."""
    marks, (z, y, x) = np.zeros(grid.shape, np.uint8), grid.index(centres).astype(int).T[::-1]
    for k, j, i in product((0, 1), repeat=3):
        marks[z + k, y + j, x + i] = seeds
    return marks


def _fits(side: Side, motions: Sequence[Motion]) -> np.ndarray:
    return np.reshape([side.forward(motion).correlation for motion in motions], (-1, len(side.patches)))


def _misfit(correlation: np.ndarray) -> np.ndarray:
    """On this scale 0.99 is as much better than 0.95 as that is than 0.85: a cortex fits well even when it has slid."""
    return np.log(1 + _NOISE_MISFIT - correlation)


def _distinct(fits: np.ndarray) -> list[int]:
    """The motions that each explain patches clearly better than all earlier ones."""
    kept: list[int] = []
    for number, own in enumerate(fits):
        better = (own > GOOD) & (_misfit(own) < _misfit(fits[kept].max(0, initial=0)) - _CLEARLY)
        if np.count_nonzero(better) >= _FEWEST_MENDED:
            kept.append(number)
    return kept


def _seeds(places: np.ndarray, fits: np.ndarray, before: np.ndarray) -> np.ndarray:
    """For each patch, the mark of the motion that clearly explains it best; zero if none does."""
    winner, best = fits.argmax(0), fits.max(0)
    rival = np.where(np.linalg.norm(places - places[winner, range(len(winner))], axis=2) > _SAME_PLACE, fits, 0).max(0)
    seeds = np.where((best > np.maximum(before, GOOD)) & (_misfit(best) < _misfit(rival) - _CLEARLY), winner + 1, 0)
    return np.where((before > GOOD) & (_misfit(before) < _misfit(best) - _CLEARLY / 2), _AS_BEFORE, seeds)


def _split(part: Part, marks: np.ndarray, heights: np.ndarray, motions: dict[int, Motion], grid: Grid) -> list[Part]:
    inside = part.distance.values < 0
    marks = flooded(marks * inside, np.ascontiguousarray(heights), inside, _FLOOD_STEPS)
    return _shared_out(part.motion, inside, Volume(marks, part.distance.grid), motions, grid)


def _shared_out(
    before: Motion, inside: np.ndarray, marks: Volume, motions: dict[int, Motion], grid: Grid
) -> list[Part]:
    """A part for each mark, and one for the unmarked rest, which moves as `before`."""

    def distances(mask: np.ndarray) -> list[Volume]:
        return [territory.distance for territory in territories_of([Segment(*cropped(mask, marks.grid))], grid)]

    # What the floods have left on a piece's surface is that piece's.
    rest = inside & ~dilated(np.isin(marks.values, list(motions), kind="table"), _FRINGE)
    *pieces, left = in_parallel(distances, [*(marks.values == mark for mark in motions), rest])
    return [
        *(
            Part(motion.on(distance.grid.strided(4)), distance, rigid=True, guessed=True)
            for motion, found in zip(motions.values(), pieces, strict=True)
            for distance in found
        ),
        *(Part(before, distance, guessed=True) for distance in left),
    ]
