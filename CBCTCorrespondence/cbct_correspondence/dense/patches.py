"""Small cubes of the reference, compared with the target by normalised cross-correlation.

All that depends on the reference alone is computed once. A comparison then costs one interpolation and six sums per
voxel, and gives each patch's Gauss-Newton step: no whole image is ever warped.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..compute import inline, kernel, over_range
from ..interpolation import F32, gather, moved, scratch_for, within
from ..volume import Volume

SIDE = 4
_VOXELS = SIDE**3
_OFFSETS = (np.indices((SIDE,) * 3)[::-1].reshape(3, -1) - (SIDE - 1) / 2).astype(np.float32).copy()
NOISE = 0.25
"""Calibrated contrast at which a patch has half of its full weight."""
_FEATURELESS = 0.05
_LEAST_KNOWN = 0.3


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

    @cached_property
    def scaling(self) -> tuple[float, np.ndarray]:
        """The voxel's mean side, and the matrix that takes a gradient per voxel to one per that length, in LPS."""
        voxel = np.linalg.norm(self.axes, axis=0).mean()
        return voxel, np.linalg.inv(self.axes).T * voxel

    def __getitem__(self, chosen: np.ndarray) -> Self:
        arrays = (self.centres, self.rows, self.stiffness, self.contrast, self.brightness)
        centres, rows, stiffness, contrast, brightness = (array[chosen] for array in arrays)
        return type(self)(centres, rows, stiffness, contrast, brightness, self.axes)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Per patch: the correlation, its gradient per voxel of shift, and the share that the other scan shows."""

    correlation: np.ndarray
    gradient: np.ndarray
    known: np.ndarray

    def summary(self, patches: Patches) -> tuple[float, float]:
        """The mean correlation of the patches that the other scan shows, by contrast, and the share that it does."""
        if not self.known.any():
            return 0.0, 0.0
        weights = np.minimum(patches.contrast, 2 * NOISE)
        correlation = np.average(self.correlation, weights=weights * self.known)
        return float(correlation), float(np.average(self.known, weights=weights))

    def weights(self, patches: Patches) -> np.ndarray:
        """How much each patch's correlation means."""
        return self.known * patches.contrast**2 / (patches.contrast**2 + NOISE**2)


