"""Where voxels lie. Arrays are indexed [z, y, x]; indices and LPS points are written (x, y, z)."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

Box = tuple[slice, ...]
_BLOCK = 8192


@np.errstate(invalid="ignore")  # An infinite point is nowhere, as NaN is.
def apply_affine(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Map points of shape (..., 3) by a 4 x 4 matrix."""
    points = np.asarray(points, float)
    flat, found = points.reshape(-1, 3), np.empty((points.size // 3, 3))
    # In small blocks, or BLAS would start threads that spin on the cores which the kernels need next.
    for start in range(0, len(flat), _BLOCK):
        block = np.matmul(flat[start : start + _BLOCK], matrix[:3, :3].T.copy(), out=found[start : start + _BLOCK])
        for axis in range(3):
            block[:, axis] += matrix[axis, 3]
    return found.reshape(points.shape)


def affine(linear: ArrayLike, shift: ArrayLike) -> np.ndarray:
    """The 4 x 4 matrix of x -> linear @ x + shift, or a stack of them."""
    matrix = np.zeros((*np.shape(linear)[:-2], 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = linear, shift, 1
    return matrix


def meeting(one: Box, other: Box) -> tuple[Box, Box] | None:
    """The part that two boxes share, within each of them."""
    edges = [(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(one, other, strict=True)]
    if any(start >= stop for start, stop in edges):
        return None

    def within(box: Box) -> Box:
        return tuple(slice(start - to.start, stop - to.start) for (start, stop), to in zip(edges, box, strict=True))

    return within(one), within(other)


def neighbours(boxes: list[Box]) -> np.ndarray:
    """Which boxes meet which others, as a square table."""
    edges = np.reshape([[(part.start, part.stop) for part in box] for box in boxes], (-1, 3, 2))
    begun = (edges[:, None, :, 0] < edges[:, :, 1]).all(2)
    return begun & begun.T & ~np.eye(len(boxes), dtype=bool)


@dataclass(frozen=True, eq=False)
class Grid:
    """An array's shape (z, y, x) and the 4 x 4 matrix from its (x, y, z) indices to LPS mm."""

    shape: tuple[int, ...]
    to_world: np.ndarray

    @classmethod
    def of(cls, image: sitk.Image) -> Self:
        axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        return cls(image.GetSize()[::-1], affine(axes, image.GetOrigin()))

    @cached_property
    def to_index(self) -> np.ndarray:
        return np.linalg.inv(self.to_world)

    @property
    def size(self) -> np.ndarray:
        """The number of voxels along x, y and z."""
        return np.array(self.shape[::-1])

    @cached_property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.to_world[:3, :3], axis=0)

    @property
    def voxel_volume(self) -> float:
        return abs(float(np.linalg.det(self.to_world[:3, :3])))

    @property
    def centre(self) -> np.ndarray:
        return self.world((self.size - 1) / 2)

    def world(self, indices: ArrayLike) -> np.ndarray:
        return apply_affine(self.to_world, indices)

    def index(self, points: ArrayLike) -> np.ndarray:
        return apply_affine(self.to_index, points)

    def points(self) -> np.ndarray:
        """The centre of every voxel, of shape (z, y, x, 3)."""
        depth, height, width = self.shape
        plane = self.world(np.moveaxis(np.indices((1, height, width))[::-1], 0, -1))
        rises = np.tile(np.arange(depth)[:, None] * self.to_world[:3, 2], width)
        return (plane.reshape(height, 3 * width) + rises[:, None]).reshape(*self.shape, 3)

    def corners(self) -> np.ndarray:
        """The eight outer corners."""
        return self.world(list(product(*((-0.5, n - 0.5) for n in self.size))))

    def contains(self, points: ArrayLike) -> np.ndarray:
        """Which points lie in a voxel."""
        index = self.index(points)
        return np.all((index >= -0.5) & (index <= self.size - 0.5), axis=-1)

    def nearest(self, points: ArrayLike) -> tuple[np.ndarray, ...]:
        """The [z, y, x] index of the voxel nearest to each of (n, 3) points."""
        return tuple(np.rint(self.index(points)).clip(0, self.size - 1).astype(int).T[::-1])

    def box_around(self, points: ArrayLike, margin: float = 0.0) -> tuple[slice, ...]:
        """The [z, y, x] slices that hold the points and a margin in mm, cut to the grid."""
        index = self.index(points).reshape(-1, 3)
        low = np.clip(np.floor(index.min(0) - margin / self.spacing), 0, self.size)
        high = np.clip(np.ceil(index.max(0) + margin / self.spacing) + 1, low, self.size)
        return tuple(slice(int(start), int(stop)) for start, stop in zip(low[::-1], high[::-1], strict=True))

    def crop(self, box: tuple[slice, ...]) -> Self:
        """The grid of `array[box]`, for slices with a start and a stop."""
        origin = self.world([part.start for part in box[::-1]])
        return type(self)(tuple(part.stop - part.start for part in box), affine(self.to_world[:3, :3], origin))

    def strided(self, steps: ArrayLike) -> Self:
        """Nodes every `steps` voxels (x, y, z), from the first voxel to beyond the last."""
        steps = np.broadcast_to(steps, 3)
        size = (self.size - 1) // steps + 2
        return type(self)(tuple(int(n) for n in size[::-1]), self.to_world @ np.diag([*steps, 1.0]))

    def image(self, voxels: np.ndarray) -> sitk.Image:
        """An image of these voxels on this grid; a fourth axis holds vectors."""
        image = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
        image.SetSpacing(self.spacing.tolist())
        image.SetOrigin(self.to_world[:3, 3].tolist())
        image.SetDirection((self.to_world[:3, :3] / self.spacing).ravel().tolist())
        return image
