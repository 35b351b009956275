"""Several references for one target, fused by how well each agrees with the target and with the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from .compute import in_parallel
from .correspondence import Correspondence
from .errors import InputError
from .grid import Grid
from .segments import Segment, box_on, paint
from .volume import Volume

_SLACK = 0.5  # In units of the scale: keeps one very sure reference from silencing the rest.


def fuse_points(
    correspondences: Sequence[Correspondence], points: Sequence[ArrayLike]
) -> tuple[np.ndarray, np.ndarray]:
    """Positions (n, 3) in the target and expected errors (n,), from each reference's own (n, 3) positions.

    A row of NaN marks a landmark that a reference lacks.
    """
    _common_grid(correspondences)
    if len(points) != len(correspondences) or len({len(np.asarray(own)) for own in points}) > 1:
        raise InputError("fusion needs one list of points for each reference, all equally long")
    pairs = list(zip(correspondences, (np.reshape(own, (-1, 3)) for own in points), strict=True))
    places = np.array([found.transfer_points(own) for found, own in pairs])
    errors = np.array([found.expected_error(own) for found, own in pairs])
    given = np.isfinite(places).all(2)
    places, errors = np.nan_to_num(places), np.where(given, errors, 1)
    typical = (errors * given).sum(0) / np.maximum(given.sum(0), 1)
    trust = given * _standing(correspondences)[:, None] / (errors + typical / 4) ** 2
    trust[:, ~given.any(0)] = np.nan
    # Start from the most central position, so that one stray reference cannot draw the rest to it.
    apart = (np.linalg.norm(places[:, None] - places, axis=3) * given).sum(1)
    fused = places[np.where(given, apart, np.inf).argmin(0), np.arange(places.shape[1])]
    for _ in range(10):
        misses = np.linalg.norm(places - fused, axis=2)
        weights = trust**2 / (1 + (misses / (typical + 1e-9)) ** 2)
        weights /= weights.sum(0)
        fused = (weights[..., None] * places).sum(0)
    # The references' errors are partly the target's own, and so do not all average out.
    shared = (weights * errors).sum(0) ** 2 * (1 + (weights**2).sum(0)) / 2
    return fused, np.sqrt(shared + ((trust / trust.sum(0) * misses) ** 2).sum(0))


def fuse_segments(correspondences: Sequence[Correspondence], segments: Sequence[Sequence[Segment]]) -> list[Segment]:
    """One segment on the target for each name, by a vote among the references that have it and show the place."""
    grid = _common_grid(correspondences)
    voters: dict[tuple[str, int], list[tuple[Correspondence, float, Segment]]] = {}
    for found, standing, own in zip(correspondences, _standing(correspondences), segments, strict=True):
        names = [segment.name for segment in own]
        for at, segment in enumerate(found.transfer_segments(own)):
            voters.setdefault((segment.name, names[:at].count(segment.name)), []).append((found, standing, segment))
    return in_parallel(lambda group: _voted(group, grid), voters.values())


def _common_grid(correspondences: Sequence[Correspondence]) -> Grid:
    if not correspondences:
        raise InputError("fusion needs at least one reference")
    grid = correspondences[0].target_grid
    for other in correspondences:
        if other.target_grid.shape != grid.shape or not np.allclose(other.target_grid.to_world, grid.to_world):
            raise InputError("only correspondences with the same target can be fused")
    return grid


def _standing(correspondences: Sequence[Correspondence]) -> np.ndarray:
    return np.array([1.0 if found.verdict == "good" else 0.2 for found in correspondences])


def _voted(voters: list[tuple[Correspondence, float, Segment]], target: Grid) -> Segment:
    present = [voter for voter in voters if voter[2].mask.any()]
    if len(present) < 2:
        return (present or voters)[0][2]
    grid = target.crop(target.box_around(np.vstack([segment.grid.corners() for _, _, segment in present])))
    balance = np.zeros(grid.shape, np.float32)
    proposed = np.nonzero(paint([replace(segment, value=1) for _, _, segment in present], grid, np.dtype(bool)))
    for found, standing, segment in present:
        scale = found.mapping.scale
        steps = np.maximum(4 * scale // grid.spacing, 1).astype(int)
        lattice = grid.strided(steps)
        # Only the nodes around a voxel that has a vote need weights.
        cells, weights = np.zeros(lattice.shape, bool), np.zeros(lattice.shape, np.float32)
        cells[tuple(at // step for at, step in zip(proposed, steps[::-1], strict=True))] = True
        nodes = ndimage.maximum_filter(cells, 2)
        origins = found.inverse().transfer_points(lattice.points()[nodes])
        weights[nodes] = (
            standing * found.reference_grid.contains(origins) / (found.expected_error(origins) + _SLACK * scale) ** 2
        )
        vote = np.full(grid.shape, -1, np.float32)
        vote[box_on(grid, segment)][segment.mask] = 1
        balance += vote * Volume(weights, lattice).onto(grid).values
    # With no majority anywhere, one reference's answer is worth more than none.
    return replace(voters[0][2], mask=balance > 0, grid=grid) if np.any(balance > 0) else present[0][2]
