"""Distances, maxima and floods on small arrays. scipy's general versions took longer than the whole match."""

import numpy as np

from .compute import kernel


def squared_distance(mask: np.ndarray, reach: int) -> np.ndarray:
    """The squared Euclidean distance in voxels to a mask, as uint8, held at `reach` squared. `reach` is at most 11."""
    squares = (~mask).view(np.uint8) * np.uint8(reach**2)
    return _along_axes(squares, np.arange(1, reach, dtype=np.uint8) ** 2)


def dilated(mask: np.ndarray, radius: float) -> np.ndarray:
    return squared_distance(mask, int(radius) + 1) <= radius**2


def local_maximum(values: np.ndarray, radius: int) -> np.ndarray:
    """Of uint8 values, in a cube."""
    return ~_along_axes(~values, np.zeros(radius, np.uint8))


def flooded(marks: np.ndarray, heights: np.ndarray, passable: np.ndarray, steps: int = 255) -> np.ndarray:
    """Spread non-zero uint8 marks through passable voxels for at most so many steps, highest ground first.

    Marks meet where the ground between them is lowest, as in a watershed. The array's outer layer is left alone.
    """
    inner = np.zeros_like(passable)
    inner[1:-1, 1:-1, 1:-1] = passable[1:-1, 1:-1, 1:-1]
    spread = marks.copy()
    _flood(spread.reshape(-1), heights.reshape(-1), (inner & (marks == 0)).reshape(-1), np.array(marks.strides), steps)
    return spread


def _along_axes(values: np.ndarray, costs: np.ndarray) -> np.ndarray:
    shape, stride = values.shape, 1
    for count in shape[::-1]:
        values, stride = _lowest_nearby(values.reshape(-1, stride * count), stride, costs), stride * count
    return values.reshape(shape)


@kernel
def _lowest_nearby(rows: np.ndarray, stride: int, costs: np.ndarray) -> np.ndarray:
    """The least of each value and, each with its cost added, those one or more strides away in its row."""
    result = rows.copy()
    for row in range(len(rows)):
        for step in range(len(costs)):
            cost, shift = costs[step], (step + 1) * stride
            here, ahead, line, line_ahead = rows[row], rows[row, shift:], result[row], result[row, shift:]
            for n in range(len(ahead)):
                line[n] = min(line[n], np.uint8(ahead[n] + cost))
            for n in range(len(ahead)):
                line_ahead[n] = min(line_ahead[n], np.uint8(here[n] + cost))
    return result


@kernel
def _flood(marks: np.ndarray, heights: np.ndarray, free: np.ndarray, strides: np.ndarray, steps: int) -> None:
    # One first-in, first-out queue for each height, as linked lists.
    first, last = np.full(256, -1, np.int32), np.full(256, -1, np.int32)
    following, taken = np.empty(len(marks), np.int32), np.zeros(len(marks), np.uint8)
    seed, level = 0, 255
    while level >= 0:
        if seed < len(marks):
            at, seed = seed, seed + 1
            if marks[at] == 0 or taken[at]:
                continue
            _enqueue(first, last, following, at, heights[at])
        elif first[level] < 0:
            level -= 1
        else:
            at = first[level]
            first[level] = following[at]
            for side in range(6 if taken[at] < steps else 0):
                other = at + strides[side >> 1] * (2 * (side & 1) - 1)
                if 0 <= other < len(marks) and free[other]:
                    marks[other], taken[other], free[other] = marks[at], taken[at] + 1, False
                    _enqueue(first, last, following, other, min(heights[other], np.uint8(level)))


@kernel
def _enqueue(first: np.ndarray, last: np.ndarray, following: np.ndarray, at: int, level: int) -> None:
    if first[level] < 0:
        first[level] = at
    else:
        following[last[level]] = at
    last[level], following[at] = at, -1
