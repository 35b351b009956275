"""The time of each feature through Python and the shell, on small and large inputs.

python Testing/benchmarks/features.py CASES
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import cbct_correspondence as cc
import numpy as np
import SimpleITK as sitk
from cases import Case, folders_of
from cbct_correspondence.features import FeatureSettings
from cbct_correspondence.files.images import read_scan
from cbct_correspondence.files.landmarks import Landmarks, write_landmarks
from cbct_correspondence.grid import Grid
from large_inputs import enlarged, points_in, sliced


def timed(name: str, work: Callable[[], Any]) -> Any:
    began = perf_counter()
    result = work()
    print(f"{name}: {perf_counter() - began:.2f} s", flush=True)
    return result


def shell(*words: Any) -> None:
    subprocess.run([sys.executable, "-m", "cbct_correspondence", *map(str, words)], check=True, capture_output=True)


def transfer(reference: Any, target: Any, labels: sitk.Image) -> sitk.Image:
    return cc.match(reference, target, labels=labels).transfer_labels(labels)


def files_of(case: Case) -> list[Path]:
    return [case.folder / f"{name}.nii.gz" for name in ("reference", "target", "reference_labels")]


def write_dicom(image: sitk.Image, folder: Path) -> None:
    folder.mkdir()
    writer, axes = sitk.ImageFileWriter(), np.reshape(image.GetDirection(), (3, 3)).T
    writer.KeepOriginalImageUIDOn()
    for z in range(image.GetDepth()):
        plane = sitk.Cast(image[:, :, z], sitk.sitkInt16)
        place = image.TransformIndexToPhysicalPoint((0, 0, z))
        tags = {"0008|0060": ["CT"], "0020|000e": ["2.25.1"], "0020|0032": place, "0020|0037": axes[:2].ravel()}
        for tag, values in tags.items():
            plane.SetMetaData(tag, "\\".join(value if isinstance(value, str) else f"{value:.6f}" for value in values))
        writer.SetFileName(folder / f"{z}.dcm")
        writer.Execute(plane)


def one_pair(case: Case, scratch: Path) -> None:
    files = files_of(case)
    reference, target, labels = timed("read scans and labels", lambda: [sitk.ReadImage(file) for file in files])
    carried = timed("match and transfer_labels", partial(transfer, reference, target, labels))
    timed("write labels", lambda: sitk.WriteImage(carried, scratch / "labels.nii.gz"))
    timed("shell transfer", partial(shell, "transfer", *files[:2], "--labels", files[2], "--output", scratch / "a"))
    timed("shell --help", partial(shell, "--help"))
    prepared = cc.prepare(reference)
    found = cc.match(prepared, target, labels=labels)
    timed("a further target of a prepared reference", partial(transfer, prepared, target, labels))
    timed("match without labels", lambda: cc.match(reference, target))
    for count in (10_000, 500_000):
        points = found.reference_grid.centre + np.random.default_rng(0).uniform(-60, 60, (count, 3))
        timed(f"{count:,} points", partial(found.transfer_points, points))
    timed("to_transform", found.to_transform)
    timed("save", partial(found.save, scratch / "pair.npz"))
    timed("load", partial(cc.load, scratch / "pair.npz"))


def much_to_carry(case: Case, scratch: Path) -> None:
    many, points = sliced(case.reference.labels, 20), points_in(case.reference.labels, 10_000)
    timed("match and transfer_labels, 40 segments", partial(transfer, case.reference.image, case.target.image, many))
    sitk.WriteImage(many, scratch / "many.nii.gz")
    blocks = diced(case.reference.labels, 15)
    name = f"match and transfer_labels, {len(cc.segments_of(blocks))} segments"
    timed(name, partial(transfer, case.reference.image, case.target.image, blocks))
    write_landmarks(Landmarks.of(points), scratch / "many.mrk.json")
    run = partial(shell, "transfer", *files_of(case)[:2], "--replace", "--output", scratch / "much")
    timed("shell transfer, 40 segments", partial(run, "--labels", scratch / "many.nii.gz"))
    timed("shell transfer, 10,000 points", partial(run, "--landmarks", scratch / "many.mrk.json"))


def split_label(case: Case) -> None:
    """One label over both jaws, which have moved apart."""
    joined = case.reference.labels > 0
    found = cc.match(case.reference.image, case.target.image, labels=joined)
    timed("transfer_labels, of a label in pieces", partial(found.transfer_labels, joined))


def diced(labels: sitk.Image, side: int) -> sitk.Image:
    """All that is labelled, cut into cubes of so many voxels."""
    voxels = sitk.GetArrayFromImage(labels).astype(np.uint16)
    voxels[voxels > 0] = 1 + np.unique(np.argwhere(voxels) // side, axis=0, return_inverse=True)[1].ravel()
    return Grid.of(labels).image(voxels)


def five_references(cases: list[Case], scratch: Path) -> None:
    """The targets of five cases are the references for that of a sixth."""
    first, others = cases[0], cases[1:6]
    target, sides = first.target.image, [(case.target.image, cc.segments_of(case.target.labels)) for case in others]

    def fuse() -> None:
        found = [cc.match(image, target, labels=segments) for image, segments in sides]
        cc.fuse_segments(found, [segments for _, segments in sides])

    timed("five references", fuse)
    (scan, labels), *further = ([case.folder / f"target{end}.nii.gz" for end in ("", "_labels")] for case in others)
    words = [scan, files_of(first)[1], "--labels", labels, *(word for files in further for word in ("--also", *files))]
    timed("shell transfer, five references", partial(shell, "transfer", *words, "--output", scratch / "fused"))


def change(case: Case, scratch: Path) -> None:
    scans, labels, files = (case.reference.image, case.target.image), case.reference.labels, files_of(case)
    jaws = cc.segments_of(labels)
    timed("superimpose, 0.5 mm scans", lambda: cc.superimpose(*scans, jaws[0]))
    for name, segments, points in [
        ("two segments", jaws, case.reference.landmarks),
        ("40 segments", cc.segments_of(sliced(labels, 20)), {}),
        ("10,000 points", jaws, points_in(labels, 10_000)),
    ]:
        measure = partial(cc.measure_change, *scans, jaws[1], labels=segments, landmarks=points)
        found = timed(f"measure_change, {name}", measure)
        timed(f"save_change, {name}", partial(cc.save_change, found, scratch / name))
    words = (*files[:2], "--labels", files[2], "--region", 2, "--output")
    for command in ("superimpose", "change"):
        timed(f"shell {command}, 0.5 mm scans", partial(shell, command, *words, scratch / command))


def forests(case: Case, further: Case, scratch: Path) -> None:
    reference, target, new = case.reference.image, case.target.image, further.reference.image
    for spacing in (7.0, 4.5):
        settings = FeatureSettings(supervoxel_spacing=spacing)
        forest = timed("train on two scans", partial(cc.train, [reference, target], features=settings))
        timed("update with one", partial(cc.update, forest, [new]))
        cc.match_supervoxels(reference, target, forest)
        count = len(cc.prepare(reference).describer(settings).supervoxels)
        timed(f"the papers' stages, {count:,} supervoxels", partial(cc.match_supervoxels, reference, target, forest))
    trained, updated = scratch / "trained.npz", scratch / "updated.npz"
    timed("shell train on two scans", partial(shell, "train", *files_of(case)[:2], "--output", trained))
    timed("shell update with one", partial(shell, "update", trained, files_of(further)[0], "--output", updated))


def folders(case: Case, scratch: Path) -> None:
    reference, target, labels = files_of(case)
    (scratch / "targets").mkdir()
    for number in range(5):
        shutil.copy(target, scratch / "targets" / f"{number}.nii.gz")
    study = (reference, scratch / "targets", "--labels", labels, "--output", scratch / "study")
    timed("shell batch, five targets", partial(shell, "batch", *study))
    write_dicom(case.target.image, scratch / "dicom")
    timed(f"read a DICOM folder of {case.target.image.GetDepth()} slices", partial(read_scan, scratch / "dicom"))
    words = (reference, scratch / "dicom", "--labels", labels, "--output", scratch / "from dicom")
    timed("shell transfer to it", partial(shell, "transfer", *words))


def fine_scans(case: Case, scratch: Path) -> None:
    images = [enlarged(image, 800) for image in (case.reference.image, case.target.image, case.reference.labels)]
    timed("match and transfer_labels, 800 cubed", partial(transfer, *images))
    files = [scratch / f"fine {number}.nrrd" for number in range(3)]
    for file in files:
        sitk.WriteImage(images.pop(0), file)
    words = (*files[:2], "--labels", files[2], "--output", scratch / "fine")
    timed("shell transfer, 800 cubed, uncompressed", partial(shell, "transfer", *words))


def first_run(case: Case, scratch: Path) -> None:
    os.environ["NUMBA_CACHE_DIR"] = str(scratch / "empty cache")
    files = files_of(case)
    words = (*files[:2], "--labels", files[2], "--output", scratch / "first")
    timed("the first shell transfer", partial(shell, "transfer", *words))


def main(cases: Path, scratch: Path) -> None:
    cc.warm_up()
    warp, follow_up = ([Case(folder) for folder in folders_of(cases / suite)] for suite in ("warp", "follow-up"))
    one_pair(warp[0], scratch)
    much_to_carry(warp[0], scratch)
    five_references(warp, scratch)
    split_label(follow_up[0])
    change(follow_up[0], scratch)
    forests(warp[0], follow_up[0], scratch)
    folders(warp[0], scratch)
    fine_scans(warp[0], scratch)
    first_run(warp[0], scratch)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
