"""Small cubes of the reference, compared with the target by normalised cross-correlation.

All that depends on the reference alone is computed once. A comparison then costs one interpolation and six sums per
voxel, and gives each patch's Gauss-Newton step: no whole image is ever warped.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..compute import kernel, over_range
from ..interpolation import F32, value_at
from ..motion import Motion
from ..volume import Volume

import os

SIDE = int(os.environ.get("SIDE", 4))
_OFFSETS = (np.indices((SIDE,) * 3)[::-1].reshape(3, -1) - (SIDE - 1) / 2).astype(np.float32).copy()
NOISE = float(os.environ.get("NOISE", 0.1))
"""Calibrated contrast below which a patch counts as featureless."""


@dataclass(frozen=True, eq=False)
class Patches:
    """n patches. `rows` is (n, 5, voxels): weight, pattern, and the pattern's change per voxel of shift in x, y, z."""

    centres: np.ndarray
    rows: np.ndarray
    stiffness: np.ndarray  # (n, 3, 3): how sharply each direction is determined, per squared voxel
    contrast: np.ndarray
    brightness: np.ndarray
    axes: np.ndarray  # The voxel's edges, as columns

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, chosen: np.ndarray | slice) -> Self:
        parts = (self.centres, self.rows, self.stiffness, self.contrast, self.brightness)
        centres, rows, stiffness, contrast, brightness = (np.ascontiguousarray(part[chosen]) for part in parts)
        return type(self)(centres, rows, stiffness, contrast, brightness, self.axes)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Per patch: the correlation (NaN where the target is unknown), its gradient per voxel, and the target's grey."""

    correlation: np.ndarray
    gradient: np.ndarray
    contrast: np.ndarray
    brightness: np.ndarray


