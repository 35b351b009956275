"""Guessing how pieces of bone moved between two scans of one patient."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from ..grid import affine, apply_affine
from ..mapping import Mapping
from ..motion import Motion
from ..poses import Locator, similarity
from .fitting import Side, fit_linear
from .patches import compare
from .reference import Region

GOOD = 0.88  # A correlation
_MOST_GROUPS, _MOST_SEARCHES = 8, 6
_SAMPLES, _SEEDS, _NEIGHBOURS = 3000, 16, 50
_TOLERANCE = 0.4  # Lengths are in units of the scale.
_CLUSTER, _FEWEST_IN_CLUSTER = 7.0, 15
_FEWEST_LOST, _LOST_WITHIN = 600, 3.0
_SHIFTS = np.array([shift for shift in product(range(-8, 9, 2), repeat=3) if np.linalg.norm(shift) < 8.5], float)


def followed_motions(side: Side, mapping: Mapping, good: np.ndarray) -> Iterator[Motion]:
    """Rigid motions that the mapping follows in large groups of the well-matched patches."""
    chosen = np.flatnonzero(good)[:: np.count_nonzero(good) // _SAMPLES + 1]
    centres = side.patches.centres[chosen]
    for matrix, members in _rigid_groups(centres, mapping.forward(centres), mapping.scale):
        yield Motion.linear(fit_linear(side.patches[chosen[members]], side.other, matrix, 6, np.inf))


def voted_motions(
    reference: Region, target: Region, lost: np.ndarray, matrix: np.ndarray, locate: Locator
) -> list[Motion]:
    """The motion that the forest finds for bone that was lost altogether, as a jaw is when the mouth is wide open."""
    if len(lost) < _FEWEST_LOST:
        return []
    tree, reach = KDTree(lost), _LOST_WITHIN * reference.pyramid.scale

    def holds(points: np.ndarray) -> np.ndarray:
        return tree.query(points, distance_upper_bound=reach)[0] < reach

    if (pose := locate(holds, matrix)) is None:
        return []
    pose = similarity(lost, apply_affine(pose, lost), np.ones(len(lost)), largest=1)
    for level, stride in ((4, 2), (2, 2), (1, 3)):
        patches = reference.patches(level, stride)
        pose = fit_linear(patches[holds(patches.centres)], target.pyramid[level], pose, 12, np.inf)
    return [Motion.linear(pose)]


def sought_motions(side: Side, mapping: Mapping, poor: np.ndarray, unexplained: np.ndarray) -> Iterator[Motion]:
    """A motion for each cluster of poor patches: a piece as small as a chin is too small for the mapping to follow."""
    centres, left, radius = side.patches.centres, poor & unexplained, _CLUSTER * mapping.scale
    for _ in range(_MOST_SEARCHES):
        crowding = KDTree(centres[left]).query_ball_point(centres[left], radius, return_length=True)
        if crowding.max(initial=0) < _FEWEST_IN_CLUSTER:
            return
        distance = np.linalg.norm(centres - centres[left][crowding.argmax()], axis=1) / radius
        around, cluster = centres[distance < 3], side.patches[left & (distance < 1)]
        start = similarity(around, mapping.forward(around), np.ones(len(around)), largest=1)
        matrix = _best_shifted(Side(cluster, side.other), start, mapping.scale)
        matrix = fit_linear(cluster, side.other, matrix, 6, np.inf)
        for reach in (2, 4):
            nearby = side.patches[unexplained & (distance < reach)]
            agreeing = Side(nearby, side.other).forward(Motion.linear(matrix)).correlation > GOOD - 0.1
            matrix = fit_linear(nearby[agreeing], side.other, matrix, 6, np.inf)
        yield Motion.linear(matrix)
        left[left] = (distance[left] > 1.5) & (
            Side(side.patches[left], side.other).forward(Motion.linear(matrix)).correlation < GOOD
        )


def _best_shifted(side: Side, matrix: np.ndarray, scale: float) -> np.ndarray:
    frames = Motion.linear(matrix).frames(side.patches.centres)
    pushes = np.pad(scale * _SHIFTS[..., None], ((0, 0), (0, 0), (3, 0)))
    fits = [compare(side.patches, side.other, frames + push).correlation.mean() for push in pushes]
    return affine(np.eye(3), scale * _SHIFTS[np.argmax(fits)]) @ matrix


def _rigid_groups(here: np.ndarray, there: np.ndarray, scale: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Matrices and the indices that follow them, largest group first, each grown from a few neighbours."""
    left = np.arange(len(here))

    def grown(seed: int) -> tuple[np.ndarray, np.ndarray]:
        members = left[np.argpartition(((here[left] - here[seed]) ** 2).sum(1), _NEIGHBOURS)[:_NEIGHBOURS]]
        for _ in range(4):
            matrix = similarity(here[members], there[members], np.ones(len(members)), largest=1)
            members = left[((apply_affine(matrix, here[left]) - there[left]) ** 2).sum(1) < (_TOLERANCE * scale) ** 2]
            if len(members) < _NEIGHBOURS / 2:
                break
        return matrix, members

    for _ in range(_MOST_GROUPS):
        if len(left) <= _NEIGHBOURS:
            return
        matrix, members = max(map(grown, left[:: len(left) // _SEEDS + 1]), key=lambda group: len(group[1]))
        if len(members) < _NEIGHBOURS:
            return
        yield matrix, members
        left = np.setdiff1d(left, members)
