"""What a supervoxel looks like, and what lies around it. NaN marks a feature beyond the scan's grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from .calibration import AIR
from .compute import kernel
from .errors import InputError
from .interpolation import F32, moved, value_at, within
from .supervoxels import BINS, Supervoxels
from .volume import Volume
from .working import LEVELS, Pyramid

_MOST_CHANNELS = 1000


@dataclass(frozen=True)
class FeatureSettings:
    """How a forest's samples are made. Lengths are in mm at a scale of one."""

    supervoxel_spacing: float = 7.0
    appearance: bool = True
    chi_squared_samples: int = 0
    chi_squared_cube: float = 60.0
    shells: tuple[tuple[float, int, int], ...] = ((5, 2, 12), (10, 4, 20), (17, 4, 28), (27, 8, 28), (42, 8, 28))
    """Signed context: each shell's radius, pyramid level and number of directions."""
    geodesic: bool = False
    soft_tissue: bool = False
    """Whether the forest is for all supervoxels of tissue, and not only those of bone."""
    any_pose: bool = True
    """Whether it also learns from turned sampling patterns, which the search for a pose will show it."""

    def __post_init__(self) -> None:
        counts = [2 * BINS * self.appearance, self.chi_squared_samples, self.geodesic, *(n for *_, n in self.shells)]
        lengths = [self.chi_squared_cube, *(radius for radius, *_ in self.shells)]
        if not 3 <= self.supervoxel_spacing <= 30:
            raise InputError("the supervoxel spacing must be from 3 to 30 mm")
        if min(counts) < 0 or not 0 < sum(counts) <= _MOST_CHANNELS:
            raise InputError(f"there must be from 1 to {_MOST_CHANNELS} feature channels")
        if not all(0 < length < 1000 for length in lengths) or any(level not in LEVELS for _, level, _ in self.shells):
            raise InputError(f"context must reach from 0 to 1000 mm, on one of the levels {LEVELS}")

    @cached_property
    def shell_offsets(self) -> list[np.ndarray]:
        return [radius * sphere_points(count, twist) for twist, (radius, _, count) in enumerate(self.shells)]

    @cached_property
    def cube_offsets(self) -> np.ndarray:
        # RandomState's stream is frozen, so a stored forest meets the same pattern under every numpy.
        return np.random.RandomState(0).uniform(-0.5, 0.5, (self.chi_squared_samples, 3)) * self.chi_squared_cube

    @cached_property
    def reach(self) -> np.ndarray:
        """How far from the supervoxel each feature looks."""
        offsets = [np.zeros((2 * BINS * self.appearance, 3)), self.cube_offsets, *self.shell_offsets]
        return np.r_[np.linalg.norm(np.concatenate(offsets), axis=1), [np.inf] * self.geodesic]


PAPERS_FEATURES = FeatureSettings(chi_squared_samples=50, shells=(), geodesic=True)
"""The three channels of Pei et al.: appearance, unsigned context and the geodesic coordinate."""


def sphere_points(count: int, twist: float = 0) -> np.ndarray:
    """Evenly spread unit vectors, on a golden-angle spiral."""
    height = 1 - (2 * np.arange(count) + 1) / count
    angle = np.arange(count) * np.pi * (3 - np.sqrt(5)) + twist
    return np.column_stack([np.sqrt(1 - height**2) * np.cos(angle), np.sqrt(1 - height**2) * np.sin(angle), height])


