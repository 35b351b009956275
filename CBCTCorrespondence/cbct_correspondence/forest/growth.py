"""What every way of growing shares. A tree grows a level at a time, so that each step is one call for many nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..compute import THREADS, in_parallel, kernel
from ..progress import Progress
from .trees import Trees

SAMPLES_PER_TREE = 24_000
"""However many scans there are, so that a forest's size and the time to grow it do not depend on their number."""

Splits = dict[str, np.ndarray]
"""Arrays with a row for each node: `channels`, `weights`, `thresholds`, and whatever else a method keeps."""


@dataclass(frozen=True, eq=False)
class Level:
    """Nodes side by side: node n holds the samples `rows[starts[n] : starts[n + 1]]`."""

    rows: np.ndarray
    starts: np.ndarray

    @classmethod
    def root(cls, rows: np.ndarray) -> Self:
        return cls(rows, np.array([0, len(rows)]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def only(self, kept: np.ndarray) -> Self:
        if kept.all():
            return self
        return type(self)(self.rows[kept.repeat(self.sizes)], np.r_[0, self.sizes[kept].cumsum()])

    def gather(self, samples: np.ndarray, channels: np.ndarray) -> np.ndarray:
        """(width, rows): each row's values in its node's channels."""
        return _gather(samples, self.rows, self.starts, channels.astype(np.uint16))

    def project(self, data: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Gathered rows, each times its node's weights."""
        return _project(data, self.starts, np.ascontiguousarray(weights, np.float32))

    def beyond(self, data: np.ndarray, weights: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """Which gathered rows lie on the far side of their node's hyperplane."""
        return self.project(data, weights) > thresholds.astype(np.float32).repeat(self.sizes)

    def parted(self, right: np.ndarray) -> Self:
        """The next level: each node's left child, then its right."""
        return type(self)(*_part(self.rows, self.starts, right))


def grow_tree(
    samples: np.ndarray, rows: np.ndarray, leaf_size: int, split: Callable[[Level], Splits]
) -> tuple[Trees, Splits]:
    """One tree over `samples[rows]`, and all that `split` said of its branches."""
    level, branching, chosen = Level.root(rows), [], []
    while True:
        divides = level.sizes >= 2 * leaf_size
        level = level.only(divides)
        splits = split(level)
        data = level.gather(samples, splits["channels"])
        level = level.parted(level.beyond(data, splits["weights"], splits["thresholds"]))
        useful = level.sizes.reshape(-1, 2).all(1)
        divides[np.flatnonzero(divides)] = useful
        branching.append(divides)
        chosen.append({name: values[useful] for name, values in splits.items()})
        level = level.only(useful.repeat(2))
        if not len(level):
            break
    # In breadth-first order the root comes first, and then the two children of each branch in turn.
    is_branch = np.concatenate(branching)
    links = np.where(is_branch, is_branch.cumsum() - 1, -(~is_branch).cumsum())
    splits = {name: np.concatenate([part[name] for part in chosen]) for name in chosen[0]}
    return Trees.of(splits | {"roots": links[:1], "children": links[1:].reshape(-1, 2)}), splits


def each_tree(work: Callable[[Any], Any], items: Sequence[Any], stage: str, progress: Progress) -> list[Any]:
    """`work` of each item on all cores. Progress is reported, and may cancel, from the calling thread."""
    results, batch = [], 2 * THREADS
    for first in range(0, len(items), batch):
        progress(stage, first / len(items))
        results += in_parallel(work, items[first : first + batch])
    return results


def part_of(progress: Progress, start: float, stop: float) -> Progress:
    """Progress for a step that takes the job from `start` to `stop`."""
    return lambda stage, done: progress(stage, start + (stop - start) * done)


@kernel
def _gather(samples: np.ndarray, rows: np.ndarray, starts: np.ndarray, channels: np.ndarray) -> np.ndarray:
    data = np.empty((channels.shape[1], len(rows)), np.float32)
    for node in range(len(channels)):
        for at in range(starts[node], starts[node + 1]):
            sample = samples[rows[at]]
            for k in range(channels.shape[1]):
                data[k, np.uint32(at)] = sample[channels[node, k]]
    return data


@kernel
def _project(data: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    projection = np.zeros(data.shape[1], np.float32)
    for node in range(len(weights)):
        total = projection[starts[node] : starts[node + 1]]
        for k in range(len(data)):
            values, weight = data[k, starts[node] : starts[node + 1]], weights[node, k]
            for n in range(len(total)):
                total[n] += weight * values[n]
    return projection


@kernel
def _part(rows: np.ndarray, starts: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parted, bounds = np.empty_like(rows), np.zeros(2 * len(starts) - 1, np.int64)
    for node in range(len(starts) - 1):
        low, high = starts[node], starts[node + 1]
        for at in range(starts[node], starts[node + 1]):
            high -= right[at]
        bounds[2 * node + 1], bounds[2 * node + 2] = high, starts[node + 1]
        for at in range(starts[node], starts[node + 1]):
            parted[high if right[at] else low] = rows[at]
            high += right[at]
            low += not right[at]
    return parted, bounds
