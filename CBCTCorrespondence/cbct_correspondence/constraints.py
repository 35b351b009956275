"""Bending a mapping through landmarks that the user has corrected."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from .confidence import Confidence
from .errors import InputError
from .grid import apply_affine
from .limits import check_limit
from .mapping import RELEASED, Mapping
from .motion import Motion
from .volume import Volume

MAX_CORRECTIONS = 500
_REACH = 4.0  # How far small errors stay alike, in units of the scale
_CLAIMED = 1.75  # Holds the eight voxels around a point.
_PLACING_ERROR = 0.15


def constrained(
    mapping: Mapping, confidence: Confidence, here: np.ndarray, there: np.ndarray
) -> tuple[Mapping, Confidence]:
    """Interpolate the corrections as a Gaussian process, each within the part that it lies on."""
    check_limit(len(here), MAX_CORRECTIONS, "corrected landmarks")
    if not len(here):
        return mapping, confidence
    _check_agree(here, there, mapping)
    mapping = _with_owners_settled(mapping, here, there)
    # A large error is shared more widely, and would fold the field if it were not.
    reach = np.maximum(_REACH * mapping.scale, 1.5 * np.linalg.norm(there - mapping.forward(here), axis=1))
    owner = mapping.owners(here)[0]
    parts = tuple(
        replace(
            part, motion=_through(part.motion, here[owner == number], there[owner == number], reach[owner == number])
        )
        for number, part in enumerate(mapping.parts)
    )
    grid = confidence.errors.grid
    nearest = KDTree(here).query(grid.points())[0]
    unexplained = np.sqrt(1 - _likeness(np.maximum(nearest - grid.spacing.min(), 0), reach.min()) ** 2)

    def lowered(errors: Volume) -> Volume:
        least = np.minimum(errors.values, _PLACING_ERROR * mapping.scale)
        return Volume(np.maximum(errors.values * unexplained, least).astype(np.float32), grid)

    return (
        replace(mapping, shared=_through(mapping.shared, here, there, reach), parts=parts),
        replace(confidence, errors=lowered(confidence.errors), spread=lowered(confidence.spread)),
    )


def _with_owners_settled(mapping: Mapping, here: np.ndarray, there: np.ndarray) -> Mapping:
    """Where parts that move differently meet, a correction says which of them its point belongs to."""
    parts, contested = list(mapping.parts), mapping.parting(here) > mapping.scale
    for point, goal in zip(here[contested], there[contested], strict=True):
        near = [number for number, part in enumerate(parts) if len(part.reach(point[None])[0])]
        owner = min(near, key=lambda number: float(np.linalg.norm(parts[number].motion.forward(point) - goal)))
        for number in near:
            grid, values = parts[number].distance.grid, parts[number].distance.values.copy()
            box = grid.box_around([point], _CLAIMED * mapping.scale)
            away = np.linalg.norm(grid.crop(box).points() - point, axis=-1) / mapping.scale
            np.copyto(values[box], -1 if number == owner else RELEASED, where=away < _CLAIMED)
            parts[number] = replace(parts[number], distance=Volume(values, grid))
    return replace(mapping, parts=tuple(parts))


def _check_agree(here: np.ndarray, there: np.ndarray, mapping: Mapping) -> None:
    """Two corrections that part one place, or pass through each other, could only be met by folding."""
    before, after, apart = (points[:, None] - points for points in (mapping.forward(here), there, here))
    parted = (np.linalg.norm(apart, axis=2) < mapping.scale) & (np.linalg.norm(after - before, axis=2) > mapping.scale)
    crossed = (before * after).sum(2) < -(mapping.scale**2)
    for one, other in np.argwhere(parted | crossed)[:1] + 1:
        raise InputError(f"corrections {one} and {other} contradict each other; are two landmarks swapped?")


def _likeness(distance: np.ndarray, reach: float) -> np.ndarray:
    """The Matern 3/2 covariance: smooth, yet it does not swing between close points that disagree."""
    return (1 + np.sqrt(3) * distance / reach) * np.exp(-np.sqrt(3) * distance / reach)


def _through(motion: Motion, here: np.ndarray, there: np.ndarray, reach: np.ndarray) -> Motion:
    if not len(here):
        return motion
    pull = np.linalg.inv(motion.matrix)
    misses = apply_affine(pull, there) - apply_affine(pull, motion.forward(here))
    nodes = motion.grid.points()
    bumps = [
        _likeness(np.linalg.norm(nodes - point, axis=-1), own).astype(np.float32)
        for point, own in zip(here, reach, strict=True)
    ]
    # As the field will interpolate them, so that the landmarks are met exactly.
    at_points = np.column_stack([Volume(bump, motion.grid).at(here, None) for bump in bumps])
    amounts = np.linalg.solve(at_points + 1e-5 * np.eye(len(here)), misses).astype(np.float32)
    return replace(
        motion, field=motion.field + sum(bump[..., None] * amount for bump, amount in zip(bumps, amounts, strict=True))
    )
