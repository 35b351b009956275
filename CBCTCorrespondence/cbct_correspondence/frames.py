"""Carrying boxes and planes, which must stay square, through a mapping that bends.

A frame is a centre, a 3 x 3 matrix with its axes as columns, and its edge lengths. A plane's third length is zero.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

Frame = tuple[np.ndarray, np.ndarray, np.ndarray]

_LATTICE = np.array(list(product((0.0, -0.5, 0.5), repeat=3)))  # The centre comes first.
_THINNEST = 1.0  # mm; keeps the probes of a plane or a flat box three-dimensional


def carry_frame(centre: ArrayLike, axes: ArrayLike, size: ArrayLike, move: Callable[[np.ndarray], np.ndarray]) -> Frame:
    """The frame that best follows `move`, a mapping of (n, 3) points."""
    return fit_frame(axes, size, move(frame_probes(centre, axes, size)))


def frame_probes(centre: ArrayLike, axes: ArrayLike, size: ArrayLike) -> np.ndarray:
    """The (27, 3) points whose motion decides the frame's."""
    return np.asarray(centre, float) + _offsets(size) @ np.transpose(axes)


def fit_frame(axes: ArrayLike, size: ArrayLike, moved_probes: np.ndarray) -> Frame:
    """The frame after its probes have moved. The centre goes exactly where the mapping takes it."""
    offsets = _offsets(size)
    new_axes = best_rotation(offsets @ np.transpose(axes), moved_probes) @ np.asarray(axes, float)
    stretch = ((moved_probes - moved_probes.mean(0)) @ new_axes * offsets).sum(0) / (offsets**2).sum(0)
    return moved_probes[0], new_axes, np.abs(stretch) * np.asarray(size, float)


def best_rotation(points: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """The rotation, never a reflection, that takes points about their mean closest to the moved ones about theirs."""
    left, _, right = np.linalg.svd((moved - moved.mean(0)).T @ (points - points.mean(0)))
    return left * (1, 1, np.sign(np.linalg.det(left @ right))) @ right


def _offsets(size: ArrayLike) -> np.ndarray:
    return _LATTICE * np.maximum(np.asarray(size, float), _THINNEST)
