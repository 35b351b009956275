"""Reconcile local wishes to move: by one rigid or affine motion, or by a smooth field."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ..compute import kernel
from ..grid import Grid, affine
from ..interpolation import F32, cell, moved

_UPPER = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))
_CACHED = 2048  # Nodes


@dataclass(frozen=True, eq=False)
class Springs:
    """At each point a cost of d' stiffness d / 2 - force' d for moving by d mm in the reference."""

    points: np.ndarray
    stiffness: np.ndarray
    force: np.ndarray

    def on(self, grid: Grid) -> np.ndarray:
        """Shared among the nodes around each point: [z, y, x, 9], the stiffness's upper triangle and then the force."""
        sums = np.zeros((*grid.shape, 9), np.float32)
        _spread(self.points, grid.to_index, self.stiffness, self.force, sums)
        return sums


def linear_step(springs: Springs, strain_cost: float) -> np.ndarray:
    """The affine step of least cost, as a 4 x 4 matrix. An infinite `strain_cost` makes it rigid."""
    points = np.ascontiguousarray(springs.points.T)
    centre, radius = points.mean(1), np.sqrt(points.var(1).sum()) + 1e-9
    sums = _moments((points - centre[:, None]) / radius, springs.stiffness, springs.force)
    normal, pull = sums[:, :3].swapaxes(1, 2).reshape(12, 12), sums[:, 3, 3].ravel()
    basis = _GENERATORS[:, : 6 if np.isinf(strain_cost) else 12]
    normal, pull = basis.T @ normal @ basis, basis.T @ pull
    costs = np.repeat([1e-3, strain_cost], 6)[: len(pull)] * np.trace(normal) / len(pull) + 1e-12
    step = np.linalg.solve(normal + np.diag(costs), pull)
    strain = (basis[:, 6:] @ step[6:]).reshape(3, 4)[:, :3] / radius
    linear = Rotation.from_rotvec(step[3:6] / radius).as_matrix() @ (np.eye(3) + strain)
    return affine(linear, centre + step[:3] - linear @ centre)


def _generators() -> np.ndarray:
    """Shifts and turns, then strains, each as a flattened 3 x 4 matrix in a column."""
    unit = np.eye(3)
    shifts = [np.column_stack([np.zeros((3, 3)), axis]) for axis in unit]
    turns = [np.column_stack([np.cross(axis, unit).T, np.zeros(3)]) for axis in unit]
    strains = [np.outer(unit[a], np.r_[unit[b], 0]) + np.outer(unit[b], np.r_[unit[a], 0]) for a, b in _UPPER]
    return np.reshape(shifts + turns + [s / np.linalg.norm(s) for s in strains], (12, 12)).T


_GENERATORS = _generators()


def field_step(
    springs: np.ndarray, strained: np.ndarray, stretch: float, bend: float, damping: float, iterations: int
) -> np.ndarray:
    """The step [z, y, x, 3] that minimises the cost of springs on its nodes plus the roughness of `strained` + step."""
    # Blank nodes after each row and plane, and a plane of them at either end, give every node six neighbours.
    (depth, height, width), real = strained.shape[:3], np.s_[..., 1:-1, :-1, :-1]
    # One block, which the allocator keeps: fresh pages for many would cost as much as several iterations.
    block = np.zeros((29, depth + 2, height + 1, width + 1), np.float32)
    _by_channel(springs, block[:9])
    _by_channel(strained, block[9:12])
    z, y, x = (np.minimum(np.arange(n), 1) + np.minimum(np.arange(n), 1)[::-1] for n in (depth, height, width))
    block[12][real] = z[:, None, None] + y[:, None] + x
    system, step, (degrees,), work = np.split(block.reshape(len(block), -1), [9, 12, 13])
    strides, costs = (width + 1, (height + 1) * (width + 1)), (F32(stretch), F32(bend), F32(damping))
    _conjugate_gradients(system, degrees, strides, *costs, iterations, work, step)
    return np.stack(list(block[9:12][real]), -1)


@kernel
def _by_channel(values: np.ndarray, channels: np.ndarray) -> None:
    for z in range(values.shape[0]):
        for y in range(values.shape[1]):
            for channel in range(len(channels)):
                for x in range(values.shape[2]):
                    channels[channel, z + 1, y, x] = values[z, y, x, channel]


@kernel
def _moments(points: np.ndarray, stiffness: np.ndarray, force: np.ndarray) -> np.ndarray:
    """[a, b, i, j]: the sum of stiffness[a, b], or for b = 3 of force[a], times (x, y, z, 1)[i] times its [j]."""
    sums, place, pairs = np.zeros((3, 4, 16)), np.ones(4), np.empty(16)
    for n in range(len(force)):
        place[0], place[1], place[2] = points[0, n], points[1, n], points[2, n]
        for pair in range(16):
            pairs[pair] = place[pair >> 2] * place[pair & 3]
        for a in range(3):
            for b in range(4):
                term = stiffness[n, a, b] if b < 3 else force[n, a]
                for pair in range(16):
                    sums[a, b, pair] += term * pairs[pair]
    return sums.reshape(3, 4, 4, 4)


