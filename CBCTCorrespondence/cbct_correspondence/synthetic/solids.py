"""Modelling with signed distances: rounded shapes are added to and cut from a solid."""

from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..grid import Grid

_REACH = 8.0  # mm from a surface within which distances are kept


class Solid:
    """Distances in mm from a surface, negative inside, on a grid along the LPS axes."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.distance = np.full(grid.shape, _REACH, np.float32)

    def add(self, radii: ArrayLike, *path: ArrayLike, blend: float = 0.0) -> Self:
        """Add what an ellipsoid sweeps along a path, rounding the seam over `blend` mm."""
        box, shape = self._sweep(radii, path)
        self.distance[box] = _smooth_minimum(self.distance[box], shape, blend)
        return self

    def cut(self, radii: ArrayLike, *path: ArrayLike, blend: float = 0.0) -> Self:
        """Remove what `add` would add."""
        box, shape = self._sweep(radii, path)
        self.distance[box] = -_smooth_minimum(-self.distance[box], shape, blend)
        return self

    def nearest_on_surface(self, point: ArrayLike) -> np.ndarray:
        """Follow the slope from a nearby point to the surface."""
        found = np.array(point, float)
        probes = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
        for _ in range(10):
            indices = self.grid.index(found + probes)[:, ::-1].T
            values = ndimage.map_coordinates(self.distance, indices, order=1, mode="mirror")
            slope = values[1:4] - values[4:]
            found -= 0.7 * values[0] * slope / max(float(np.linalg.norm(slope)), 0.1)
        return found

    def _sweep(self, radii: ArrayLike, path: tuple[ArrayLike, ...]) -> tuple[tuple[slice, ...], np.ndarray]:
        size, stops = np.broadcast_to(np.asarray(radii, np.float32), 3), np.array(path, np.float32)
        box = self.grid.box_around([stops.min(0) - size, stops.max(0) + size], _REACH)
        origin, spacing = self.grid.to_world[:3, 3], self.grid.spacing
        indices = np.ogrid[box][::-1]
        axes = [((origin[i] + spacing[i] * indices[i]) / size[i]).astype(np.float32) for i in range(3)]
        distance = np.full(self.distance[box].shape, _REACH, np.float32)
        for start, end in pairwise(stops / size if len(stops) > 1 else [stops[0] / size] * 2):
            offsets, step = [axis - at for axis, at in zip(axes, start, strict=True)], end - start
            if step.any():
                along = np.clip(sum(o * s for o, s in zip(offsets, step / (step @ step), strict=True)), 0, 1)
                offsets = [o - along * s for o, s in zip(offsets, step, strict=True)]
            level = np.sqrt(sum(o**2 for o in offsets)) + np.float32(1e-6)
            slope = np.sqrt(sum((o / r) ** 2 for o, r in zip(offsets, size, strict=True))) + np.float32(1e-6)
            np.minimum(distance, level * (level - 1) / slope, out=distance)
        return box, distance


def _smooth_minimum(a: np.ndarray, b: np.ndarray, blend: float) -> np.ndarray:
    if not blend:
        return np.minimum(a, b)
    closeness = np.maximum(blend - np.abs(a - b), 0)
    # Fading the seam out at the reach keeps the edges of a shape's box from showing.
    return np.minimum(a, b) - closeness**2 / (4 * blend) * (1 - np.maximum(b, 0) / _REACH)
