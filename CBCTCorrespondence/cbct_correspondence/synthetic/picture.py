"""A picture of synthetic heads: their bone from the front and the side, and a slice, with labels and landmarks."""

from collections.abc import Mapping

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ..grid import Grid
from . import SyntheticHead

_ZOOM = 2
_BONE, _LANDMARK = (0.93, 0.91, 0.84), (1.0, 0.15, 0.2)


def draw_transfer(
    reference: SyntheticHead, target: SyntheticHead, colors: Mapping[int, tuple[float, float, float]]
) -> np.ndarray:
    """8-bit RGB pixels, with the reference in the upper row."""
    palette = np.array([colors.get(value, _BONE) for value in range(max(colors) + 1)])
    rows = [np.hstack(_views(head, palette))[::-1] for head in (reference, target)]
    return (255 * np.clip(np.vstack(rows), 0, 1)).astype(np.uint8)


def _views(head: SyntheticHead, palette: np.ndarray) -> list[np.ndarray]:
    voxels, labels = sitk.GetArrayFromImage(head.image).astype(np.float32), sitk.GetArrayFromImage(head.labels)
    air, bright = np.percentile(voxels[::3, ::3, ::3], [10, 99.5])
    grey = ndimage.gaussian_filter((voxels - air) / (bright - air), 0.5)
    points = Grid.of(head.image).index(list(head.landmarks.values()))
    points = points[np.isfinite(points[:, 0])]
    molars = int(ndimage.center_of_mass(labels == 2)[1]) + 4
    return [
        _surface(grey.transpose(0, 2, 1), labels.transpose(0, 2, 1), points[:, [2, 0, 1]], palette),
        _surface(grey, labels, points[:, [2, 1, 0]], palette),
        _slice(grey[:, molars], labels[:, molars], palette),
    ]


def _enlarged(pixels: np.ndarray, order: int = 1) -> np.ndarray:
    return ndimage.zoom(pixels, (_ZOOM, _ZOOM, 1)[: pixels.ndim], order=order, grid_mode=True, mode="nearest")


def _surface(grey: np.ndarray, labels: np.ndarray, points: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """Look along the last axis, and shade the first bone that each ray meets."""
    level = 0.62
    rows, columns = np.indices(grey.shape[:2])
    hit = np.argmax(grey > level, axis=2)
    slope = np.array([ndimage.map_coordinates(part, [rows, columns, hit], order=0) for part in np.gradient(grey)])
    facing = np.abs(slope[2]) / (np.linalg.norm(slope, axis=0) + 1e-6)
    light = (hit > 0) * (0.25 + 0.75 * facing) * (1.1 - 0.6 * hit / grey.shape[2])
    # A ray may stop in the blur just outside a label.
    values = np.where(labels, labels, ndimage.maximum_filter(labels, 3))[rows, columns, hit]
    pixels = _enlarged(light[..., None] * palette[values])
    for row, column, depth in points:
        in_front = hit[int(row), int(column)]
        if not in_front or depth < in_front + 12:
            distance = np.hypot(
                *(np.indices(pixels.shape[:2]) - _ZOOM * (np.array([row, column]) + 0.5)[:, None, None])
            )
            pixels += np.clip(4.5 - distance, 0, 1)[..., None] * (_LANDMARK - pixels)
    return pixels


def _slice(grey: np.ndarray, labels: np.ndarray, palette: np.ndarray) -> np.ndarray:
    pixels = np.repeat(0.8 * _enlarged(grey)[..., None], 3, axis=2)
    for value in range(1, len(palette)):
        region = _enlarged((labels == value).astype(float)) > 0.5
        pixels[ndimage.binary_dilation(region) & ~ndimage.binary_erosion(region)] = palette[value]
    return pixels
