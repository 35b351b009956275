"""The whole mapping from reference to target: one shared motion, and one for each segment that moves on its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .compute import kernel
from .grid import apply_affine
from .motion import Motion
from .volume import Volume

HELD, RELEASED = 2.0, 5.0
"""A part carries what lies within the first distance of it, and has no say beyond the second. In units of the scale."""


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
        distance = self.distance.at(points[boxed], RELEASED) if len(boxed) else np.empty(0, np.float32)
        return boxed[distance < RELEASED], distance[distance < RELEASED]

    def arrivals(self, points: np.ndarray) -> np.ndarray:
        """Which of (n, 3) target points could come from the part."""
        return _in_box(points, self._arrival_box)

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
        for number, part in enumerate(self.parts):
            at, distance = part.reach(points)
            nearer = distance < nearest[at]
            owner[at[nearer]], nearest[at[nearer]] = number, distance[nearer]
        return owner, nearest

    def _owned(self, owner: np.ndarray) -> Iterator[tuple[Part, np.ndarray]]:
        claimed = np.flatnonzero(owner >= 0)
        owners = owner[claimed]
        return ((self.parts[number], claimed[owners == number]) for number in np.flatnonzero(np.bincount(owners)))

    def forward(self, points: np.ndarray) -> np.ndarray:
        found = self.shared.forward(points)
        owner, say = self.owners(points)
        for part, own in self._owned(owner):
            found[own] += say[own, None] * (part.motion.forward(points[own]) - found[own])
        return found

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
        apart = np.linalg.norm(self.shared.forward(points) - found, axis=1)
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
        for part in self.parts:
            at, distance = part.reach(points)
            if len(at):
                yield part, at, distance, np.linalg.norm(part.motion.forward(points[at]) - found[at], axis=1)

    def frames(self, points: np.ndarray) -> np.ndarray:
        """As `Motion.frames`, each by the motion that has most say there."""
        found = self.shared.frames(points)
        owner, say = self.owners(points)
        for part, own in self._owned(np.where(say > 0.5, owner, -1)):
            found[own] = part.motion.frames(points[own])
        return found

    def backward(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where (n, 3) target points come from, and whether anything does: pieces that part leave a gap."""
        found = self.shared.backward(points)
        nearest = np.full(len(points), RELEASED, np.float32)
        for part in self.parts:
            near = part.arrivals(points)
            origins = part.motion.backward(points[near])
            distance = part.distance.at(origins, RELEASED)
            nearer = distance < np.minimum(nearest[near], (HELD + RELEASED) / 2)
            found[near[nearer]], nearest[near[nearer]] = origins[nearer], distance[nearer]
        return self._polished(found, points)

    def _polished(self, found: np.ndarray, goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where motions fade into each other, no single one has the answer: iterate, keeping what improves."""
        pull = np.linalg.inv(self.shared.matrix)
        pull[:3, 3] = 0
        misses = goals - self.forward(found)
        sizes, steps = np.linalg.norm(misses, axis=1), np.ones(len(goals))
        for _ in range(20):
            unsolved = np.flatnonzero((sizes > 0.01 * self.scale) & (steps > 0.1))
            if not len(unsolved):
                break
            tried = found[unsolved] + steps[unsolved, None] * apply_affine(pull, misses[unsolved])
            miss = goals[unsolved] - self.forward(tried)
            size = np.linalg.norm(miss, axis=1)
            better = size < sizes[unsolved]
            steps[unsolved] *= np.where(better, 1.2, 0.4)
            at = unsolved[better]
            found[at], misses[at], sizes[at] = tried[better], miss[better], size[better]
        return found, sizes < self.scale

    def part_holding(self, points: np.ndarray) -> Part | None:
        """The first part that nearly all of these reference points lie in."""
        return next((part for part in self.parts if np.sum(part.reach(points)[1] < 1) > 0.98 * len(points)), None)


def _box_of(points: np.ndarray) -> np.ndarray:
    return np.array([points.min(0), points.max(0)])


def _in_box(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    return _boxed(np.require(points, float, ["C", "W"]), box)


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
