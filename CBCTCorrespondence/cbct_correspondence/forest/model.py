"""A trained forest, and its file."""

import os
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from ..archive import read_archive, write_archive
from ..errors import InputError
from ..features import FeatureSettings
from ..methods import FORMAT_VERSION, OBLIQUE, SHIPPED_PATH, VARIANTS
from .consistency import Consistency
from .samples import TrainingSet, standardise
from .trees import Trees

_CONSISTENCY = "consistency_"


@dataclass(frozen=True, eq=False)
class Memory:
    """What an update needs of each branch: the upper triangle of its moments, and its dominant component."""

    moments: np.ndarray
    components: np.ndarray

    @staticmethod
    def packed(moments: np.ndarray) -> np.ndarray:
        return moments[:, ~np.tri(moments.shape[1], k=-1, dtype=bool)].astype(np.float32)

    def unpacked(self, nodes: np.ndarray) -> np.ndarray:
        side = self.components.shape[1] + 2
        moments, (i, j) = np.empty((len(nodes), side, side)), np.triu_indices(side)
        moments[:, i, j] = moments[:, j, i] = self.moments[nodes]
        return moments


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees over features less `mean`, times `gain`. `variant` is the paper's name for how they were grown."""

    variant: str
    scan_count: int
    settings: FeatureSettings
    mean: np.ndarray
    gain: np.ndarray
    trees: Trees
    memory: Memory | None = None
    consistency: Consistency | None = None

    @classmethod
    def grown(cls, variant: str, training: TrainingSet, trees: Trees, **parts: Any) -> Self:
        return cls(variant, len(training.scans), training.settings, training.mean, training.gain, trees, **parts)

    @property
    def method(self) -> str:
        """The kind of forest: oblique or mixed-metric."""
        return VARIANTS[self.variant]

    @property
    def tree_count(self) -> int:
        return len(self.trees.roots)

    @property
    def leaf_count(self) -> int:
        return self.trees.leaf_count

    @property
    def why_not_updatable(self) -> str | None:
        """The rest of a sentence about the forest, or None if it can be updated."""
        if self.method != OBLIQUE:
            return "is a mixed-metric forest, which can only be trained again on all of its scans"
        if self.memory is None:
            return "was saved without the statistics that an update needs, to keep it small; train your own instead"
        return None

    def memory_for_update(self) -> Memory:
        if self.memory is None:
            raise InputError(f"cannot be updated: it {self.why_not_updatable}")
        return self.memory

    def samples(self, features: np.ndarray) -> np.ndarray:
        if features.shape[1:] != self.mean.shape:
            raise ValueError(f"this forest takes {len(self.mean)} features a sample, not {features.shape[1:]}")
        return standardise(features, self.mean, self.gain)

    def leaves(self, features: np.ndarray) -> np.ndarray:
        """The leaf of each sample in each tree, (trees, n)."""
        return self.trees.leaves(self.samples(features))

    def save(self, path: str | os.PathLike[str]) -> None:
        header = {"variant": self.variant, "scan_count": self.scan_count, "settings": asdict(self.settings)}
        arrays = {"mean": self.mean, "gain": self.gain, **self.trees.arrays()}
        if self.memory:
            arrays |= {"moments": self.memory.moments, "components": self.memory.components}
        if self.consistency:
            arrays |= {f"{_CONSISTENCY}values": self.consistency.values, **self.consistency.trees.arrays(_CONSISTENCY)}
        write_archive(path, "forest", FORMAT_VERSION, header, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with read_archive(path, "forest", FORMAT_VERSION) as (header, stored):

            def floats(name: str) -> np.ndarray:
                return np.ascontiguousarray(np.asarray_chkfinite(stored[name], np.float32))

            try:
                shells = tuple(map(tuple, header["settings"]["shells"]))
                settings = FeatureSettings(**header["settings"] | {"shells": shells})
            except InputError as error:
                raise ValueError from error
            memory = Memory(floats("moments"), floats("components")) if "moments" in stored else None
            consistency = None
            if header["variant"] == "mmrf-cr":
                consistency = Consistency(Trees.of(stored, _CONSISTENCY), floats(f"{_CONSISTENCY}values"))
            scaling, trees = (floats("mean"), floats("gain")), Trees.of(stored)
            forest = cls(header["variant"], int(header["scan_count"]), settings, *scaling, trees, memory, consistency)
            if not forest._is_sound():
                raise ValueError
            return forest

    @classmethod
    @cache
    def shipped(cls) -> Self:
        return cls.load(SHIPPED_PATH)

    def _is_sound(self) -> bool:
        (branches, width), memory, regression = self.trees.channels.shape, self.memory, self.consistency
        return (
            self.variant in VARIANTS
            and self.scan_count > 0
            and self.mean.shape == self.gain.shape == self.settings.reach.shape
            and self.trees.is_sound(len(self.mean))
            and (not memory or (self.method == OBLIQUE and memory.components.shape == (branches, width)))
            and (not memory or memory.moments.shape == (branches, (width + 2) * (width + 3) // 2))
            and (not regression or regression.trees.is_sound(len(self.mean) + 1))
            and (not regression or regression.values.shape == (regression.trees.leaf_count,))
        )
