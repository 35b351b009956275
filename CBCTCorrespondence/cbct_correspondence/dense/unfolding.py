"""Keeping a field invertible."""

import numpy as np

from ..compute import inline, kernel, over_range
from ..grid import Grid

LEAST_VOLUME = 0.1
"""No corner of a cell is squeezed to less than this share of its volume."""


def unfold(field: np.ndarray, grid: Grid) -> None:
    """Relax, in place, the cells that are squeezed too far, and no others."""
    cell = np.ascontiguousarray(grid.to_world[:3, :3].T, np.float32), np.float32(np.linalg.det(grid.to_world))
    suspect = np.zeros(np.add(field.shape[:3], 1), bool)
    over_range(_find, len(field) - 1, field, *cell, suspect, least=8)
    if suspect.any():
        _relax(field, *cell, suspect)


@kernel
def _find(start: int, stop: int, field: np.ndarray, edges: np.ndarray, whole: float, suspect: np.ndarray) -> None:
    corners = np.empty((8, 3), np.float32)
    # Corners that differ by less than this cannot fold a cell.
    harmless = np.float32(0.14) * abs(whole) ** np.float32(1 / 3)
    for z in range(start, stop):
        for y in range(field.shape[1] - 1):
            for x in range(field.shape[2] - 1):
                if _read_cell(field, z, y, x, corners) >= harmless:
                    suspect[z + 1, y + 1, x + 1] = _least_volume(corners, edges, whole) < LEAST_VOLUME


@kernel
def _relax(field: np.ndarray, edges: np.ndarray, whole: float, suspect: np.ndarray) -> None:
    corners = np.empty((8, 3), np.float32)
    for _ in range(200):
        relaxed = False
        for z in range(field.shape[0] - 1):
            for y in range(field.shape[1] - 1):
                for x in range(field.shape[2] - 1):
                    if not suspect[z + 1, y + 1, x + 1]:
                        continue
                    suspect[z + 1, y + 1, x + 1] = False
                    _read_cell(field, z, y, x, corners)
                    if _least_volume(corners, edges, whole) >= LEAST_VOLUME:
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


@inline
def _read_cell(field: np.ndarray, z: int, y: int, x: int, corners: np.ndarray) -> np.float32:
    """Gives the most that the corners differ by along any axis."""
    spread = np.float32(0)
    for axis in range(3):
        low = high = field[z, y, x, axis]
        for corner in range(8):
            shift = field[z + (corner >> 2), y + (corner >> 1 & 1), x + (corner & 1), axis]
            corners[corner, axis], low, high = shift, min(low, shift), max(high, shift)
        spread = max(spread, high - low)
    return spread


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