@kernel
def _spread(
    points: np.ndarray, to_index: np.ndarray, stiffness: np.ndarray, force: np.ndarray, system: np.ndarray
) -> None:
    for n in range(len(points)):
        place = moved(to_index, points[n, 0], points[n, 1], points[n, 2])
        (i, x), (j, y), (k, z) = (
            cell(place[0], system.shape[2]),
            cell(place[1], system.shape[1]),
            cell(place[2], system.shape[0]),
        )
        s = stiffness[n]
        terms = (s[0, 0], s[0, 1], s[0, 2], s[1, 1], s[1, 2], s[2, 2], force[n, 0], force[n, 1], force[n, 2])
        for corner in range(8):
            a, b, c = corner & 1, corner >> 1 & 1, corner >> 2
            share = (x if a else F32(1) - x) * (y if b else F32(1) - y) * (z if c else F32(1) - z)
            node = system[k + c, j + b, i + a]
            for term in range(9):
                node[term] += share * terms[term]


@kernel
def _laplacian(
    values: np.ndarray, degrees: np.ndarray, strides: tuple[int, int], gain: float, own: float, result: np.ndarray
) -> None:
    """`gain` times the Laplacian, plus `own` times the values. `degrees` counts real neighbours, zero if blank."""
    x, y, z = np.uint64(1), np.uint64(strides[0]), np.uint64(strides[1])
    for n in range(z, np.uint64(len(result)) - z):
        around = values[n - x] + values[n + x] + values[n - y] + values[n + y] + values[n - z] + values[n + z]
        found = own * values[n] + gain * (degrees[n] * values[n] - around)
        result[n] = found if degrees[n] > 0 else F32(0)


@kernel
def _roughness(
    field: np.ndarray,
    degrees: np.ndarray,
    strides: tuple[int, int],
    stretch: float,
    bend: float,
    work: np.ndarray,
    result: np.ndarray,
) -> None:
    """The gradient of the field's stretching and bending energy."""
    for axis in range(3):
        _laplacian(field[axis], degrees, strides, F32(1), F32(0), work)
        _laplacian(work, degrees, strides, bend, stretch, result[axis])


@kernel
def _add_product(symmetric: np.ndarray, vectors: np.ndarray, total: np.ndarray) -> np.float32:
    """Add each node's 3 x 3 matrix times its vector, and give the dot product of vectors and total."""
    dot = F32(0)
    for start in range(0, total.shape[1], _CACHED):
        part = slice(start, start + _CACHED)
        x, y, z = vectors[0, part], vectors[1, part], vectors[2, part]
        for axis in range(3):
            second = axis + 1 + (axis > 0)
            a, b, c = symmetric[axis, part], symmetric[second, part], symmetric[second + 1, part]
            line, own = total[axis, part], vectors[axis, part]
            for n in range(len(line)):
                line[n] += a[n] * x[n] + b[n] * y[n] + c[n] * z[n]
                dot += line[n] * own[n]
    return dot


@kernel
def _conjugate_gradients(
    system: np.ndarray,
    degrees: np.ndarray,
    strides: tuple[int, int],
    stretch: float,
    bend: float,
    damping: float,
    iterations: int,
    zeros: np.ndarray,
    step: np.ndarray,
) -> None:
    """`step` holds the strained field at first."""
    inverse, residual, direction, image, work = zeros[:6], zeros[6:9], zeros[9:12], zeros[12:15], zeros[15]
    own = F32(6) * stretch + F32(42) * bend
    for n in range(len(work)):
        for term in (0, 3, 5):
            system[term, n] += damping
        a, b, c = system[0, n] + own, system[1, n], system[2, n]
        d, e, f = system[3, n] + own, system[4, n], system[5, n] + own
        scale = F32(1) / (a * (d * f - e * e) + b * (c * e - b * f) + c * (b * e - c * d))
        inverse[0, n], inverse[1, n], inverse[2, n] = (
            (d * f - e * e) * scale,
            (c * e - b * f) * scale,
            (b * e - c * d) * scale,
        )
        inverse[3, n], inverse[4, n], inverse[5, n] = (
            (a * f - c * c) * scale,
            (b * c - a * e) * scale,
            (a * d - b * b) * scale,
        )
    s, r, p, q = step.reshape(-1), residual.reshape(-1), direction.reshape(-1), image.reshape(-1)
    _roughness(step, degrees, strides, stretch, bend, work, residual)
    force = system[6:].reshape(-1)
    for n in range(len(r)):
        r[n], s[n] = force[n] - r[n], 0
    previous = F32(1)
    for _ in range(iterations):
        size = _add_product(inverse, residual, image)
        if not size > 1e-12:
            break
        for n in range(len(p)):
            p[n] = q[n] + size / previous * p[n]
        _roughness(direction, degrees, strides, stretch, bend, work, image)
        length, previous = size / _add_product(system, direction, image), size
        for n in range(len(p)):
            s[n] += length * p[n]
            r[n] -= length * q[n]
            q[n] = 0
