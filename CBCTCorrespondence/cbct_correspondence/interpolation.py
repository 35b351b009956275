"""Trilinear interpolation, for kernels. Positions are float32 (x, y, z) indices."""

import numpy as np

from .compute import inline

F32 = np.float32
Triple = tuple[np.float32, np.float32, np.float32]


@inline
def moved(matrix: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )


@inline
def cell(position: float, count: int) -> tuple[np.int32, np.float32]:
    """The lower neighbour and the share of the upper one, on an axis of two or more voxels, held at its ends."""
    held = min(max(F32(0), F32(position)), F32(count - 1))
    lower = min(np.int32(held), np.int32(count - 2))
    return lower, held - F32(lower)


@inline
def _mix(flat: np.ndarray, at: int, step_x: int, step_y: int, step_z: int, shares: Triple) -> np.float32:
    a, b = F32(flat[np.uint32(at)]), F32(flat[np.uint32(at + step_x)])
    c, d = F32(flat[np.uint32(at + step_y)]), F32(flat[np.uint32(at + step_y + step_x)])
    e, f = F32(flat[np.uint32(at + step_z)]), F32(flat[np.uint32(at + step_z + step_x)])
    g, h = F32(flat[np.uint32(at + step_z + step_y)]), F32(flat[np.uint32(at + step_z + step_y + step_x)])
    return _blend((a, c, e, g), (b, d, f, h), shares)


@inline
def _blend(left: tuple[np.float32, ...], right: tuple[np.float32, ...], shares: Triple) -> np.float32:
    (a, c, e, g), (b, d, f, h), (x, y, z) = left, right, shares
    a, c, e, g = a + x * (b - a), c + x * (d - c), e + x * (f - e), g + x * (h - g)
    a, e = a + y * (c - a), e + y * (g - e)
    return a + z * (e - a)


@inline
def value_at(flat: np.ndarray, shape: tuple[int, ...], x: float, y: float, z: float) -> np.float32:
    """A flattened [z, y, x] array's value; beyond its edge, the edge's."""
    (i, share_x), (j, share_y), (k, share_z) = cell(x, shape[2]), cell(y, shape[1]), cell(z, shape[0])
    at = (k * shape[1] + j) * shape[2] + i
    return _mix(flat, at, 1, shape[2], shape[1] * shape[2], (share_x, share_y, share_z))


@inline
def vector_at(flat: np.ndarray, shape: tuple[int, ...], x: float, y: float, z: float) -> Triple:
    """As `value_at`, for a flattened [z, y, x, 3] array."""
    (i, share_x), (j, share_y), (k, share_z) = cell(x, shape[2]), cell(y, shape[1]), cell(z, shape[0])
    at, shares = 3 * ((k * shape[1] + j) * shape[2] + i), (share_x, share_y, share_z)
    row, plane = 3 * shape[2], 3 * shape[1] * shape[2]
    return (
        _mix(flat, at, 3, row, plane, shares),
        _mix(flat, at + 1, 3, row, plane, shares),
        _mix(flat, at + 2, 3, row, plane, shares),
    )


@inline
def within(shape: tuple[int, ...], x: float, y: float, z: float) -> bool:
    """Whether a position lies in a voxel of the array."""
    return -0.5 <= x <= shape[2] - 0.5 and -0.5 <= y <= shape[1] - 0.5 and -0.5 <= z <= shape[0] - 0.5


Scratch = tuple[np.ndarray, np.ndarray, np.ndarray]


@inline
def scratch_for(count: int) -> Scratch:
    """Room for `gather`. A `count` that is a constant lets the compiler unroll it."""
    return np.empty(count, np.uint32), np.empty((3, count), np.float32), np.empty((4, 2 * count), np.float32)


@inline
def gather(
    flat: np.ndarray,
    shape: tuple[int, ...],
    frame: np.ndarray,
    offsets: np.ndarray,
    scratch: Scratch,
    found: np.ndarray,
) -> None:
    """As `value_at`, at (3, n) offsets under a 3 x 4 frame. With the loads apart, the arithmetic vectorises."""
    places, shares, pairs = scratch
    xx, xy, xz, x0 = frame[0, 0], frame[0, 1], frame[0, 2], frame[0, 3]
    yx, yy, yz, y0 = frame[1, 0], frame[1, 1], frame[1, 2], frame[1, 3]
    zx, zy, zz, z0 = frame[2, 0], frame[2, 1], frame[2, 2], frame[2, 3]
    for v in range(len(found)):
        a, b, c = offsets[0, v], offsets[1, v], offsets[2, v]
        i, shares[0, v] = cell(x0 + xx * a + xy * b + xz * c, shape[2])
        j, shares[1, v] = cell(y0 + yx * a + yy * b + yz * c, shape[1])
        k, shares[2, v] = cell(z0 + zx * a + zy * b + zz * c, shape[0])
        places[v] = (k * np.int32(shape[1]) + j) * np.int32(shape[2]) + i
    one, row, plane = np.uint64(1), np.uint64(shape[2]), np.uint64(shape[1] * shape[2])
    for v in range(len(found)):
        at = np.uint64(places[v])
        for pair, first in enumerate((at, at + row, at + plane, at + plane + row)):
            pairs[pair, 2 * v], pairs[pair, 2 * v + 1] = flat[first], flat[first + one]
    for v in range(len(found)):
        left = pairs[0, 2 * v], pairs[1, 2 * v], pairs[2, 2 * v], pairs[3, 2 * v]
        right = pairs[0, 2 * v + 1], pairs[1, 2 * v + 1], pairs[2, 2 * v + 1], pairs[3, 2 * v + 1]
        found[v] = _blend(left, right, (shares[0, v], shares[1, v], shares[2, v]))
