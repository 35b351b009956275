"""Slices and shaded surfaces as pixels."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image
from scipy import ndimage

from ..compute import kernel
from ..grid import Grid
from ..segments import Segment
from .mesh import Mesh

SIDES = {
    "right": [(0, 1, 0), (0, 0, 1), (1, 0, 0)],
    "front": [(-1, 0, 0), (0, 0, 1), (0, 1, 0)],
    "left": [(0, -1, 0), (0, 0, 1), (-1, 0, 0)],
    "below": [(-1, 0, 0), (0, 1, 0), (0, 0, -1)],
}
"""Seen from each side: the picture's rightward and upward directions, and that to the viewer, in (R, A, S)."""


@dataclass(frozen=True, eq=False)
class View:
    """A square picture, `pixels` and `width` mm wide. The rows of `axes` are those of `SIDES`, in LPS."""

    centre: np.ndarray
    axes: np.ndarray
    width: float
    pixels: int

    @classmethod
    def of(cls, points: np.ndarray, side: str, directions: np.ndarray, pixels: int) -> Self:
        """Of all the points, at the same magnification from every side. `directions` are R, A and S as rows."""
        local = np.einsum("nj,ij->ni", points, directions)
        middle, width = (local.min(0) + local.max(0)) / 2, 1.06 * np.ptp(local, axis=0).max()
        return cls(middle @ directions, np.array(SIDES[side]) @ directions, width, pixels)

    def through(self, point: np.ndarray) -> Self:
        """Moved along the line of sight, so that its plane holds the point."""
        centre = self.centre + self.axes[2] * ((point - self.centre) @ self.axes[2])
        return type(self)(centre, self.axes, self.width, self.pixels)

    def plane(self) -> np.ndarray:
        """Each pixel's LPS position, of shape (rows, columns, 3)."""
        steps = ((np.arange(self.pixels) + 0.5) / self.pixels - 0.5) * self.width
        return self.centre + steps[None, :, None] * self.axes[0] - steps[:, None, None] * self.axes[1]

    def project(self, points: np.ndarray) -> np.ndarray:
        """Column, row and nearness, in pixels."""
        local = np.einsum("nj,ij->ni", points - self.centre, self.axes) * (self.pixels / self.width)
        return local * (1, -1, 1) + (self.pixels - 1) / 2


def sampled(voxels: np.ndarray, grid: Grid, points: np.ndarray, outside: float = 0) -> np.ndarray:
    places = np.moveaxis(grid.index(points), -1, 0)[::-1]
    return ndimage.map_coordinates(voxels, places, np.float32, order=1, mode="grid-constant", cval=outside)


def outline(segment: Segment, plane: np.ndarray) -> np.ndarray:
    """Which pixels lie on the edge of the segment's section."""
    inside = sampled(segment.mask.view(np.uint8), segment.grid, plane) >= 0.5
    return inside & ~ndimage.binary_erosion(inside)


def shaded(meshes: Sequence[Mesh], colours: Sequence[np.ndarray], view: View) -> np.ndarray:
    """RGB from 0 to 255 on white, for a colour at each vertex."""
    pixels = np.full((view.pixels, view.pixels, 3), 255.0)
    nearest = np.full(pixels.shape[:2], -np.inf)
    for mesh, colour in zip(meshes, colours, strict=True):
        light = 0.45 + 0.55 * abs((mesh.normals() * view.axes[2]).sum(1, keepdims=True))
        corners, triangles = view.project(mesh.vertices), np.ascontiguousarray(mesh.triangles, np.int64)
        _fill(np.ascontiguousarray(corners), triangles, np.ascontiguousarray(colour * light), nearest, pixels)
    return pixels


def jpeg(pixels: np.ndarray) -> bytes:
    stream = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(stream, "JPEG", quality=85, subsampling=0)
    return stream.getvalue()


@kernel
def _fill(
    corners: np.ndarray, triangles: np.ndarray, colours: np.ndarray, nearest: np.ndarray, pixels: np.ndarray
) -> None:
    for n in range(len(triangles)):
        a, b, c = triangles[n, 0], triangles[n, 1], triangles[n, 2]
        ax, ay, bx, by, cx, cy = (
            corners[a, 0],
            corners[a, 1],
            corners[b, 0],
            corners[b, 1],
            corners[c, 0],
            corners[c, 1],
        )
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        for y in range(max(int(min(ay, by, cy)), 0), min(int(max(ay, by, cy)) + 1, pixels.shape[0])):
            for x in range(max(int(min(ax, bx, cx)), 0), min(int(max(ax, bx, cx)) + 1, pixels.shape[1])):
                v = ((x - ax) * (cy - ay) - (y - ay) * (cx - ax)) / area
                w = ((bx - ax) * (y - ay) - (by - ay) * (x - ax)) / area
                u = 1 - v - w
                depth = u * corners[a, 2] + v * corners[b, 2] + w * corners[c, 2]
                if u >= 0 and v >= 0 and w >= 0 and depth > nearest[y, x]:
                    nearest[y, x] = depth
                    for channel in range(3):
                        pixels[y, x, channel] = (
                            u * colours[a, channel] + v * colours[b, channel] + w * colours[c, channel]
                        )
