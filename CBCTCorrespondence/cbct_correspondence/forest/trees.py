"""Trees as flat arrays, and the one traversal that every forest uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..compute import kernel

_ARRAYS = {"roots": "i4", "children": "i4", "channels": "u2", "weights": "f4", "thresholds": "f4"}


@dataclass(frozen=True, eq=False)
class Trees:
    """Branch n sends a sample to `children[n, weights[n] . sample[channels[n]] > thresholds[n]]`.

    A negative child or root c is the leaf ~c; leaves are numbered across all trees. Orthogonal trees have one channel
    a branch.
    """

    roots: np.ndarray
    children: np.ndarray
    channels: np.ndarray
    weights: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Self:
        return cls(**{name: np.ascontiguousarray(arrays[prefix + name], kind) for name, kind in _ARRAYS.items()})

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> Self:
        renumbered, branches, leaves = [], 0, 0
        for part in parts:
            arrays = part.arrays()
            for name in ("roots", "children"):
                arrays[name] = arrays[name] + np.where(arrays[name] < 0, -leaves, branches)
            renumbered.append(arrays)
            branches, leaves = branches + len(part.children), leaves + part.leaf_count
        return cls.of({name: np.concatenate([arrays[name] for arrays in renumbered]) for name in _ARRAYS})

    def arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        return {prefix + name: getattr(self, name) for name in _ARRAYS}

    @property
    def leaf_count(self) -> int:
        return len(self.children) + len(self.roots)

    def leaves(self, samples: np.ndarray) -> np.ndarray:
        """The leaf of each float32 sample in each tree, (trees, n)."""
        return _descend(samples, self.roots, self.children, self.channels, self.weights, self.thresholds)

    def leaf_depths(self) -> np.ndarray:
        depths, nodes, depth = np.zeros(self.leaf_count, int), self.roots, 0
        while len(nodes):
            depths[~nodes[nodes < 0]] = depth
            nodes, depth = self.children[nodes[nodes >= 0]].ravel(), depth + 1
        return depths

    def is_sound(self, channel_count: int) -> bool:
        """Kernels check no bounds, so a file must not be able to send them astray."""
        branches, links = len(self.children), np.r_[self.roots, self.children.ravel()]
        return bool(
            self.roots.ndim == 1
            and len(self.roots)
            and self.children.shape == (branches, 2)
            and self.weights.shape == self.channels.shape == (branches, self.channels.shape[1])
            and self.thresholds.shape == (branches,)
            and self.channels.max(initial=0) < channel_count
            and np.array_equal(np.sort(links), np.arange(-self.leaf_count, branches))
            and np.isfinite(self.weights).all()
            and np.isfinite(self.thresholds).all()
        )


@kernel
def _descend(
    samples: np.ndarray,
    roots: np.ndarray,
    children: np.ndarray,
    channels: np.ndarray,
    weights: np.ndarray,
    thresholds: np.ndarray,
) -> np.ndarray:
    leaves = np.empty((len(roots), len(samples)), np.int32)
    for tree in range(len(roots)):
        # A level at a time for a batch of samples, so that the processor overlaps their descents.
        for first in range(0, len(samples), 64):
            nodes, batch, moving = leaves[tree, first : first + 64], samples[first : first + 64], True
            for n in range(len(nodes)):
                nodes[n] = roots[tree]
            while moving:
                moving = False
                for n in range(len(nodes)):
                    if nodes[n] >= 0:
                        node, total, moving = np.uint32(nodes[n]), np.float32(0), True
                        for k in range(channels.shape[1]):
                            total += weights[node, k] * batch[n, channels[node, k]]
                        nodes[n] = children[node, np.uint32(total > thresholds[node])]
            for n in range(len(nodes)):
                nodes[n] = ~nodes[n]
    return leaves
