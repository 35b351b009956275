"""One smooth, invertible mapping of the reference: x -> matrix (x + field(x))."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .compute import inline, kernel, over_range
from .grid import Grid, apply_affine
from .interpolation import cell, moved, vector_at

_TOLERANCE = 5e-4  # Of the node spacing.


@dataclass(frozen=True, eq=False)
class Motion:
    """A 4 x 4 matrix, and float32 displacements [z, y, x, 3] in mm that are continued beyond their grid."""

    matrix: np.ndarray
    field: np.ndarray
    grid: Grid

    @classmethod
    def linear(cls, matrix: np.ndarray) -> Self:
        return cls(matrix, np.zeros((2, 2, 2, 3), np.float32), Grid((2, 2, 2), np.eye(4)))

    def forward(self, points: ArrayLike) -> np.ndarray:
        flat = np.ascontiguousarray(points, float).reshape(-1, 3)
        found = np.empty_like(flat)
        over_range(_forward, len(flat), self.field, self.grid.to_index, self.matrix, flat, found, least=10_000)
        return found.reshape(np.shape(points))

    def backward(self, points: ArrayLike, near: np.ndarray | None = None) -> np.ndarray:
        """A guess `near` each answer saves steps."""
        goals = apply_affine(np.linalg.inv(self.matrix), points).reshape(-1, 3)
        found = (goals if near is None else near).copy()
        tolerance = _TOLERANCE * self.grid.spacing.min()
        over_range(_backward, len(goals), self.field, self.grid.to_index, goals, tolerance, found, least=3_000)
        return found.reshape(np.shape(points))

    def frames(self, points: np.ndarray) -> np.ndarray:
        """For each of (n, 3) points a 3 x 4 matrix: the derivative there, and where the point goes."""
        found = np.empty((len(points), 3, 4))
        over_range(_frames, len(points), self.field, self.grid.to_index, self.matrix, points, found, least=5_000)
        return found

    def frames_back(self, points: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
        """As `frames`, for the inverse at target points."""
        origins = self.backward(points, near)
        found = self.frames(origins)
        _invert_frames(found, origins)
        return found

    def on(self, grid: Grid, matrix: np.ndarray | None = None) -> Self:
        """The same mapping with its field on another grid, and optionally relative to another matrix."""
        matrix = self.matrix if matrix is None else matrix
        nodes = grid.points()
        relative = type(self)(np.linalg.solve(matrix, self.matrix), self.field, self.grid)
        return type(self)(matrix, (relative.forward(nodes) - nodes).astype(np.float32), grid)


@kernel
def _forward(
    start: int,
    stop: int,
    field: np.ndarray,
    to_index: np.ndarray,
    matrix: np.ndarray,
    points: np.ndarray,
    found: np.ndarray,
) -> None:
    flat = field.reshape(-1)
    for n in range(start, stop):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        i, j, k = moved(to_index, x, y, z)
        u, v, w = vector_at(flat, field.shape, i, j, k)
        found[n, 0], found[n, 1], found[n, 2] = moved(matrix, x + u, y + v, z + w)


@inline
def _local_frame(
    flat: np.ndarray, shape: tuple[int, ...], to_index: np.ndarray, x: float, y: float, z: float, frame: np.ndarray
) -> None:
    """The derivative and the value of x + field(x), as a 3 x 4 matrix."""
    i, j, k = moved(to_index, x, y, z)
    (a, s), (b, t), (c, r) = cell(i, shape[2]), cell(j, shape[1]), cell(k, shape[0])
    in_x, in_y, in_z = 0 <= i <= shape[2] - 1, 0 <= j <= shape[1] - 1, 0 <= k <= shape[0] - 1
    row, plane = 3 * shape[2], 3 * shape[1] * shape[2]
    for axis in range(3):
        at = c * plane + b * row + 3 * a + axis
        p0, p1 = flat[np.uint32(at)], flat[np.uint32(at + row)]
        p2, p3 = flat[np.uint32(at + plane)], flat[np.uint32(at + plane + row)]
        d0, d1 = flat[np.uint32(at + 3)] - p0, flat[np.uint32(at + row + 3)] - p1
        d2, d3 = flat[np.uint32(at + plane + 3)] - p2, flat[np.uint32(at + plane + row + 3)] - p3
        p0, p1, p2, p3 = p0 + s * d0, p1 + s * d1, p2 + s * d2, p3 + s * d3
        near, far = p0 + t * (p1 - p0), p2 + t * (p3 - p2)
        d0, d2 = d0 + t * (d1 - d0), d2 + t * (d3 - d2)
        by_x = (d0 + r * (d2 - d0)) * in_x
        by_y = (p1 - p0 + r * (p3 - p2 - p1 + p0)) * in_y
        by_z = (far - near) * in_z
        for other in range(3):
            frame[axis, other] = by_x * to_index[0, other] + by_y * to_index[1, other] + by_z * to_index[2, other]
        frame[axis, axis] += 1
        frame[axis, 3] = near + r * (far - near)
    frame[0, 3] += x
    frame[1, 3] += y
    frame[2, 3] += z


@kernel
def _frames(
    start: int,
    stop: int,
    field: np.ndarray,
    to_index: np.ndarray,
    matrix: np.ndarray,
    points: np.ndarray,
    found: np.ndarray,
) -> None:
    local, flat = np.empty((3, 4)), field.reshape(-1)
    for n in range(start, stop):
        _local_frame(flat, field.shape, to_index, points[n, 0], points[n, 1], points[n, 2], local)
        for row in range(3):
            a, b, c = matrix[row, 0], matrix[row, 1], matrix[row, 2]
            for column in range(4):
                found[n, row, column] = a * local[0, column] + b * local[1, column] + c * local[2, column]
            found[n, row, 3] += matrix[row, 3]


@kernel
def _backward(
    start: int,
    stop: int,
    field: np.ndarray,
    to_index: np.ndarray,
    goals: np.ndarray,
    tolerance: float,
    found: np.ndarray,
) -> None:
    """Solve x + field(x) = goal by Newton's method from `found`, halving each step that does not help."""
    f, flat = np.empty((3, 4)), field.reshape(-1)
    for n in range(start, stop):
        x, y, z = found[n, 0], found[n, 1], found[n, 2]
        dx = dy = dz = 0.0
        least = np.inf
        for _ in range(60):
            _local_frame(flat, field.shape, to_index, x + dx, y + dy, z + dz, f)
            a, b, c = goals[n, 0] - f[0, 3], goals[n, 1] - f[1, 3], goals[n, 2] - f[2, 3]
            miss = a * a + b * b + c * c
            if miss >= least and dx * dx + dy * dy + dz * dz > 1e-2 * least:
                dx, dy, dz = dx / 2, dy / 2, dz / 2
                continue
            x, y, z, least = x + dx, y + dy, z + dz, miss
            if not miss > tolerance * tolerance:
                break
            xx, xy, xz, yx, yy, yz, zx, zy, zz = _adjugate(f)
            volume = f[0, 0] * xx + f[0, 1] * xy + f[0, 2] * xz
            dx, dy, dz = a, b, c
            if volume > 0.01:
                dx = (xx * a + yx * b + zx * c) / volume
                dy = (xy * a + yy * b + zy * c) / volume
                dz = (xz * a + yz * b + zz * c) / volume
        found[n, 0], found[n, 1], found[n, 2] = x, y, z


@kernel
def _invert_frames(frames: np.ndarray, origins: np.ndarray) -> None:
    for n in range(len(frames)):
        f = frames[n]
        adjugate = _adjugate(f)
        volume = max(f[0, 0] * adjugate[0] + f[0, 1] * adjugate[1] + f[0, 2] * adjugate[2], 0.01)
        for row in range(3):
            for column in range(3):
                f[row, column] = adjugate[3 * column + row] / volume
            f[row, 3] = origins[n, row]


@inline
def _adjugate(f: np.ndarray) -> tuple[float, ...]:
    """Column by column."""
    return (
        _cross(f[1, 0], f[1, 1], f[1, 2], f[2, 0], f[2, 1], f[2, 2])
        + _cross(f[2, 0], f[2, 1], f[2, 2], f[0, 0], f[0, 1], f[0, 2])
        + _cross(f[0, 0], f[0, 1], f[0, 2], f[1, 0], f[1, 1], f[1, 2])
    )


@inline
def _cross(a: float, b: float, c: float, x: float, y: float, z: float) -> tuple[float, float, float]:
    return b * z - c * y, c * x - a * z, a * y - b * x