def survey(volume: Volume, box: tuple[slice, ...], stride: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first voxel, contrast and brightest value of patches every `stride` voxels in a box. NaN if unknown."""
    starts = [
        np.arange(max(part.start, 1), min(part.stop, n - SIDE), stride)
        for part, n in zip(box, volume.grid.shape, strict=True)
    ]
    found = np.empty((*map(len, starts), 2), np.float32)
    over_range(_survey, len(starts[0]), volume.values, *starts, found, least=4)
    worth = np.nonzero(found[..., 0] > NOISE / 2)
    corners = np.column_stack([starts[axis][worth[axis]] for axis in (2, 1, 0)])
    return corners, found[..., 0][worth], found[..., 1][worth]


def centres_of(volume: Volume, corners: np.ndarray) -> np.ndarray:
    return volume.grid.world(corners + (SIDE - 1) / 2)


def cut_patches(volume: Volume, corners: np.ndarray, mask: Volume | None = None) -> Patches:
    """Patches with these first voxels. With a mask, only the voxels in it count."""
    count, centres, axes = len(corners), centres_of(volume, corners), volume.grid.to_world[:3, :3]
    rows = np.empty((count, 5, SIDE**3), np.float32)
    if mask is None:
        rows[:, 0] = 1
    else:
        to_mask = mask.grid.to_index[:3, :3] @ axes
        over_range(_weigh, count, mask.values, mask.grid.index(centres), to_mask, _OFFSETS, rows, least=500)
    stiffness, grey = np.empty((count, 3, 3), np.float32), np.empty((2, count), np.float32)
    over_range(_cut, count, volume.values, np.ascontiguousarray(corners), rows, stiffness, grey, least=500)
    patches = Patches(centres, rows, stiffness, grey[0], grey[1], axes)
    usable = patches.contrast > NOISE / 2
    return patches if usable.all() else patches[usable]


def compare(patches: Patches, target: Volume, motion: Motion) -> Comparison:
    """Look at where the motion takes each patch."""
    in_voxels = Motion(target.grid.to_index @ motion.matrix, motion.field, motion.grid)
    frames, found = in_voxels.frames(patches.centres), np.empty((len(patches), 6), np.float32)
    axes = np.ascontiguousarray(patches.axes)
    over_range(_compare, len(patches), patches.rows, frames, axes, _OFFSETS, target.values, found, least=1000)
    return Comparison(found[:, 0], found[:, 1:4], found[:, 4], found[:, 5])


@kernel
def _survey(
    start: int, stop: int, values: np.ndarray, zs: np.ndarray, ys: np.ndarray, xs: np.ndarray, found: np.ndarray
) -> None:
    width = values.shape[2]
    total, squares, most = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    for k in range(start, stop):
        for j in range(len(ys)):
            for x in range(width):
                total[x] = squares[x] = most[x] = 0
            for z in range(zs[k], zs[k] + SIDE):
                for y in range(ys[j], ys[j] + SIDE):
                    row = values[z, y]
                    for x in range(width):
                        total[x] += row[x]
                        squares[x] += row[x] * row[x]
                        most[x] = row[x] if row[x] > most[x] else most[x]
            for i in range(len(xs)):
                mean = power = peak = F32(0)
                for step in range(SIDE):
                    at = np.uint32(xs[i] + step)
                    mean, power, peak = mean + total[at], power + squares[at], max(peak, most[at])
                mean /= F32(SIDE**3)
                found[k, j, i, 0], found[k, j, i, 1] = np.sqrt(abs(power / F32(SIDE**3) - mean * mean)), peak


@kernel
def _weigh(
    start: int,
    stop: int,
    mask: np.ndarray,
    centres: np.ndarray,
    axes: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
) -> None:
    frame, weights = np.empty((3, 4), np.float32), np.empty(offsets.shape[1], np.float32)
    for n in range(start, stop):
        for row in range(3):
            for column in range(3):
                frame[row, column] = axes[row, column]
            frame[row, 3] = centres[n, row]
        _gather(mask, frame, offsets, weights)
        for v in range(len(weights)):
            rows[n, 0, v] = weights[v]


@kernel
def _cut(
    start: int,
    stop: int,
    values: np.ndarray,
    corners: np.ndarray,
    rows: np.ndarray,
    stiffness: np.ndarray,
    grey: np.ndarray,
) -> None:
    flat, row, plane = values.reshape(-1), values.shape[2], values.shape[1] * values.shape[2]
    raw = np.empty((4, rows.shape[2]), np.float32)
    for n in range(start, stop):
        weights, voxels = rows[n, 0], rows.shape[2]
        for z in range(SIDE):
            for y in range(SIDE):
                first = (corners[n, 2] + z) * plane + (corners[n, 1] + y) * row + corners[n, 0]
                for x in range(SIDE):
                    at, v = first + x, (z * SIDE + y) * SIDE + x
                    raw[0, v] = flat[np.uint32(at)]
                    raw[1, v] = F32(0.5) * (flat[np.uint32(at + 1)] - flat[np.uint32(at - 1)])
                    raw[2, v] = F32(0.5) * (flat[np.uint32(at + row)] - flat[np.uint32(at - row)])
                    raw[3, v] = F32(0.5) * (flat[np.uint32(at + plane)] - flat[np.uint32(at - plane)])
        total = F32(1e-6)
        for v in range(voxels):
            total += weights[v]
        for v in range(voxels):
            weights[v] /= total
        for channel in range(4):
            mean = F32(0)
            for v in range(voxels):
                mean += weights[v] * raw[channel, v]
            for v in range(voxels):
                raw[channel, v] -= mean
            if channel == 0:
                grey[1, n] = mean
        power = _weighted_dot(weights, raw[0], raw[0])
        gain = F32(1) / np.sqrt(power + F32(NOISE**2))
        for channel in range(1, 4):
            # A shift that only changes contrast cannot be seen.
            along = _weighted_dot(weights, raw[0], raw[channel]) / (power + F32(1e-12))
            for v in range(voxels):
                raw[channel, v] = (raw[channel, v] - along * raw[0, v]) * gain
                rows[n, 1 + channel, v] = weights[v] * raw[channel, v]
        for v in range(voxels):
            rows[n, 1, v] = weights[v] * raw[0, v] / np.sqrt(power + F32(1e-12))
        for a in range(3):
            for b in range(a + 1):
                stiffness[n, a, b] = stiffness[n, b, a] = _weighted_dot(weights, raw[1 + a], raw[1 + b])
        usable = total > 0.3 * voxels and np.isfinite(stiffness[n, 0, 0] + stiffness[n, 1, 1] + stiffness[n, 2, 2])
        grey[0, n] = np.sqrt(power) if usable else 0


@kernel
def _weighted_dot(weights: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.float32:
    total = F32(0)
    for v in range(len(weights)):
        total += weights[v] * one[v] * other[v]
    return total


@kernel
def _gather(values: np.ndarray, frame: np.ndarray, offsets: np.ndarray, found: np.ndarray) -> None:
    flat, xs, ys, zs = values.reshape(-1), offsets[0], offsets[1], offsets[2]
    xx, xy, xz, x0 = frame[0, 0], frame[0, 1], frame[0, 2], frame[0, 3]
    yx, yy, yz, y0 = frame[1, 0], frame[1, 1], frame[1, 2], frame[1, 3]
    zx, zy, zz, z0 = frame[2, 0], frame[2, 1], frame[2, 2], frame[2, 3]
    for v in range(len(found)):
        a, b, c = xs[v], ys[v], zs[v]
        x, y, z = x0 + xx * a + xy * b + xz * c, y0 + yx * a + yy * b + yz * c, z0 + zx * a + zy * b + zz * c
        found[v] = value_at(flat, values.shape, x, y, z)


@kernel
def _compare(
    start: int,
    stop: int,
    rows: np.ndarray,
    frames: np.ndarray,
    axes: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    found: np.ndarray,
) -> None:
    frame, seen = np.empty((3, 4), np.float32), np.empty(rows.shape[2], np.float32)
    for n in range(start, stop):
        f, clear = frames[n], True
        for row in range(3):
            reach = 0.0
            for column in range(3):
                frame[row, column] = (
                    f[row, 0] * axes[0, column] + f[row, 1] * axes[1, column] + f[row, 2] * axes[2, column]
                )
                reach += abs(frame[row, column]) * (SIDE - 1) / 2
            frame[row, 3] = f[row, 3]
            clear = clear and reach - 1 <= f[row, 3] <= values.shape[2 - row] - reach
        if not clear:
            for column in range(6):
                found[n, column] = np.nan
            continue
        _gather(values, frame, offsets, seen)
        mean = power = match = x = y = z = F32(0)
        for v in range(len(seen)):
            grey = seen[v]
            mean += rows[n, 0, v] * grey
            power += rows[n, 0, v] * grey * grey
            match += rows[n, 1, v] * grey
            x += rows[n, 2, v] * grey
            y += rows[n, 3, v] * grey
            z += rows[n, 4, v] * grey
        power = abs(power - mean * mean)
        gain = F32(1) / np.sqrt(power + F32(NOISE**2))
        found[n, 0] = match / np.sqrt(power + F32((NOISE / 4) ** 2))
        found[n, 1], found[n, 2], found[n, 3] = x * gain, y * gain, z * gain
        found[n, 4], found[n, 5] = np.sqrt(power), mean
