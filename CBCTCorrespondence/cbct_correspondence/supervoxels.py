"""SLIC supervoxels of the tissue in a working volume."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .calibration import BONE_THRESHOLD, BRIGHTEST, TISSUE_THRESHOLD
from .compute import kernel
from .grid import Grid
from .interpolation import F32
from .volume import Volume

BINS = 20
_COMPACTNESS = 1.0  # The grey difference that costs as much as one spacing of distance.
_ROUNDS = 3
_BONY_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Supervoxels:
    """`labels` numbers the voxels of `grid` from 0, with -1 for air and the unknown. `spacing` is in mm."""

    labels: np.ndarray
    grid: Grid
    spacing: float
    centres: np.ndarray
    histograms: np.ndarray  # (n, BINS), each summing to one

    def __len__(self) -> int:
        return len(self.centres)

    @cached_property
    def bony(self) -> np.ndarray:
        """The numbers of those that hold bone."""
        return np.flatnonzero(self.histograms[:, round(BINS * BONE_THRESHOLD / BRIGHTEST) :].sum(1) > _BONY_SHARE)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """(m, 2) pairs that touch, each once."""
        pairs = np.empty((16 * len(self) + 64, 2), np.int32)
        return pairs[: _touching(self.labels, np.full((len(self), 32), -1, np.int32), pairs)]


def slic(volume: Volume, spacing: float) -> Supervoxels:
    """Supervoxels about `spacing` mm apart."""
    return describe_regions(volume, _slic(volume.values, F32(spacing / volume.grid.spacing.mean())), spacing)


def describe_regions(volume: Volume, labels: np.ndarray, spacing: float) -> Supervoxels:
    """Supervoxels from int32 labels on the volume's grid. Unused numbers are closed up, in `labels` itself."""
    sums = _tally(volume.values, labels, int(labels.max()) + 1)
    sizes = sums[:, 3:].sum(1, keepdims=True)
    histograms = (sums[:, 3:] / sizes).astype(np.float32)
    return Supervoxels(labels, volume.grid, spacing, volume.grid.world(sums[:, :3] / sizes), histograms)


@kernel
def _slic(values: np.ndarray, step: float) -> np.ndarray:
    depth, height, width = values.shape
    ny, nx = int(height / step) + 1, int(width / step) + 1
    sums = np.zeros(((int(depth / step) + 1) * ny * nx, 5), np.float32)
    labels, nearest = np.empty(values.shape, np.int32), np.empty(values.shape, np.float32)
    for z in range(depth):
        for y in range(height):
            first = (int(z / step) * ny + int(y / step)) * nx
            for x in range(width):
                labels[z, y, x] = first + int(x / step) if values[z, y, x] > TISSUE_THRESHOLD else -1
    per_grey = F32((step / _COMPACTNESS) ** 2)
    for _ in range(_ROUNDS):
        for z in range(depth):
            for y in range(height):
                for x in range(width):
                    label = labels[z, y, x]
                    nearest[z, y, x] = np.inf if label >= 0 else -1
                    if label >= 0:
                        sums[label, 0] += F32(x)
                        sums[label, 1] += F32(y)
                        sums[label, 2] += F32(z)
                        sums[label, 3] += values[z, y, x]
                        sums[label, 4] += F32(1)
        for label in range(len(sums)):
            size = sums[label, 4]
            if size == 0:
                continue
            cx, cy, cz, grey = (
                sums[label, 0] / size,
                sums[label, 1] / size,
                sums[label, 2] / size,
                sums[label, 3] / size,
            )
            for term in range(5):
                sums[label, term] = 0
            left, right = max(int(cx - step + 1), 0), min(int(cx + step) + 1, width)
            for z in range(max(int(cz - step + 1), 0), min(int(cz + step) + 1, depth)):
                for y in range(max(int(cy - step + 1), 0), min(int(cy + step) + 1, height)):
                    across = (F32(z) - cz) ** 2 + (F32(y) - cy) ** 2
                    for signed in range(left, right):
                        at = np.uint32(signed)
                        distance = across + (F32(at) - cx) ** 2 + per_grey * (values[z, y, at] - grey) ** 2
                        closer = distance < nearest[z, y, at]
                        nearest[z, y, at] = distance if closer else nearest[z, y, at]
                        labels[z, y, at] = label if closer else labels[z, y, at]
    return labels


@kernel
def _tally(values: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Renumber the labels without gaps, and sum each one's x, y, z and histogram."""
    numbers, flat, used = np.zeros(count, np.int32), labels.reshape(-1), 0
    for label in flat:
        if label >= 0:
            numbers[label] = 1
    for label in range(count):
        used += numbers[label]
        numbers[label] = used - 1
    sums = np.zeros((used, 3 + BINS), np.float32)
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            for x in range(labels.shape[2]):
                if labels[z, y, x] >= 0:
                    label = labels[z, y, x] = numbers[labels[z, y, x]]
                    sums[label, 0] += F32(x)
                    sums[label, 1] += F32(y)
                    sums[label, 2] += F32(z)
                    place = values[z, y, x] * F32(BINS / BRIGHTEST)
                    sums[label, 3 + (min(int(place), BINS - 1) if place > 0 else 0)] += F32(1)
    return sums


@kernel
def _touching(labels: np.ndarray, seen: np.ndarray, pairs: np.ndarray) -> int:
    count = 0
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            for x in range(labels.shape[2]):
                own = labels[z, y, x]
                if own < 0:
                    continue
                for other in (labels[max(z - 1, 0), y, x], labels[z, max(y - 1, 0), x], labels[z, y, max(x - 1, 0)]):
                    if other < 0 or other == own:
                        continue
                    low, high = min(own, other), max(own, other)
                    for slot in range(seen.shape[1]):
                        if seen[low, slot] == high or count == len(pairs):
                            break
                        if seen[low, slot] < 0:
                            seen[low, slot], pairs[count, 0], pairs[count, 1] = high, low, high
                            count += 1
                            break
    return count
