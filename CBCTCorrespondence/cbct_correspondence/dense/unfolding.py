"""Keeping a field invertible."""

import numpy as np

from ..compute import kernel
from ..grid import Grid

LEAST_VOLUME = 0.1
"""No corner of a cell is squeezed to less than this share of its volume."""


def unfold(field: np.ndarray, grid: Grid) -> None:
    """Relax, in place, the cells that are squeezed too far, and no others."""
    _unfold(field, np.ascontiguousarray(grid.to_world[:3, :3].T, np.float32), np.float32(np.linalg.det(grid.to_world)))


@kernel
def _unfold(field: np.ndarray, edges: np.ndarray, whole: float) -> None:
    suspect = np.ones((field.shape[0] + 1, field.shape[1] + 1, field.shape[2] + 1), np.bool_)
    corners = np.empty((8, 3), np.float32)
    # Corners that differ by less than this cannot fold a cell.
    harmless = np.float32(0.14) * abs(whole) ** np.float32(1 / 3)
    for _ in range(200):
        relaxed = False
        for z in range(field.shape[0] - 1):
            for y in range(field.shape[1] - 1):
                for x in range(field.shape[2] - 1):
                    if not suspect[z + 1, y + 1, x + 1]:
                        continue
                    suspect[z + 1, y + 1, x + 1], spread = False, np.float32(0)
                    for axis in range(3):
                        low = high = field[z, y, x, axis]
                        for corner in range(8):
                            shift = field[z + (corner >> 2), y + (corner >> 1 & 1), x + (corner & 1), axis]
                            corners[corner, axis], low, high = shift, min(low, shift), max(high, shift)
                        spread = max(spread, high - low)
                    if spread < harmless or _least_volume(corners, edges, whole) >= LEAST_VOLUME:
                        continue
                    relaxed = True
                    for axis in range(3):
                        mean = np.float32(0)
                        for corner in range(8):
                            mean += corners[corner, axis] / 8
                        for corner in range(8):
                            shift = corners[corner, axis] + np.float32(0.2) * (mean - corners[corner, axis])
                            field[z + (corner >> 2), y + (corner >> 1 & 1), x + (corner & 1), axis] = shift
                    for near in range(27):
                        suspect[z + near // 9, y + near // 3 % 3, x + near % 3] = True
        if not relaxed:
            break


@kernel
def _least_volume(corners: np.ndarray, edges: np.ndarray, whole: float) -> np.float32:
    least = np.float32(np.inf)
    for at in range(8):
        a, b, c = _edge(corners, edges, at, 0), _edge(corners, edges, at, 1), _edge(corners, edges, at, 2)
        volume = (
            a[0] * (b[1] * c[2] - b[2] * c[1]) + a[1] * (b[2] * c[0] - b[0] * c[2]) + a[2] * (b[0] * c[1] - b[1] * c[0])
        )
        least = min(least, volume / whole)
    return least


@kernel
def _edge(corners: np.ndarray, edges: np.ndarray, corner: int, axis: int) -> tuple[float, float, float]:
    end, start = corner | 1 << axis, corner & ~(1 << axis)
    return (
        edges[axis, 0] + corners[end, 0] - corners[start, 0],
        edges[axis, 1] + corners[end, 1] - corners[start, 1],
        edges[axis, 2] + corners[end, 2] - corners[start, 2],
    )
