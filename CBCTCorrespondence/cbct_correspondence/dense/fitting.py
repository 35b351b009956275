"""Iterate: compare patches, turn the result into springs, solve."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..grid import Grid, apply_affine
from ..motion import Motion
from ..volume import Volume
from .patches import NOISE, Comparison, Patches, compare
from .solver import Springs, field_step, linear_step

P = dict(floor=0.6, low=0.3, relax=1.4, damp=0.02, cg=15, grey=0.0, fold=0.15)


@dataclass(frozen=True)
class Stage:
    """One resolution. Lengths are in voxels of its level."""

    level: int
    stride: int  # Between patches
    node: int  # Between the field's nodes
    iterations: int
    stretch: float
    bend: float
    memory: float = 1.0  # The share of earlier stages' deformation that still counts as roughness


def springs_of(patches: Patches, seen: Comparison) -> Springs:
    """Well-matched patches pull hardest, so that anatomy with no counterpart is carried by its neighbours."""
    correlation = np.nan_to_num(seen.correlation, nan=-1)
    agreement = correlation.clip(0, 1)
    weight = (P["low"] * (correlation > -1) + agreement) * (P["floor"] / (1 + P["floor"] - agreement**2))
    if P["grey"]:
        weight = weight / (1 + P["grey"] * np.nan_to_num(seen.brightness - patches.brightness) ** 2)
    weight = weight.astype(np.float32)
    voxel = np.linalg.norm(patches.axes, axis=0).mean()
    turn = (np.linalg.inv(patches.axes).T * voxel).astype(np.float32)
    stiffness, force = (
        patches.stiffness * weight[:, None, None],
        np.nan_to_num(seen.gradient) * (-voxel * weight[:, None]).astype(np.float32),
    )
    if not np.allclose(turn, np.eye(3)):
        stiffness, force = turn @ stiffness @ turn.T, force @ turn.T
    return Springs(patches.centres, stiffness, force)


def fit_linear(patches: Patches, target: Volume, matrix: np.ndarray, iterations: int, strain_cost: float) -> np.ndarray:
    """Improve a matrix."""
    voxel = target.grid.spacing.min()
    for _ in range(iterations if len(patches) else 0):
        springs = springs_of(patches, compare(patches, target, Motion.linear(matrix)))
        step = linear_step(
            Springs(springs.points, springs.stiffness, springs.force * np.float32(P.get("lrelax", 1.5))), strain_cost
        )
        matrix = matrix @ step
        probes = patches.centres[:: len(patches) // 50 + 1]
        if abs(apply_affine(step, probes) - probes).max() < 0.02 * voxel:
            break
    return matrix


def fit_field(patches: Patches, target: Volume, motion: Motion, grid: Grid, stage: Stage) -> Motion:
    """Improve a motion's field, on the given nodes."""
    motion = motion.on(grid)
    if not len(patches):
        return motion
    forgiven = motion.field * np.float32(1 - stage.memory)
    # Costs are per voxel, so that the spacing of patches and nodes does not change the balance.
    density = stage.stride**-3
    stretch, bend = stage.stretch * stage.node * density, stage.bend / stage.node * density
    voxel = np.float32(target.grid.spacing.min())
    for _ in range(stage.iterations):
        springs = springs_of(patches, compare(patches, target, motion))
        step = field_step(springs, grid, motion.field - forgiven, stretch, bend, P["damp"] * stretch, P["cg"])
        step = np.clip(step * np.float32(P["relax"]), -voxel, voxel)
        motion = Motion(motion.matrix, motion.field + step, grid)
    return Motion(motion.matrix, unfolded(motion.field, grid), grid)


def unfolded(field: np.ndarray, grid: Grid) -> np.ndarray:
    return field


def agreement(patches: Patches, target: Volume, motion: Motion) -> tuple[float, float]:
    """The mean correlation of the patches that land in the target, by contrast, and the share that do."""
    correlation = compare(patches, target, motion).correlation
    seen, weights = np.isfinite(correlation), np.minimum(patches.contrast, 4 * NOISE)
    if not seen.any():
        return 0.0, 0.0
    return float(np.average(correlation[seen], weights=weights[seen])), float(np.average(seen, weights=weights))
