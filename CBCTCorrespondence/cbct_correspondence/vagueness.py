"""How loosely the two scans pin down one point: by how unlike they look just there, and how far the point can slide."""

import numpy as np

from .compute import inline, kernel, over_range
from .dense.patches import NOISE
from .grid import Grid
from .interpolation import F32, Scratch, gather, scratch_for
from .volume import Volume

_SIDE, _SIGMA = 7, 1.3  # Of the window, in working voxels
_OFFSETS = (np.indices((_SIDE,) * 3)[::-1].reshape(3, -1) - _SIDE // 2).astype(np.float32).copy()
_WEIGHTS = np.exp(-(_OFFSETS**2).sum(0) / F32(2 * _SIGMA**2)) * (abs(_OFFSETS).max(0) < _SIDE // 2)
_LEAST_MISFIT, _LEAST_STIFFNESS = 0.02, 0.002
_POWER = 0.4


def vagueness(reference: Volume, here: np.ndarray, target: Volume, there: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """For (n, 3) matching points: about 1 on a corner that both scans show alike, and 3 on an even wall."""
    axes, found = reference.grid.to_world[:3, :3], np.empty(len(here), np.float32)
    ours = (reference.values, *_frames(reference.grid, here, axes))
    theirs = (target.values, *_frames(target.grid, there, turn @ axes))
    over_range(_vagueness, len(here), *ours, *theirs, _OFFSETS, _WEIGHTS / _WEIGHTS.sum(), found, least=500)
    return found**_POWER


def _frames(grid: Grid, points: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.ascontiguousarray(grid.index(points)), grid.to_index[:3, :3] @ axes


@kernel
def _vagueness(
    start: int,
    stop: int,
    reference: np.ndarray,
    here: np.ndarray,
    our_axes: np.ndarray,
    target: np.ndarray,
    there: np.ndarray,
    their_axes: np.ndarray,
    offsets: np.ndarray,
    shares: np.ndarray,
    found: np.ndarray,
) -> None:
    frame, scratch = np.empty((3, 4), np.float32), scratch_for(_SIDE**3)
    ours, theirs = np.empty(_SIDE**3, np.float32), np.empty(_SIDE**3, np.float32)
    for n in range(start, stop):
        _look(reference, here[n], our_axes, offsets, frame, scratch, ours)
        _look(target, there[n], their_axes, offsets, frame, scratch, theirs)
        (our_power, our_slack), (their_power, their_slack) = _shape(ours, shares), _shape(theirs, shares)
        match, floor = F32(0), F32((NOISE / 4) ** 2)
        for v in range(len(shares)):
            match += shares[v] * ours[v] * theirs[v]
        correlation = match / np.sqrt((our_power + floor) * (their_power + floor))
        found[n] = (1 + _LEAST_MISFIT - correlation) * np.sqrt(our_slack * their_slack)


@kernel
def _look(
    values: np.ndarray,
    centre: np.ndarray,
    axes: np.ndarray,
    offsets: np.ndarray,
    frame: np.ndarray,
    scratch: Scratch,
    greys: np.ndarray,
) -> None:
    for row in range(3):
        for column in range(3):
            frame[row, column] = axes[row, column]
        frame[row, 3] = centre[row]
    gather(values.reshape(-1), values.shape, frame, offsets, scratch, greys)


@inline
def _shape(greys: np.ndarray, shares: np.ndarray) -> tuple[np.float32, np.float32]:
    """Take their mean from the greys. Gives their variance, and how unequally their edges hold the three directions."""
    mean = power = xx = xy = xz = yy = yz = zz = F32(0)
    for v in range(len(greys)):
        greys[v] = F32(1) if np.isnan(greys[v]) else greys[v]  # The unknown passes for soft tissue.
        mean += shares[v] * greys[v]
    for v in range(len(greys)):
        greys[v] -= mean
    for v in range(_SIDE**2, _SIDE**3 - _SIDE**2):
        x, y = greys[v + 1] - greys[v - 1], greys[v + _SIDE] - greys[v - _SIDE]
        z, share = greys[v + _SIDE**2] - greys[v - _SIDE**2], shares[v]
        power, xx, xy, xz = power + share * greys[v] ** 2, xx + share * x * x, xy + share * x * y, xz + share * x * z
        yy, yz, zz = yy + share * y * y, yz + share * y * z, zz + share * z * z
    least = 4 * _LEAST_STIFFNESS * (power + NOISE**2)
    a, d, f = xx + least, yy + least, zz + least
    minors = d * f - yz * yz + a * f - xz * xz + a * d - xy * xy
    determinant = a * (d * f - yz * yz) + xy * (xz * yz - xy * f) + xz * (xy * yz - xz * d)
    return power, (a + d + f) * minors / determinant
