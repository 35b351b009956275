"""What a forest learns from: the features of several scans' supervoxels, on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from ..compute import kernel
from ..errors import NoCommonAnatomyError
from ..features import Describer, FeatureSettings
from .growth import SAMPLES_PER_TREE

_FEWEST_BONY = 8
_TURNS = 24
_TILT = 0.15  # Radians about each axis: how differently patients hold their heads.
_APPEARANCE_GAIN = 0.3  # Histograms differ more between scanners than context does.
_REACHES = (18, 28, 28, np.inf)


def check_shows_bone(describer: Describer) -> None:
    if len(describer.supervoxels.bony) < _FEWEST_BONY:
        raise NoCommonAnatomyError("shows no bone")


@dataclass(frozen=True, eq=False)
class ScanSamples:
    """All that training keeps of a scan. The first `len(centres)` rows are its supervoxels; the rest are turned."""

    features: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, describer: Describer, scan_count: int = 1, seed: Sequence[int] = (0,)) -> Self:
        covered, random = describer.covered, np.random.default_rng(seed)
        check_shows_bone(describer)
        views = [describer.features(covered)]
        if describer.settings.any_pose:
            rows = max(len(covered), SAMPLES_PER_TREE // scan_count) // _TURNS + 1
            for view in range(_TURNS):
                tilt, any_turn = Rotation.from_rotvec(random.normal(0, _TILT, 3)), random.normal(size=4)
                turn = Rotation.from_quat(any_turn) if view % 4 else tilt
                views.append(describer.features(random.permutation(covered)[:rows], turn.as_matrix()))
        return cls(np.concatenate(views), describer.supervoxels.centres[covered])


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Standardised samples. Scan k's own supervoxels are `samples[scans[k]]`, at `centres[k]`."""

    settings: FeatureSettings
    mean: np.ndarray
    gain: np.ndarray
    samples: np.ndarray
    scans: list[slice]
    centres: list[np.ndarray]

    @classmethod
    def of(
        cls,
        scans: Sequence[ScanSamples],
        settings: FeatureSettings,
        scaling: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Self:
        """`scaling` is an existing forest's mean and gain; by default they are taken from these scans."""
        starts = np.cumsum([0, *(len(scan.features) for scan in scans)]).tolist()
        if scaling is None:
            step = starts[-1] // SAMPLES_PER_TREE + 1
            some = np.ma.masked_invalid(np.concatenate([scan.features[::step] for scan in scans]))
            gain = np.where(settings.reach > 0, 1, _APPEARANCE_GAIN) / (some.std(0) + 0.02)
            scaling = some.mean(0).filled(0).astype(np.float32), gain.filled(0).astype(np.float32)
        samples, own = np.empty((starts[-1], len(settings.reach)), np.float32), []
        for start, scan in zip(starts, scans, strict=False):
            samples[start : start + len(scan.features)] = standardise(scan.features, *scaling)
            own.append(slice(start, start + len(scan.centres)))
        return cls(settings, *scaling, samples, own, [scan.centres for scan in scans])

    def pool(self, tree: int) -> np.ndarray:
        """The channels that a tree may use. Trees take turns in how far they look, so that some suit a small scan."""
        near = np.flatnonzero(self.settings.reach <= _REACHES[tree % len(_REACHES)])
        return near if self.settings.shells and len(near) else np.arange(len(self.mean))


@kernel
def standardise(features: np.ndarray, mean: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Features less `mean`, times `gain`, with zero for the unknown."""
    samples = np.empty(features.shape, np.float32)
    for n in range(len(features)):
        for channel in range(len(mean)):
            value = (features[n, channel] - mean[channel]) * gain[channel]
            samples[n, channel] = 0 if np.isnan(value) else value
    return samples
