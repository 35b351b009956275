"""A forest as flat arrays: its traversal and its file."""

import os
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from ..archive import read_archive, write_archive
from ..compute import kernel
from ..features import FeatureSettings
from ..working import LEVELS

FORMAT_VERSION = 1
SHIPPED_PATH = Path(__file__).parents[1] / "data" / "forest.npz"
_ARRAYS = {
    "mean": "f4",
    "gain": "f4",
    "roots": "i4",
    "children": "i4",
    "channels": "u2",
    "weights": "f4",
    "thresholds": "f4",
}


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose branch n sends a sample to `children[n, weights[n] . sample[channels[n]] > thresholds[n]]`.

    A negative child or root c is the leaf ~c; leaves are numbered across the whole forest. Samples are features less
    `mean`, times `gain`, with zero for the unknown.
    """

    method: str
    scan_count: int
    settings: FeatureSettings
    mean: np.ndarray
    gain: np.ndarray
    roots: np.ndarray
    children: np.ndarray
    channels: np.ndarray
    weights: np.ndarray
    thresholds: np.ndarray

    @property
    def tree_count(self) -> int:
        return len(self.roots)

    @property
    def leaf_count(self) -> int:
        return len(self.children) + len(self.roots)

    def leaves(self, features: np.ndarray) -> np.ndarray:
        """The leaf of each sample in each tree, (trees, n)."""
        samples = standardise(features, self.mean, self.gain)
        return _descend(samples, self.roots, self.children, self.channels, self.weights, self.thresholds)

    def save(self, path: str | os.PathLike[str]) -> None:
        header = {"method": self.method, "scan_count": self.scan_count, "settings": asdict(self.settings)}
        write_archive(path, "forest", FORMAT_VERSION, header, {name: getattr(self, name) for name in _ARRAYS})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with read_archive(path, "forest", FORMAT_VERSION) as (header, stored):
            settings = FeatureSettings(
                **header["settings"] | {"shells": tuple(map(tuple, header["settings"]["shells"]))}
            )
            arrays = {name: np.ascontiguousarray(stored[name], kind) for name, kind in _ARRAYS.items()}
            forest = cls(str(header["method"]), int(header["scan_count"]), settings, **arrays)
            if not forest._is_sound():
                raise ValueError
            return forest

    @classmethod
    @cache
    def shipped(cls) -> Self:
        return cls.load(SHIPPED_PATH)

    def _is_sound(self) -> bool:
        """Kernels check no bounds, so a file must not be able to send them astray."""
        branches, links = len(self.children), np.r_[self.roots, self.children.ravel()]
        return bool(
            self.roots.ndim == 1
            and self.children.shape == (branches, 2)
            and self.weights.shape == self.channels.shape == (branches, self.channels.shape[1])
            and self.thresholds.shape == (branches,)
            and self.mean.shape == self.gain.shape == self.settings.reach.shape
            and self.channels.max() < len(self.mean)
            and np.array_equal(np.sort(links), np.arange(-self.leaf_count, branches))
            and all(np.isfinite(array).all() for array in (self.mean, self.gain, self.weights, self.thresholds))
            and all(level in LEVELS for _, level, _ in self.settings.shells)
            and 3 <= self.settings.supervoxel_spacing <= 30
        )


@kernel
def standardise(features: np.ndarray, mean: np.ndarray, gain: np.ndarray) -> np.ndarray:
    samples = np.empty(features.shape, np.float32)
    for n in range(len(features)):
        for channel in range(len(mean)):
            value = (features[n, channel] - mean[channel]) * gain[channel]
            samples[n, channel] = 0 if np.isnan(value) else value
    return samples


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