@dataclass(frozen=True, eq=False)
class Describer:
    """Makes the features of one scan's supervoxels, under any turn of the sampling pattern."""

    pyramid: Pyramid
    supervoxels: Supervoxels
    settings: FeatureSettings

    @cached_property
    def appearance(self) -> np.ndarray:
        """Each supervoxel's histogram, and the mean of those that touch it."""
        own = self.supervoxels.histograms
        return np.hstack([own, _ring_mean(own, self.supervoxels.neighbours)])

    @cached_property
    def covered(self) -> np.ndarray:
        """The numbers of the supervoxels that the forest is for."""
        return np.arange(len(self.supervoxels)) if self.settings.soft_tissue else self.supervoxels.bony

    @cached_property
    def geodesic(self) -> np.ndarray:
        """Each supervoxel's distance from those that touch air."""
        labels = self.supervoxels.labels
        beside_air = ndimage.binary_dilation(labels < 0) & (labels >= 0)
        return geodesic_distances(self.appearance, self.supervoxels.neighbours, np.unique(labels[beside_air]))

    @cached_property
    def grey(self) -> dict[int, Volume]:
        """The levels that signed context reads, with padding as air.

        Where a scanner gives both one value they cannot be told apart, and most of what lies beside a head is air.
        """
        volumes = {level: self.pyramid[level] for _, level, _ in self.settings.shells}
        return {level: Volume(np.fmax(volume.values, F32(AIR)), volume.grid) for level, volume in volumes.items()}

    def features(self, chosen: np.ndarray, turn: np.ndarray | None = None) -> np.ndarray:
        """(len(chosen), channels) float32: appearance, chi-squared context, signed context, geodesic."""
        settings, regions = self.settings, self.supervoxels
        pattern = (np.eye(3) if turn is None else turn).T * self.pyramid.scale
        centres, found = regions.centres[chosen], np.empty((len(chosen), len(settings.reach)), np.float32)
        column = 2 * BINS * settings.appearance
        if settings.appearance:
            found[:, :column] = self.appearance[chosen]
        if settings.chi_squared_samples:
            places = centres[:, None] + settings.cube_offsets @ pattern
            voxels = np.rint(regions.grid.index(places)).astype(int).clip(0, regions.grid.size - 1)
            others = regions.labels[voxels[..., 2], voxels[..., 1], voxels[..., 0]]
            context = _chi_squared(self.appearance, chosen, others)
            context[~regions.grid.contains(places)] = np.nan
            found[:, column : column + others.shape[1]] = context
            column += others.shape[1]
        for (_, level, count), offsets in zip(settings.shells, settings.shell_offsets, strict=True):
            volume = self.grey[level]
            _signed_context(volume.values, volume.grid.to_index, centres, offsets @ pattern, column, found)
            column += count
        if settings.geodesic:
            found[:, column] = self.geodesic[chosen]
        return found


def geodesic_distances(appearance: np.ndarray, neighbours: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Shortest paths over edges of length exp(-difference / largest difference); NaN where no source is reached."""
    if not len(sources):
        return np.full(len(appearance), np.nan)
    one, other = neighbours.T
    differences = np.linalg.norm(appearance[one] - appearance[other], axis=1)
    lengths = np.exp(-differences / differences.max(initial=1e-9))
    graph = sparse.csr_array((lengths, (one, other)), shape=(len(appearance),) * 2)
    distances = dijkstra(graph, directed=False, indices=sources, min_only=True)
    return np.where(np.isfinite(distances), distances, np.nan)


@kernel
def _ring_mean(histograms: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    ring, counts = np.zeros(histograms.shape, np.float32), np.zeros(len(histograms), np.float32)
    for pair in range(len(neighbours)):
        for side in range(2):
            one, other = neighbours[pair, side], neighbours[pair, 1 - side]
            counts[one] += 1
            for level in range(BINS):
                ring[one, level] += histograms[other, level]
    for one in range(len(ring)):
        for level in range(BINS):
            ring[one, level] = ring[one, level] / counts[one] if counts[one] else histograms[one, level]
    return ring


@kernel
def _chi_squared(appearance: np.ndarray, chosen: np.ndarray, others: np.ndarray) -> np.ndarray:
    air = np.zeros(2 * BINS, np.float32)
    air[0] = air[BINS] = 1
    found = np.empty(others.shape, np.float32)
    for n in range(len(chosen)):
        own = appearance[chosen[n]]
        for k in range(others.shape[1]):
            other, total = appearance[others[n, k]] if others[n, k] >= 0 else air, F32(0)
            for level in range(2 * BINS):
                total += (own[level] - other[level]) ** 2 / (own[level] + other[level] + F32(1e-9))
            found[n, k] = total / 2
    return found


@kernel
def _signed_context(
    values: np.ndarray, to_index: np.ndarray, centres: np.ndarray, offsets: np.ndarray, column: int, found: np.ndarray
) -> None:
    flat, steps = values.reshape(-1), np.empty((3, len(offsets)), np.float32)
    for k in range(len(offsets)):
        for axis in range(3):
            steps[axis, k] = (
                to_index[axis, 0] * offsets[k, 0]
                + to_index[axis, 1] * offsets[k, 1]
                + to_index[axis, 2] * offsets[k, 2]
            )
    for n in range(len(centres)):
        i, j, h = moved(to_index, centres[n, 0], centres[n, 1], centres[n, 2])
        row = found[n, column:]
        for k in range(len(offsets)):
            x, y, z = F32(i) + steps[0, k], F32(j) + steps[1, k], F32(h) + steps[2, k]
            row[k] = value_at(flat, values.shape, x, y, z) if within(values.shape, x, y, z) else np.nan