def survey(volume: Volume, box: tuple[slice, ...], stride: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first voxel, contrast and brightest value of patches every `stride` voxels in a box, unless blank."""
    starts = [
        np.arange(part.start, min(part.stop, n - SIDE + 1), stride)
        for part, n in zip(box, volume.grid.shape, strict=True)
    ]
    found = np.empty((*map(len, starts), 2), np.float32)
    over_range(_survey, len(starts[0]), volume.values, *starts, found, least=4)
    worth = np.nonzero(found[..., 0] > _FEATURELESS)
    corners = np.column_stack([starts[axis][worth[axis]] for axis in (2, 1, 0)])
    return corners, found[..., 0][worth], found[..., 1][worth]


def centres_of(volume: Volume, corners: np.ndarray) -> np.ndarray:
    return volume.grid.world(corners + (SIDE - 1) / 2)


def cut_patches(volume: Volume, corners: np.ndarray, mask: Volume | None = None) -> Patches:
    """Patches with these first voxels. With a mask, only the voxels in it count."""
    count, centres, axes = len(corners), centres_of(volume, corners), volume.grid.to_world[:3, :3]
    rows = np.empty((count, 5, _VOXELS), np.float32)
    if mask:
        to_mask = mask.grid.to_index[:3, :3] @ axes
        over_range(_weigh, count, mask.values, mask.grid.index(centres), to_mask, _OFFSETS, rows, least=500)
    stiffness, grey = np.empty((count, 3, 3), np.float32), np.empty((2, count), np.float32)
    over_range(_cut, count, volume.values, np.ascontiguousarray(corners), bool(mask), rows, stiffness, grey, least=500)
    # Move the last usable patches into the gaps: a copy of all would cost as much as the cutting.
    arrays, usable = (centres, rows, stiffness, grey[0], grey[1]), grey[0] > _FEATURELESS
    kept = np.count_nonzero(usable)
    for array in arrays:
        array[np.flatnonzero(~usable[:kept])] = array[kept + np.flatnonzero(usable[kept:])]
    return Patches(centres[:kept], rows[:kept], stiffness[:kept], grey[0, :kept], grey[1, :kept], axes)


def compare(patches: Patches, other: Volume, frames: np.ndarray) -> Comparison:
    """Look at the other scan where each patch goes, by its 3 x 4 frame: the derivative and the place, in LPS mm."""
    found = np.empty((len(patches), 5), np.float32)
    geometry = (frames, np.ascontiguousarray(patches.axes), other.grid.to_index, _OFFSETS)
    over_range(_compare, len(patches), patches.rows, *geometry, other.values, found, least=1000)
    return Comparison(found[:, 0], found[:, 1:4], found[:, 4])


@kernel
def _survey(
    start: int, stop: int, values: np.ndarray, zs: np.ndarray, ys: np.ndarray, xs: np.ndarray, found: np.ndarray
) -> None:
    width = values.shape[2]
    count, total = np.empty(width, np.float32), np.empty(width, np.float32)
    squares, most = np.empty(width, np.float32), np.empty(width, np.float32)
    for k in range(start, stop):
        for j in range(len(ys)):
            for x in range(width):
                count[x] = total[x] = squares[x] = most[x] = 0
            for z in range(zs[k], zs[k] + SIDE):
                for y in range(ys[j], ys[j] + SIDE):
                    row = values[z, y]
                    for x in range(width):
                        known = not np.isnan(row[x])
                        grey = row[x] if known else F32(0)
                        count[x] += F32(known)
                        total[x] += grey
                        squares[x] += grey * grey
                        most[x] = max(most[x], grey)
            for i in range(len(xs)):
                size = mean = power = peak = F32(0)
                for step in range(SIDE):
                    at = np.uint32(xs[i] + step)
                    size, mean, power = size + count[at], mean + total[at], power + squares[at]
                    peak = max(peak, most[at])
                found[k, j, i, 0], found[k, j, i, 1] = np.sqrt(abs(power / size - (mean / size) ** 2)), peak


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
    frame, weights = np.empty((3, 4), np.float32), np.empty(_VOXELS, np.float32)
    flat, scratch = mask.reshape(-1), scratch_for(_VOXELS)
    for n in range(start, stop):
        for row in range(3):
            for column in range(3):
                frame[row, column] = axes[row, column]
            frame[row, 3] = centres[n, row]
        gather(flat, mask.shape, frame, offsets, scratch, weights)
        for v in range(len(weights)):
            rows[n, 0, v] = weights[v]


@kernel
def _cut(
    start: int,
    stop: int,
    values: np.ndarray,
    corners: np.ndarray,
    masked: bool,
    rows: np.ndarray,
    stiffness: np.ndarray,
    grey: np.ndarray,
) -> None:
    raw, weights = np.empty((4, _VOXELS), np.float32), np.empty(_VOXELS, np.float32)
    depth, height, width = values.shape
    for n in range(start, stop):
        v = 0
        for z in range(corners[n, 2], corners[n, 2] + SIDE):
            below, above = np.uint32(max(z - 1, 0)), np.uint32(min(z + 1, depth - 1))
            for y in range(corners[n, 1], corners[n, 1] + SIDE):
                before, behind = np.uint32(max(y - 1, 0)), np.uint32(min(y + 1, height - 1))
                for x in range(corners[n, 0], corners[n, 0] + SIDE):
                    left, right = np.uint32(max(x - 1, 0)), np.uint32(min(x + 1, width - 1))
                    i, j, k = np.uint32(x), np.uint32(y), np.uint32(z)
                    raw[0, v] = values[k, j, i]
                    raw[1, v] = F32(0.5) * (values[k, j, right] - values[k, j, left])
                    raw[2, v] = F32(0.5) * (values[k, behind, i] - values[k, before, i])
                    raw[3, v] = F32(0.5) * (values[above, j, i] - values[below, j, i])
                    v += 1
        total = F32(1e-6)
        for v in range(_VOXELS):
            known = not np.isnan(raw[0, v] + raw[1, v] + raw[2, v] + raw[3, v])
            weights[v] = (rows[n, 0, v] if masked else F32(1)) if known else F32(0)
            total += weights[v]
            for channel in range(4):
                raw[channel, v] = raw[channel, v] if known else F32(0)
        for v in range(_VOXELS):
            rows[n, 0, v] = weights[v] = weights[v] / total
        for channel in range(4):
            mean = F32(0)
            for v in range(_VOXELS):
                mean += weights[v] * raw[channel, v]
            for v in range(_VOXELS):
                raw[channel, v] -= mean
            if channel == 0:
                grey[1, n] = mean
        power = _weighted_dot(weights, raw, 0, 0)
        gain = F32(1) / np.sqrt(power + F32(NOISE**2))
        for channel in range(1, 4):
            # A shift that only changes contrast cannot be seen.
            along = _weighted_dot(weights, raw, 0, channel) / (power + F32(1e-12))
            for v in range(_VOXELS):
                raw[channel, v] = (raw[channel, v] - along * raw[0, v]) * gain
                rows[n, 1 + channel, v] = weights[v] * raw[channel, v]
        for v in range(_VOXELS):
            rows[n, 1, v] = weights[v] * raw[0, v] / np.sqrt(power + F32(1e-12))
        for a in range(3):
            for b in range(a + 1):
                stiffness[n, a, b] = stiffness[n, b, a] = _weighted_dot(weights, raw, 1 + a, 1 + b)
        grey[0, n] = np.sqrt(power) if total > _LEAST_KNOWN * _VOXELS else 0


@inline
def _weighted_dot(weights: np.ndarray, raw: np.ndarray, one: int, other: int) -> np.float32:
    total = F32(0)
    for v in range(len(weights)):
        total += weights[v] * raw[one, v] * raw[other, v]
    return total


@inline
def _fill_unknown(
    rows: np.ndarray, n: int, frame: np.ndarray, offsets: np.ndarray, shape: tuple[int, ...], seen: np.ndarray
) -> np.float32:
    """Continue the unknown as the known part suggests, which pulls nowhere. Gives the known share."""
    known = grey = pattern = power = match = F32(0)
    for v in range(len(seen)):
        x, y, z = moved(frame, offsets[0, v], offsets[1, v], offsets[2, v])
        if not within(shape, x, y, z):
            seen[v] = np.nan
        elif rows[n, 0, v] > 0 and not np.isnan(seen[v]):
            known, grey, pattern = known + rows[n, 0, v], grey + rows[n, 0, v] * seen[v], pattern + rows[n, 1, v]
            power, match = power + rows[n, 1, v] ** 2 / rows[n, 0, v], match + rows[n, 1, v] * seen[v]
    slope = (match - pattern * grey / known) / (power - pattern * pattern / known + F32(0.02))
    for v in range(len(seen)):
        if np.isnan(seen[v]):
            seen[v] = (
                grey / known + slope * (rows[n, 1, v] / rows[n, 0, v] - pattern / known) if rows[n, 0, v] > 0 else 0
            )
    return known


@kernel
def _compare(
    start: int,
    stop: int,
    rows: np.ndarray,
    frames: np.ndarray,
    axes: np.ndarray,
    to_index: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    found: np.ndarray,
) -> None:
    frame, seen = np.empty((3, 4), np.float32), np.empty(_VOXELS, np.float32)
    flat, scratch = values.reshape(-1), scratch_for(_VOXELS)
    for n in range(start, stop):
        clear, hopeless = True, False
        for row in range(3):
            a, b, c = to_index[row, 0], to_index[row, 1], to_index[row, 2]
            i, j, k = (
                a * frames[n, 0, 0] + b * frames[n, 1, 0] + c * frames[n, 2, 0],
                a * frames[n, 0, 1] + b * frames[n, 1, 1] + c * frames[n, 2, 1],
                a * frames[n, 0, 2] + b * frames[n, 1, 2] + c * frames[n, 2, 2],
            )
            place, reach = a * frames[n, 0, 3] + b * frames[n, 1, 3] + c * frames[n, 2, 3] + to_index[row, 3], 0.0
            for column in range(3):
                frame[row, column] = i * axes[0, column] + j * axes[1, column] + k * axes[2, column]
                reach += abs(frame[row, column]) * (SIDE - 1) / 2
            frame[row, 3] = place
            clear = clear and reach - 0.5 <= place <= values.shape[2 - row] - 0.5 - reach
            hopeless = hopeless or not -1.5 <= place <= values.shape[2 - row] + 0.5
        known = F32(0)
        if not hopeless:
            gather(flat, values.shape, frame, offsets, scratch, seen)
            for v in range(len(seen)):
                known += seen[v]
            whole = clear and not np.isnan(known)
            known = F32(1) if whole else _fill_unknown(rows, n, frame, offsets, values.shape, seen)
        if known < _LEAST_KNOWN:
            for column in range(5):
                found[n, column] = 0
            continue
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
        found[n, 4] = known
