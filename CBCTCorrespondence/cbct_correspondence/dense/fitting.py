"""Iterate: compare patches, turn the result into springs, solve."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..compute import in_parallel, kernel
from ..grid import Grid, apply_affine
from ..interpolation import F32
from ..motion import Motion
from ..volume import Volume
from .patches import Comparison, Patches, compare
from .solver import Springs, field_step, linear_step
from .unfolding import unfold

_LEAST_WEIGHT, _SOFTNESS = F32(0.3), F32(0.4)  # Of the weight by correlation, below
_OVERSHOOT = F32(1.4)  # Patches overrate their stiffness, so plain steps fall short.
_DAMPING = 0.02
_SOLVER_ITERATIONS = 15
_SETTLED = 0.01  # In voxels


@dataclass(frozen=True)
class Stage:
    """One resolution. Lengths are in voxels of its level."""

    level: int
    stride: int  # Between patches
    node: int  # Between the field's nodes
    iterations: int
    stretch: float
    bend: float
    memory: float  # The share of earlier stages' deformation that still counts as roughness


@dataclass(frozen=True, eq=False)
class Side:
    """One scan's patches, and the other scan at the same level."""

    patches: Patches
    other: Volume

    def forward(self, motion: Motion) -> Comparison:
        return compare(self.patches, self.other, motion.frames(self.patches.centres))

    def backward(self, motion: Motion) -> Comparison:
        return compare(self.patches, self.other, motion.frames_back(self.patches.centres))

    def pull(self, motion: Motion) -> Springs:
        """Of reference patches."""
        return self._springs(self.patches.centres, self.forward(motion), np.eye(3), -1)

    def pull_back(self, motion: Motion, near: np.ndarray | None) -> Springs:
        """Of target patches, which came from `near` under the last motion."""
        frames = motion.frames_back(self.patches.centres, near)
        seen = compare(self.patches, self.other, frames)
        return self._springs(np.ascontiguousarray(frames[:, :, 3]), seen, motion.matrix[:3, :3].T, 1)

    def _springs(self, points: np.ndarray, seen: Comparison, to_reference: np.ndarray, sign: int) -> Springs:
        voxel, to_world = self.patches.scaling
        turn, found = (to_reference @ to_world).astype(np.float32), (seen.correlation, seen.gradient, seen.known)
        return Springs(points, *_turned(self.patches.stiffness, *found, turn, F32(sign * voxel)))


def agreement(patches: Patches, target: Volume, motion: Motion) -> tuple[float, float]:
    """The mean correlation of the patches that land in the target, by contrast, and the share that do."""
    return Side(patches, target).forward(motion).summary(patches)


def fit_linear(patches: Patches, target: Volume, matrix: np.ndarray, iterations: int, strain_cost: float) -> np.ndarray:
    """Improve a matrix. With an infinite `strain_cost` each step is rigid."""
    probes = patches.centres[:: len(patches) // 50 + 1]
    for _ in range(iterations if len(patches) else 0):
        springs = Side(patches, target).pull(Motion.linear(matrix))
        step = linear_step(Springs(springs.points, springs.stiffness, springs.force * _OVERSHOOT), strain_cost)
        matrix = matrix @ step
        if abs(apply_affine(step, probes) - probes).max() < _SETTLED * target.grid.spacing.min():
            break
    return matrix


def fit_field(here: Side, there: Side, motion: Motion, grid: Grid, stage: Stage) -> Motion:
    """Improve a motion's field on the given nodes, by the patches of both scans."""
    motion = motion.on(grid)
    forgiven = motion.field * F32(1 - stage.memory)
    # Costs are per voxel, so that the spacing of patches and nodes does not change the balance.
    density = stage.stride**-3
    stretch, bend = stage.stretch * stage.node * density, stage.bend / stage.node * density
    voxel = F32(here.other.grid.spacing.min())
    origins = None
    for _ in range(stage.iterations):
        pulls = (here.pull, partial(there.pull_back, near=origins))
        (ours, _), (theirs, origins) = in_parallel(partial(_on_nodes, motion), pulls)
        ours += theirs
        step = field_step(ours, motion.field - forgiven, stretch, bend, _DAMPING * stretch, _SOLVER_ITERATIONS)
        motion = Motion(motion.matrix, motion.field + np.clip(step * _OVERSHOOT, -voxel, voxel), grid)
        unfold(motion.field, grid)
        if np.sqrt(np.square(step).mean()) < 2 * _SETTLED * voxel:
            break
    return motion


def _on_nodes(motion: Motion, pull: Callable[[Motion], Springs]) -> tuple[np.ndarray, np.ndarray]:
    springs = pull(motion)
    return springs.on(motion.grid), springs.points


@kernel
def _turned(
    stiffness: np.ndarray,
    correlation: np.ndarray,
    gradient: np.ndarray,
    known: np.ndarray,
    turn: np.ndarray,
    reach: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted stiffnesses and forces, from each patch's own axes to the reference's."""
    turned, force = np.empty(stiffness.shape, np.float32), np.empty((len(known), 3), np.float32)
    for n in range(len(known)):
        # Well-matched patches pull hardest, so that anatomy with no counterpart is carried by its neighbours.
        s, fit = stiffness[n], min(max(correlation[n], F32(0)), F32(1))
        weight = known[n] * (_LEAST_WEIGHT + fit) * _SOFTNESS / (F32(1) + _SOFTNESS - fit * fit)
        for a in range(3):
            i, j, k = weight * turn[a, 0], weight * turn[a, 1], weight * turn[a, 2]
            force[n, a] = reach * (i * gradient[n, 0] + j * gradient[n, 1] + k * gradient[n, 2])
            x, y, z = (
                i * s[0, 0] + j * s[1, 0] + k * s[2, 0],
                i * s[0, 1] + j * s[1, 1] + k * s[2, 1],
                i * s[0, 2] + j * s[1, 2] + k * s[2, 2],
            )
            for b in range(3):
                turned[n, a, b] = x * turn[b, 0] + y * turn[b, 1] + z * turn[b, 2]
    return turned, force
