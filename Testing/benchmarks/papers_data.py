"""The papers' benchmark: scans, folds, and scores at the level of supervoxels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from cases import Side, folders_of
from cbct_correspondence.features import Describer, FeatureSettings
from cbct_correspondence.forest import Forest
from cbct_correspondence.forest.direct import commonest_labels, numbers_on
from cbct_correspondence.forest.samples import ScanSamples, TrainingSet
from cbct_correspondence.grid import Grid
from cbct_correspondence.matching import LeafIndex
from cbct_correspondence.supervoxels import slic
from cbct_correspondence.working import pyramid_of
from scipy import ndimage, spatial
from scoring import surface_distance

FOLDS = 4
JAWS = {1: "mandible", 2: "maxilla"}
_ONLY_FOR_TESTING = "cbct-jaws"


class Scan:
    """What the experiments need of a scan, without its full-size voxels."""

    def __init__(self, side: Side, name: str) -> None:
        self.name, self.landmarks, self._side = name, side.landmarks, Side(side.folder, side.role)
        self.pyramid = pyramid_of(side.image, 1.0)
        del self.pyramid.levels[1]
        self._cut = cache(lambda spacing: Cut(self, spacing))

    @property
    def labels(self) -> sitk.Image:
        assert self._side.labels is not None
        return self._side.labels

    def cut(self, settings: FeatureSettings) -> "Cut":
        return self._cut(settings.supervoxel_spacing)

    def describer(self, settings: FeatureSettings) -> Describer:
        return self.cut(settings).describer(settings)


class Cut:
    """A scan's supervoxels at one spacing, and the truth about them."""

    def __init__(self, scan: Scan, spacing: float) -> None:
        self.scan, self.supervoxels = scan, slic(scan.pyramid[2], spacing)
        self.describer = cache(lambda settings: Describer(scan.pyramid, self.supervoxels, settings))

    @cached_property
    def labels(self) -> np.ndarray:
        return commonest_labels(self.supervoxels, self.scan.labels)

    @cached_property
    def overlaps(self) -> np.ndarray:
        """Voxels of the scan's own grid, by supervoxel (the last row for none) and true label."""
        numbers = numbers_on(self.supervoxels, Grid.of(self.scan.labels)).ravel()
        cells = (numbers + 1) * 3 + sitk.GetArrayViewFromImage(self.scan.labels).ravel()
        return np.roll(np.bincount(cells, minlength=3 * len(self.supervoxels) + 3).reshape(-1, 3), -1, axis=0)

    @cached_property
    def coarse_truth(self) -> np.ndarray:
        onto = self.supervoxels.grid.image(self.supervoxels.labels)
        return sitk.GetArrayFromImage(sitk.Resample(self.scan.labels, onto, interpolator=sitk.sitkNearestNeighbor))

    @cached_property
    def landmark_supervoxels(self) -> dict[str, int]:
        """The place among the bony supervoxels of the one that encloses each landmark, or is nearest to it."""
        regions = self.supervoxels
        voxels = np.argwhere(np.isin(regions.labels, regions.bony))
        nearest = spatial.KDTree(regions.grid.world(voxels[:, ::-1])).query(list(self.scan.landmarks.values()))[1]
        places = np.searchsorted(regions.bony, regions.labels[tuple(voxels[nearest].T)])
        return dict(zip(self.scan.landmarks, places.tolist(), strict=True))

    def score(self, labels: np.ndarray, distances: bool = False) -> dict[str, float]:
        """Of a label for each supervoxel. Dice is on the scan's own grid, distances on the supervoxels' 2 mm one."""
        labels, scores = np.r_[labels, 0], {}
        for value, jaw in JAWS.items():
            if true_size := self.overlaps[:, value].sum():
                given = self.overlaps[labels == value]
                scores[f"{jaw} Dice"] = 2 * given[:, value].sum() / (given.sum() + true_size)
                if distances and len(given):
                    masks = (labels == value)[self.supervoxels.labels], self.coarse_truth == value
                    scores[f"{jaw} AHD"] = average_hausdorff(*masks, self.supervoxels.grid)
                    scores[f"{jaw} MSD"] = surface_distance(*masks, self.supervoxels.grid)
        return scores


def average_hausdorff(one: np.ndarray, other: np.ndarray, grid: Grid) -> float:
    """As ITK's filter defines it: the mean over all voxels of the distance to the other mask, averaged both ways."""
    box, means = ndimage.find_objects((one | other).view(np.uint8))[0], []
    for start, end in ((one[box], other[box]), (other[box], one[box])):
        outside, goal = (np.argwhere(mask) * grid.spacing[::-1] for mask in (start & ~end, end))
        means.append(spatial.KDTree(goal, balanced_tree=False).query(outside)[0].sum() / start.sum())
    return float(np.mean(means))


Pair = tuple[Scan, Scan]


@dataclass(frozen=True)
class Fold:
    """Scans to train on, and pairs whose targets are not among them."""

    training: list[Scan]
    pairs: list[Pair]


def read_pairs(suite: Path) -> list[Pair]:
    """Cases are named `reference--target`, or share one reference."""
    scans: dict[str, Scan] = {}
    pairs = []
    for folder in folders_of(suite):
        reference, _, target = folder.name.rpartition("--")
        for role, name in (("reference", reference), ("target", target)):
            if name not in scans:
                scans[name] = Scan(Side(folder, role), name)
        pairs.append((scans[reference], scans[target]))
    return pairs


def trainable(pairs: Sequence[Pair]) -> list[Scan]:
    return list(dict.fromkeys(scan for pair in pairs for scan in pair if scan.name != _ONLY_FOR_TESTING))


def folds_of(pairs: list[Pair], more_training: Sequence[Scan] = ()) -> list[Fold]:
    targets, folds = list(dict.fromkeys(target for _, target in pairs)), []
    for held_out in np.array_split(np.array(targets), FOLDS):
        training = [*more_training, *(scan for scan in trainable(pairs) if scan not in held_out)]
        folds.append(Fold(training, [pair for pair in pairs if pair[1] in held_out]))
    return folds


def training_set(scans: Sequence[Scan], settings: FeatureSettings, like: Forest | None = None) -> TrainingSet:
    """As `train` makes it, or as `update` does for the forest `like`."""
    seed, scaling = (like.scan_count, (like.mean, like.gain)) if like else (0, None)
    samples = [ScanSamples.of(scan.describer(settings), len(scans), (seed, at)) for at, scan in enumerate(scans)]
    return TrainingSet.of(samples, settings, scaling)


def hit_rates(forest: Forest, reference: Scan, target: Scan, trees: int | None = None) -> np.ndarray:
    """For q from 1 to 10, the share of landmarks whose true supervoxel is among the q best matches."""
    here, there = reference.describer(forest.settings), target.describer(forest.settings)
    starts, ends = (scan.cut(forest.settings).landmark_supervoxels for scan in (reference, target))
    names, bony = [name for name in starts if name in ends], there.supervoxels.bony
    leaves = forest.leaves(there.features(bony))[:trees]
    index = LeafIndex.of(leaves, forest.leaf_count, there.supervoxels.centres[bony])
    sought = forest.leaves(here.features(here.supervoxels.bony[[starts[name] for name in names]]))[:trees]
    return (index.best(sought, 10)[0] == np.array([[ends[name]] for name in names])).cumsum(1).mean(0)
