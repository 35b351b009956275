"""Training and updating a forest from scans. No labels are needed."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..features import PAPERS_FEATURES, FeatureSettings
from ..files.faults import naming
from ..files.images import check_scan, image_suffix, read_scan
from ..limits import check_limit
from ..methods import BEST_VARIANTS, FEATURE_SETS, MAX_TRAINING_SCANS, OBLIQUE, VARIANTS, Recipe
from ..progress import Progress, silent
from ..scan import PreparedScan
from .growth import part_of
from .mixed_metric import grow_mixed_metric
from .model import Forest
from .oblique import grow_oblique
from .online import update_oblique
from .samples import ScanSamples, TrainingSet

Scan = str | os.PathLike[str] | sitk.Image
_FEATURES = dict(zip(FEATURE_SETS, (FeatureSettings(), PAPERS_FEATURES), strict=True))


def train(
    scans: Iterable[Scan] | Scan,
    method: str = OBLIQUE,
    *,
    features: str | FeatureSettings = "signed",
    trees: int = Recipe.trees,
    leaf_size: int = Recipe.leaf_size,
    rounds: int = Recipe.rounds,
    seed: int = Recipe.seed,
    progress: Progress = silent,
) -> Forest:
    """Grow a forest. The same scans in the same order give the same forest.

    Parameters
    ----------
    scans
        Images, image files, DICOM folders, or folders of those. Files are read one at a time.
    method
        "oblique" or "mixed-metric", each in its best form; or one of the papers' variants, in `methods.VARIANTS`.
    features
        "signed", "papers", or settings of your own.
    trees, leaf_size, rounds, seed
        See `methods.Recipe`. `rounds` of reinforcement concern mixed-metric forests only.
    progress
        Called with each stage's name and the share done. It may raise to cancel.

    Raises
    ------
    InputError
        Naming the scan that cannot be used, before any tree is grown.
    """
    recipe = Recipe(BEST_VARIANTS.get(method, method), trees, leaf_size, rounds, seed)
    settings = _FEATURES.get(features) if isinstance(features, str) else features
    if settings is None:
        raise InputError(f"there are no features {features!r}; choose from {', '.join(FEATURE_SETS)}")
    listed, oblique = _checked(scans, progress), VARIANTS[recipe.variant] == OBLIQUE
    if len(listed) < 2 and not oblique:
        raise InputError("a mixed-metric forest learns by matching scans with each other, so it needs at least two")
    reading = len(listed) / (len(listed) + (5 if oblique else 40))
    training = TrainingSet.of(_read(listed, settings, seed, part_of(progress, 0, reading)), settings)
    return (grow_oblique if oblique else grow_mixed_metric)(training, recipe, part_of(progress, reading, 1))


def update(
    forest: Forest | str | os.PathLike[str], scans: Iterable[Scan] | Scan, *, progress: Progress = silent
) -> Forest:
    """An oblique forest that has also learnt from `scans`. It needs no earlier scan, and `forest` is not changed."""
    name, forest = ("the forest", forest) if isinstance(forest, Forest) else (str(forest), Forest.load(forest))
    with naming(name):
        forest.memory_for_update()
    samples = _read(_checked(scans, progress), forest.settings, forest.scan_count, part_of(progress, 0, 0.8))
    training = TrainingSet.of(samples, forest.settings, (forest.mean, forest.gain))
    return update_oblique(forest, training, part_of(progress, 0.8, 1))


def list_scans(scans: Iterable[Scan] | Scan) -> list[Path | sitk.Image]:
    """The scans, with a folder of image files, or of nothing but patients' folders, replaced by what it holds."""
    listed: list[Any] = []
    for scan in [scans] if isinstance(scans, str | os.PathLike | sitk.Image | np.ndarray) else scans:
        if not isinstance(scan, str | os.PathLike):
            listed.append(scan)
            continue
        inside = _visible(Path(scan))
        for path in inside if inside and all(entry.is_dir() for entry in inside) else [Path(scan)]:
            listed += [file for file in _visible(path) if image_suffix(file) not in ("", ".seg.nrrd")] or [path]
    return listed


def _visible(path: Path) -> list[Path]:
    with naming(path):
        return sorted(entry for entry in path.iterdir() if entry.name[0] != ".") if path.is_dir() else []


def _checked(scans: Iterable[Scan] | Scan, progress: Progress) -> list[Path | sitk.Image]:
    """Refuse at once what headers show to be wrong."""
    listed = list_scans(scans)
    if not listed:
        raise InputError("no scans were given")
    check_limit(len(listed), MAX_TRAINING_SCANS, "scans")
    for number, scan in enumerate(listed):
        progress("Checking the scans", 0)
        if isinstance(scan, Path):
            check_scan(scan)
        else:
            with naming(_name(scan, number)):
                PreparedScan(scan)
    return listed


def _read(
    scans: list[Path | sitk.Image], settings: FeatureSettings, seed: int, progress: Progress
) -> list[ScanSamples]:
    def samples_of(number: int, scan: Path | sitk.Image) -> ScanSamples:
        progress(f"Reading scan {number + 1} of {len(scans)}", number / len(scans))
        image = read_scan(scan) if isinstance(scan, Path) else scan
        with naming(_name(scan, number)):
            return ScanSamples.of(PreparedScan(image).describer(settings), len(scans), (seed, number))

    return [samples_of(number, scan) for number, scan in enumerate(scans)]


def _name(scan: Path | sitk.Image, number: int) -> str:
    return str(scan) if isinstance(scan, Path) else f"scan {number + 1}"
