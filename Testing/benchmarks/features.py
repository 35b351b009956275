"""The time of each feature, on small and large inputs.

python Testing/benchmarks/features.py CASES
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import cbct_correspondence as cc
import numpy as np
import SimpleITK as sitk
from cases import Case, folders_of
from cbct_correspondence.carrying import cropped
from cbct_correspondence.features import FeatureSettings


def timed(name: str, work: Callable[[], Any]) -> Any:
    began = perf_counter()
    result = work()
    print(f"{name}: {perf_counter() - began:.2f} s", flush=True)
    return result


def shell(*words: Any) -> None:
    subprocess.run([sys.executable, "-m", "cbct_correspondence", *map(str, words)], check=True, capture_output=True)


def sliced(segment: cc.Segment, count: int) -> list[cc.Segment]:
    across = segment.grid.points()[..., 0]
    slab = np.digitize(across, np.quantile(across[segment.mask], np.arange(1, count) / count))
    pieces = (cropped(segment.mask & (slab == at), segment.grid) for at in range(count))
    return [replace(segment, mask=mask, grid=grid) for mask, grid in pieces]


def transfer(reference: Any, target: Any, labels: sitk.Image) -> sitk.Image:
    return cc.match(reference, target, labels=labels).transfer_labels(labels)


def enlarged(image: sitk.Image, side: int) -> sitk.Image:
    """A cube of 0.2 mm voxels from the middle."""
    blank = sitk.Image([side] * 3, sitk.sitkUInt8)
    blank.SetSpacing([0.2] * 3)
    blank.SetOrigin(np.subtract(image.TransformIndexToPhysicalPoint([n // 2 for n in image.GetSize()]), side / 10))
    return sitk.Resample(image, blank, interpolator=sitk.sitkNearestNeighbor)


def main(cases: Path, scratch: Path) -> None:
    cc.warm_up()
    case, later = (Case(folders_of(cases / suite)[0]) for suite in ("warp", "follow-up"))
    files = [case.folder / f"{name}.nii.gz" for name in ("reference", "target", "reference_labels")]
    reference, target, labels = timed("read scans and labels", lambda: [sitk.ReadImage(file) for file in files])
    carried = timed("match and transfer_labels", partial(transfer, reference, target, labels))
    timed("write labels", lambda: sitk.WriteImage(carried, scratch / "labels.nii.gz"))
    timed("shell transfer", partial(shell, "transfer", *files[:2], "--labels", files[2], "--output", scratch / "a"))
    timed("shell --help", partial(shell, "--help"))
    prepared = cc.prepare(reference)
    found = cc.match(prepared, target, labels=labels)
    timed("a further target of a prepared reference", partial(transfer, prepared, target, labels))
    timed("match without labels", lambda: cc.match(reference, target))
    many = [piece for segment in cc.segments_of(labels) for piece in sliced(segment, 20)]
    timed("match and transfer 40 segments", lambda: cc.match(reference, target, labels=many).transfer_segments(many))
    for count in (10_000, 500_000):
        points = found.reference_grid.centre + np.random.default_rng(0).uniform(-60, 60, (count, 3))
        timed(f"{count:,} points", partial(found.transfer_points, points))
    timed("to_transform", found.to_transform)
    timed("save", partial(found.save, scratch / "pair.npz"))
    timed("load", partial(cc.load, scratch / "pair.npz"))
    first, second, jaws = later.reference.image, later.target.image, cc.segments_of(later.reference.labels)
    timed("superimpose, 0.5 mm scans", lambda: cc.superimpose(first, second, jaws[0]))
    inputs = [later.folder / f"{name}.nii.gz" for name in ("reference", "target", "reference_labels")]
    words = (*inputs[:2], "--labels", inputs[2], "--region", 2, "--output")
    for command in ("superimpose", "change"):
        timed(f"shell {command}, 0.5 mm scans", partial(shell, command, *words, scratch / command))
    for spacing in (7.0, 4.5):
        settings = FeatureSettings(supervoxel_spacing=spacing)
        forest = timed("train on two scans", partial(cc.train, [reference, target], features=settings))
        timed("update with one", partial(cc.update, forest, [first]))
        cc.match_supervoxels(reference, target, forest)
        count = len(prepared.describer(settings).supervoxels)
        timed(f"the papers' stages, {count:,} supervoxels", partial(cc.match_supervoxels, reference, target, forest))
    (scratch / "targets").mkdir()
    for number in range(5):
        shutil.copy(files[1], scratch / "targets" / f"{number}.nii.gz")
    study = (files[0], scratch / "targets", "--labels", files[2], "--output", scratch / "study")
    timed("shell batch, five targets", partial(shell, "batch", *study))
    big = [enlarged(image, 800) for image in (reference, target, labels)]
    timed("match and transfer_labels, 800 cubed", partial(transfer, *big))
    os.environ["NUMBA_CACHE_DIR"] = str(scratch / "empty cache")
    timed(
        "the first shell transfer",
        partial(shell, "transfer", *files[:2], "--labels", files[2], "--output", scratch / "b"),
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
