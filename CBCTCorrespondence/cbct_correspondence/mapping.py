"""The whole mapping from reference to target: one shared motion, and one for each segment that moves on its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .compute import in_parallel, kernel
from .grid import apply_affine
from .interpolation import moved, value_at, within
from .motion import Motion
from .volume import Volume

HELD, RELEASED = 2.0, 5.0
"""A part carries what lies within the first distance of it, and has no say beyond the second. In units of the scale."""
_SOLVED = 0.01
_AT_ONCE = 32_768  # Points. Their arrays stay in the processor's cache, and few parts lie near any one batch.


def _say(distance: np.ndarray) -> np.ndarray:
    return np.minimum((RELEASED - distance) / (RELEASED - HELD), 1)


@dataclass(frozen=True, eq=False)
class Part:
    """A segment's own motion, and the distance from the segment in units of the scale."""

    motion: Motion
    distance: Volume
    rigid: bool = False
    guessed: bool = False  # Found by its motion, with no segment to say where it ends

    def reach(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of (n, 3) reference points the part has any say over, and their distances."""
        boxed = _in_box(points, self._box)
        distance = self.distance.at(points.take(boxed, 0), RELEASED) if len(boxed) else np.empty(0, np.float32)
        return boxed[distance < RELEASED], distance[distance < RELEASED]

    @cached_property
    def _box(self) -> np.ndarray:
        return _box_of(self.distance.grid.corners())

    @cached_property
    def _arrival_box(self) -> np.ndarray:
        return _box_of(self.motion.forward(self.distance.grid.strided(6).points()).reshape(-1, 3))


@dataclass(frozen=True, eq=False)
class Mapping:
    """A point follows the nearest part, the earlier one in a tie, and fades into the shared motion away from it."""

    shared: Motion
    parts: tuple[Part, ...]
    scale: float

    def owners(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (n, 3) reference points the nearest part (-1 for none), and its say from 0 to 1."""
        owner, distance = self._nearest(points)
        return owner, _say(distance)

    def are_rigid(self, owner: np.ndarray) -> np.ndarray:
        """For part numbers as `owners` gives them; false for none."""
        return np.array([part.rigid for part in self.parts] + [False])[owner]

    def are_guessed(self, owner: np.ndarray) -> np.ndarray:
        return np.array([part.guessed for part in self.parts] + [False])[owner]

    def _nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        owner, nearest = np.full(len(points), -1), np.full(len(points), RELEASED, np.float32)
        points = _plain(points)
        for number, part in self._meeting(points, self._boxes):
            _claim(part.distance.values, part.distance.grid.to_index, number, points, owner, nearest)
        return owner, nearest

    @cached_property
    def _boxes(self) -> np.ndarray:
        return np.reshape([part._box for part in self.parts], (-1, 2, 3))

    @cached_property
    def _arrival_boxes(self) -> np.ndarray:
        return np.reshape([part._arrival_box for part in self.parts], (-1, 2, 3))

    def _meeting(self, points: np.ndarray, boxes: np.ndarray) -> list[tuple[int, Part]]:
        """The parts, with their numbers, whose box meets that of the points."""
        low, high = _box_of(points)
        met = ((boxes[:, 0] <= high) & (low <= boxes[:, 1])).all(1)
        return [(number, self.parts[number]) for number in np.flatnonzero(met).tolist()]

    def _owned(self, owner: np.ndarray) -> Iterator[tuple[Part, np.ndarray]]:
        claimed = np.flatnonzero(owner >= 0)
        owners = owner[claimed]
        return ((self.parts[number], claimed[owners == number]) for number in np.flatnonzero(np.bincount(owners)))

    def forward(self, points: np.ndarray) -> np.ndarray:
        found = np.empty((len(points), 3))
        _in_batches(self._forward, _plain(points), found)
        return found

    def _forward(self, points: np.ndarray, found: np.ndarray) -> None:
        found[:] = self.shared.forward(points)
        owner, say = self.owners(points)
        for part, own in self._owned(owner):
            shared = found.take(own, 0)
            found[own] = shared + say[own, None] * (part.motion.forward(points.take(own, 0)) - shared)

    def ambiguity(self, points: np.ndarray) -> np.ndarray:
        """In mm, how differently points would move if they belonged to a part that is nearly as near, as in a joint."""
        (owner, nearest), found, doubt = self._nearest(points), self.forward(points), np.zeros(len(points))
        guessed = self.are_guessed(owner)
        margin = np.where(guessed, 2 * RELEASED, 1.5)
        for part, at, distance, apart in self._rivals(points, found):
            chance = 0.6 * _say(distance) * (1 - (distance - nearest[at]) / margin[at])
            # What lies on the user's own segment is not in doubt for a guess.
            chance *= guessed[at] | (nearest[at] > 1) | (not part.guessed)
            doubt[at] = np.maximum(doubt[at], chance * apart)
        apart = _lengths(self.shared.forward(points) - found)
        return np.maximum(doubt, guessed * 0.2 * (apart - 0.5 * self.scale))

    def parting(self, points: np.ndarray) -> np.ndarray:
        """In mm, the most that any part near each point moves differently from it."""
        most = np.zeros(len(points))
        for _, at, _, apart in self._rivals(points, self.forward(points)):
            most[at] = np.maximum(most[at], apart)
        return most

    def _rivals(
        self, points: np.ndarray, found: np.ndarray
    ) -> Iterator[tuple[Part, np.ndarray, np.ndarray, np.ndarray]]:
        """Each part, the points within its reach, their distances from it, and how far from `found` it takes them."""
        for _, part in self._meeting(points, self._boxes):
            at, distance = part.reach(points)
            if len(at):
                yield part, at, distance, _lengths(part.motion.forward(points.take(at, 0)) - found.take(at, 0))

    def frames(self, points: np.ndarray) -> np.ndarray:
        """As `Motion.frames`, each by the motion that has most say there."""
        found = self.shared.frames(points)
        owner, say = self.owners(points)
        for part, own in self._owned(np.where(say > 0.5, owner, -1)):
            found[own] = part.motion.frames(points[own])
        return found

    def backward(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where (n, 3) target points come from, and whether anything does: pieces that part leave a gap."""
        points, found, sizes = _plain(points), np.empty((len(points), 3)), np.empty(len(points))
        _in_batches(self._backward_by_one_motion, points, found, sizes)
        unsolved = np.flatnonzero(sizes > _SOLVED * self.scale)
        origins, left = found.take(unsolved, 0), sizes[unsolved]
        _in_batches(self._polish, points.take(unsolved, 0), origins, left)
        found[unsolved], sizes[unsolved] = origins, left
        return found, sizes < self.scale

    def _backward_by_one_motion(self, points: np.ndarray, found: np.ndarray, sizes: np.ndarray) -> None:
        """Find each origin by the part that it would lie nearest to, and the size of the whole mapping's miss."""
        found[:] = self.shared.backward(points)
        nearest = np.full(len(points), (HELD + RELEASED) / 2, np.float32)
        for _, part in self._meeting(points, self._arrival_boxes):
            near = _in_box(points, part._arrival_box)
            origins = part.motion.backward(points.take(near, 0))
            distance = part.distance.at(origins, RELEASED)
            nearer = np.flatnonzero(distance < nearest[near])
            found[near[nearer]], nearest[near[nearer]] = origins.take(nearer, 0), distance[nearer]
        sizes[:] = _lengths(points - self.forward(found))

    def _polish(self, goals: np.ndarray, found: np.ndarray, sizes: np.ndarray) -> None:
        """Where motions fade into each other, no single one has the answer: iterate, keeping what improves."""
        pull = np.linalg.inv(self.shared.matrix)
        pull[:3, 3] = 0
        misses, steps = goals - self.forward(found), np.ones(len(goals))
        for _ in range(20):
            unsolved = np.flatnonzero((sizes > _SOLVED * self.scale) & (steps > 0.1))
            if not len(unsolved):
                break
            tried = found.take(unsolved, 0) + steps[unsolved, None] * apply_affine(pull, misses.take(unsolved, 0))
            miss = goals.take(unsolved, 0) - self.forward(tried)
            size = _lengths(miss)
            better = size < sizes[unsolved]
            steps[unsolved] *= np.where(better, 1.2, 0.4)
            at = unsolved[better]
            found[at], misses[at], sizes[at] = tried[better], miss[better], size[better]

    def part_holding(self, points: np.ndarray) -> Part | None:
        """The first part that nearly all of these reference points lie in."""
        near = (part for _, part in self._meeting(points, self._boxes))
        return next((part for part in near if np.sum(part.reach(points)[1] < 1) > 0.98 * len(points)), None)


def _in_batches(work: Callable[..., None], *arrays: np.ndarray) -> None:
    starts = range(0, len(arrays[0]), _AT_ONCE)
    in_parallel(lambda start: work(*(array[start : start + _AT_ONCE] for array in arrays)), starts)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _plain(points: np.ndarray) -> np.ndarray:
    """Of the one type that the kernels are compiled for."""
    return np.require(points, float, ["C", "W"])


def _box_of(points: np.ndarray) -> np.ndarray:
    axes = np.ascontiguousarray(points.T)
    return np.array([np.fmin.reduce(axes, 1, initial=np.inf), np.fmax.reduce(axes, 1, initial=-np.inf)])


def _in_box(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    return _boxed(_plain(points), box)


@kernel
def _claim(
    distances: np.ndarray, to_index: np.ndarray, number: int, points: np.ndarray, owner: np.ndarray, nearest: np.ndarray
) -> None:
    flat = distances.reshape(-1)
    for n in range(len(points)):
        x, y, z = moved(to_index, points[n, 0], points[n, 1], points[n, 2])
        if within(distances.shape, x, y, z):
            distance = value_at(flat, distances.shape, x, y, z)
            if distance < nearest[n]:
                owner[n], nearest[n] = number, distance


@kernel
def _boxed(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    found, count = np.empty(len(points), np.int64), 0
    for n in range(len(points)):
        inside = True
        for axis in range(3):
            inside &= (box[0, axis] <= points[n, axis]) & (points[n, axis] <= box[1, axis])
        found[count] = n
        count += inside
    return found[:count]
