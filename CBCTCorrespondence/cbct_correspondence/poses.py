"""Poses that the forest's matches agree on, with no starting alignment.

Context features do not survive a large turn, so the sampling pattern of one scan is turned through all orientations.
Under the right turn some matches agree on one motion; under the others they scatter.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from .compute import in_parallel, kernel
from .features import Describer
from .forest import Forest
from .grid import affine, apply_affine
from .matching import LeafIndex

_TURNS, _BATCHES = 300, 20
_FEW, _MANY = 120, 500  # Supervoxels matched under a rough turn, and under a promising one
_SETTLED_POSES = 16
_RUNNERS_UP = 12
_FEWEST_IN_SEGMENT = 40
_TOLERANCE = 12.0  # How far a right match may be off, in units of the scale
_CLEAR_SUPPORT = 0.33  # The most that a wrong pose of a whole scan has had is half of this.
_HALF_TURNS = Rotation.from_rotvec(np.pi * np.eye(3)).as_matrix()
_LARGEST_RATIO = 1.35  # Between two heads' sizes

Locator = Callable[[Callable[[np.ndarray], np.ndarray], np.ndarray], np.ndarray | None]
"""As `PoseSearch.locate`."""


@dataclass(frozen=True, eq=False)
class Pose:
    """A turn, shift and change of size, and the share of matches that it explains."""

    matrix: np.ndarray
    support: float


def spread_turns(count: int) -> np.ndarray:
    """Rotation matrices spread evenly over all orientations, on a super-Fibonacci spiral (Alexa, CVPR 2022)."""
    steps = np.arange(count) + 0.5
    inner, outer = np.sqrt(steps / count), np.sqrt(1 - steps / count)
    one, other = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    quaternions = np.column_stack(
        [inner * np.sin(one), inner * np.cos(one), outer * np.sin(other), outer * np.cos(other)]
    )
    return Rotation.from_quat(quaternions).as_matrix()


@dataclass(frozen=True, eq=False)
class PoseSearch:
    """Looks for the supervoxels of `seeker` in the index of another scan."""

    forest: Forest
    seeker: Describer
    index: LeafIndex
    among: np.ndarray | None = None  # The seeker's supervoxels that take part; by default, all of bone
    kept: dict[bytes, np.ndarray] = field(default_factory=dict)  # The seeker's leaves under the turns always tried

    @property
    def sought(self) -> np.ndarray:
        return self.seeker.supervoxels.bony if self.among is None else self.among

    def under(self, turns: np.ndarray, samples: int, usual: bool = False) -> list[Pose]:
        """For each of (t, 3, 3) turns of the seeker, the best pose near it. Together they cost less Python."""
        chosen = self.sought[np.linspace(0, len(self.sought) - 1, min(samples, len(self.sought))).astype(int)]
        found = self.index.best(self._leaves(chosen, turns, usual))[0].reshape(len(turns), -1)
        here, there, matched = self.seeker.supervoxels.centres[chosen], self.index.centres[found], found >= 0
        tolerance, agreeing = _TOLERANCE * self.seeker.pyramid.scale, np.zeros(found.shape, bool)
        for at, turned in enumerate(here @ turns.swapaxes(1, 2)):
            agreeing[at, matched[at]] = _consensus(turned[matched[at]], there[at, matched[at]], tolerance)
        enough = agreeing.sum(1) >= 4
        weights = agreeing + ~enough[:, None] * 1e-12
        for _ in range(3):
            matrices = similarity(here, there, weights)
            misses = here @ matrices[:, :3, :3].swapaxes(1, 2) + matrices[:, None, :3, 3] - there
            weights = matched * np.exp(-np.einsum("tni,tni->tn", misses, misses) / tolerance**2) + 1e-12
        # Many matches to one supervoxel are one piece of evidence.
        evidence = np.zeros((len(turns), len(self.index.centres)))
        np.maximum.at(evidence, (np.arange(len(turns))[:, None], found), weights)
        return [
            Pose(matrix, total / len(chosen)) if held else Pose(affine(turn, 0), 0.0)
            for turn, matrix, total, held in zip(turns, matrices, evidence.sum(1), enough, strict=True)
        ]

    def _leaves(self, chosen: np.ndarray, turns: np.ndarray, usual: bool) -> np.ndarray:
        kept, key = self.kept if usual else {}, chosen.tobytes() + turns.tobytes()
        if key not in kept:
            kept[key] = self.forest.leaves(np.vstack([self.seeker.features(chosen, turn.T) for turn in turns]))
        return kept[key]

    def settled(self, turn: np.ndarray, usual: bool = False) -> Pose:
        """Match again under the turn that the matches ask for."""
        (first,) = self.under(turn[None], _MANY // 2, usual)
        return self.under(turn_of(first.matrix)[None], _MANY)[0]

    def rounds(self) -> Iterator[list[Pose]]:
        """Poses to test, in batches from the likeliest and cheapest to the last resort."""
        upright, *upended = in_parallel(partial(self.settled, usual=True), [np.eye(3), *_HALF_TURNS])
        poses = self.distinct([upright, *upended])
        if upright.support >= _CLEAR_SUPPORT:
            yield _leaders(poses)
        batches = in_parallel(partial(self.under, samples=_FEW, usual=True), np.split(spread_turns(_TURNS), _BATCHES))
        rough = self.distinct([pose for batch in batches for pose in batch])
        poses = self.distinct(
            poses + in_parallel(lambda pose: self.settled(turn_of(pose.matrix)), rough[:_SETTLED_POSES])
        )
        yield _leaders(poses)
        # Most patients are scanned upright, so that turn gets a say however few best matches agree on it.
        yield self.shifts(np.eye(3), 6, usual=True) + poses[len(_leaders(poses)) : 4]
        yield [shift for pose in poses[:4] for shift in self.shifts(turn_of(pose.matrix), 2)]

    def shifts(self, turn: np.ndarray, count: int, usual: bool = False) -> list[Pose]:
        """The shifts that runners-up vote for too. In a small field of view the best match is seldom the right one."""
        found = self.index.best(self._leaves(self.sought, turn[None], usual), _RUNNERS_UP)[0]
        seeking, rank = np.nonzero(found >= 0)
        if not len(seeking):
            return []
        shifts = (
            self.index.centres[found[seeking, rank]] - self.seeker.supervoxels.centres[self.sought[seeking]] @ turn.T
        )
        side, lowest = _TOLERANCE / 3 * self.seeker.pyramid.scale, shifts.min(0)
        cells = ((shifts - lowest) / side).astype(int)
        votes = np.zeros(cells.max(0) + 1, np.float32)
        np.add.at(votes, tuple(cells.T), 1 / len(cells))
        votes = ndimage.gaussian_filter(votes, 1.5, mode="constant")
        peaks = np.argwhere((votes == ndimage.maximum_filter(votes, 5)) & (votes > 0))
        peaks = peaks[np.argsort(-votes[tuple(peaks.T)], kind="stable")[:count]]
        return [Pose(affine(turn, lowest + side * (peak + 0.5)), float(votes[tuple(peak)])) for peak in peaks]

    def locate(self, holds: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray) -> np.ndarray | None:
        """The pose of the supervoxels that a region `holds`, if enough. It may be hinged away from `matrix`."""
        inside = self.sought[holds(self.seeker.supervoxels.centres[self.sought])]
        if len(inside) < _FEWEST_IN_SEGMENT:
            return None
        pose = replace(self, among=inside).settled(turn_of(matrix))
        return pose.matrix if pose.support else None

    def distinct(self, poses: list[Pose]) -> list[Pose]:
        """Best first, without those that repeat a better one."""
        probes = self.seeker.supervoxels.centres[self.sought[:: len(self.sought) // 30 + 1]]
        poses = sorted((pose for pose in poses if pose.support), key=lambda pose: -pose.support)[:64]
        places = np.array([apply_affine(pose.matrix, probes) for pose in poses])
        kept: list[int] = []
        for at in range(len(poses)):
            if (
                np.linalg.norm(places[kept] - places[at], axis=2).mean(1).min(initial=np.inf)
                > 8 * self.seeker.pyramid.scale
            ):
                kept.append(at)
        return [poses[at] for at in kept]


def _leaders(poses: list[Pose]) -> list[Pose]:
    return [pose for pose in poses[:4] if pose.support > 0.6 * poses[0].support]


def turn_of(matrix: np.ndarray) -> np.ndarray:
    """The rotation nearest to the linear part of a matrix, or of each in a stack; never a mirror."""
    left, _, right = np.linalg.svd(matrix[..., :3, :3])
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def similarity(here: np.ndarray, there: np.ndarray, weights: np.ndarray, largest: float = _LARGEST_RATIO) -> np.ndarray:
    """The weighted least-squares turn, shift and change of size, or a stack of them. With `largest=1` it is rigid."""
    weights = (weights / weights.sum(-1, keepdims=True))[..., None, :]
    # With the points along the last axis, numpy's loops are long.
    here, there = (np.ascontiguousarray(points.swapaxes(-1, -2)) for points in (here, there))
    start, end = ((points * weights).sum(-1, keepdims=True) for points in (here, there))
    here, weighted = here - start, (there - end) * weights
    covariance = np.einsum("...in,...jn->...ij", weighted, here)
    turn = turn_of(covariance)
    size = (turn * covariance).sum((-1, -2)) / ((here**2 * weights).sum((-1, -2)) + 1e-12)
    linear = turn * np.clip(size, 1 / largest, largest)[..., None, None]
    return affine(linear, (end - linear @ start)[..., 0])


@kernel
def _consensus(here: np.ndarray, there: np.ndarray, tolerance: float) -> np.ndarray:
    """The largest group of matches that keep their distances, and roughly their directions, among each other."""
    count = len(here)
    fits, degree = np.zeros((count, count), np.uint8), np.zeros(count, np.int64)
    p, q = np.empty((3, count), np.float32), np.empty((3, count), np.float32)
    for i in range(count):
        for axis in range(3):
            p[axis, i], q[axis, i] = here[i, axis], there[i, axis]
    slack = np.float32(tolerance)
    for i in range(count):
        for j in range(count):
            a, b, c = p[0, j] - p[0, i], p[1, j] - p[1, i], p[2, j] - p[2, i]
            x, y, z = q[0, j] - q[0, i], q[1, j] - q[1, i], q[2, j] - q[2, i]
            before, after = np.sqrt(a * a + b * b + c * c), np.sqrt(x * x + y * y + z * z)
            swing = np.sqrt((x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2)
            fits[i, j] = (
                (abs(after - before) < np.float32(0.5) * slack + np.float32(0.12) * before)
                & (swing < np.float32(0.5) * slack + np.float32(0.5) * before)
                & (after > np.float32(0.5) * slack)
            )
        for j in range(count):
            degree[i] += fits[i, j]
    # Peel off the match that fits the fewest, until the rest nearly all fit each other.
    kept = np.ones(count, np.bool_)
    for left in range(count, 0, -1):
        worst, fewest = 0, count
        for i in range(count):
            if kept[i] and degree[i] < fewest:
                worst, fewest = i, degree[i]
        if fewest >= 0.6 * (left - 1):
            break
        kept[worst] = False
        for j in range(count):
            degree[j] -= fits[worst, j]
    return kept
