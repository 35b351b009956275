"""Further suites for suites.py, built with make_cases.py's own tools.

python Testing/benchmarks/more_cases.py SHARED OUT [SUITE ...]
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

sys.path.insert(0, sys.argv[1])
make: Any = import_module("make_cases")
Cases = Iterator[tuple]
_TOOTH_RADII = (4.5, 4.5, 9.0)


def _ellipsoid(image: sitk.Image, centre: np.ndarray, radii: tuple[float, ...]) -> np.ndarray:
    """The distance from the centre, in radii."""
    return np.sqrt(
        sum(((axis - at) / r) ** 2 for axis, at, r in zip(make.positions(image), centre, radii, strict=True))
    )


def _with_teeth(scan: Any) -> tuple[Any, list[int]]:
    """Six tooth-sized segments cut from each dental arch, in place of the jaws, and the jaw of each."""
    jaws = sitk.GetArrayFromImage(scan.labels)
    teeth, owners = np.zeros_like(jaws), []
    for jaw, other, down in ((make.MANDIBLE, make.MAXILLA, 7), (make.MAXILLA, make.MANDIBLE, -7)):
        crowns = np.argwhere((jaws == jaw) & ndimage.binary_dilation(jaws == other, iterations=6))[:, ::-1]
        places = np.array([scan.image.TransformIndexToPhysicalPoint(index) for index in crowns[::20].tolist()])
        places = places[places[:, 2] < scan.landmarks["PNS"][2] - 10]
        for group in np.array_split(places[np.argsort(places[:, 0])], 6):
            owners.append(jaw)
            tooth = _ellipsoid(scan.image, np.median(group, 0) - [0, 0, down], _TOOTH_RADII) < 1
            teeth[tooth & (jaws == jaw) & (teeth == 0)] = len(owners)
    return make.with_labels(scan, teeth), owners


def teeth_warp(data: Path, rng: np.random.Generator) -> Cases:
    """The first cases of warp, with tooth-sized segments."""
    scan, make.face, face = _with_teeth(make.face(data))[0], lambda _: scan, make.face
    yield from islice(make.warp(data, rng), 3)
    make.face = face


def teeth_follow_up(data: Path, rng: np.random.Generator) -> Cases:
    """follow-up, with tooth-sized segments."""
    scan, owners = _with_teeth(make.face(data))
    for name, _, target, truth in make.follow_up(data, rng):
        teeth = np.zeros(target.image.GetSize()[::-1], np.uint8)
        for jaw, part in ((make.MANDIBLE, "mandible"), (make.MAXILLA, "skull")):
            back = np.linalg.inv(truth["reference_to_target_lps"][part])
            motion = sitk.AffineTransform(back[:3, :3].ravel().tolist(), back[:3, 3].tolist())
            moved = sitk.GetArrayFromImage(sitk.Resample(scan.labels, target.image, motion, sitk.sitkLabelLinear))
            np.copyto(teeth, moved, where=np.array([0, *owners])[moved] == jaw)
        yield name, scan, make.with_labels(target, teeth), {}


def local_change(data: Path, rng: np.random.Generator) -> Cases:
    """One patient after a small change. The only landmarks are where it happened."""
    scan = make.face(data)
    at, jaws, soft = scan.landmarks, sitk.GetArrayFromImage(scan.labels), make.soft_and_bone(scan)[0]
    upper = np.argwhere(jaws == make.MAXILLA)[:, ::-1] * scan.image.GetSpacing() + scan.image.GetOrigin()
    front = upper[(abs(upper[:, 0] - at["ANS"][0]) < 5) & (upper[:, 1] < at["ANS"][1] + 12)]
    incisor = front[front[:, 2] < front[:, 2].min() + 6].mean(0)
    for name, place, radii, shift in (
        ("incisors", incisor, (9, 6, 8), [0, -3, 0]),
        ("condyle", at["Co_L"] - [0, 0, 1], (11, 7, 4), [0, 0, -2]),
    ):
        before = replace(scan, landmarks={name: place})
        share = np.clip((1.7 - _ellipsoid(scan.image, place + shift, radii)) / 0.7, 0, 1)
        if name == "condyle":  # The fossa stays.
            share *= np.clip((at["Co_L"][2] + 1.5 - make.positions(scan.image)[2]) / 1.5, 0, 1)
        back = make.warped(scan.image, sitk.TranslationTransform(3, shift).GetInverse(), share)
        after = replace(make.moved(replace(scan, landmarks={}), back, scan.image), landmarks={name: place + shift})
        yield make.visit(name, before, after, {}, rng)
    teeth = sitk.GetArrayFromImage(_with_teeth(scan)[0].labels)
    place = np.array(scan.image.TransformContinuousIndexToPhysicalPoint(np.argwhere(teeth == 2).mean(0)[::-1].tolist()))
    before = replace(scan, landmarks={"extraction": place})
    after = make.with_voxels(before, np.where(teeth == 2, soft, sitk.GetArrayViewFromImage(scan.image)))
    yield make.visit("extraction", before, make.with_labels(after, jaws * (teeth != 2)), {}, rng)


def wide_open(data: Path, rng: np.random.Generator) -> Cases:
    """The mouth opened as for a scan of the joints: against the same patient, and against another."""
    scan = make.face(data)
    onto = make.grid(make.centre_of(scan.image) - [0, 0, 15], (225, 225, 245), 0.8)
    scan, other = make.moved(scan, sitk.Transform(), onto), make.read_scan(data / "heads" / "ct-visible-female")
    hinge = (scan.landmarks["Co_L"] + scan.landmarks["Co_R"]) / 2
    for degrees in (15, 25):
        jaw = make.rigid(Rotation.from_euler("x", degrees, degrees=True), hinge, np.array([0, -0.35, -0.2]) * degrees)
        after = make.rescanned(make.operated(scan, [make.MANDIBLE], jaw, ("Pog", "Me", "Go", "Co", "Sig", "MF")), rng)
        yield f"{degrees}-same", scan, after, {}
        yield f"{degrees}-other", other, after, {}


def one_label(data: Path, rng: np.random.Generator) -> Cases:
    """follow-up and treatment, with one label over both jaws."""
    for name, *scans, _ in chain(make.follow_up(data, rng), make.treatment(data, rng)):
        pieces = (sitk.GetArrayViewFromImage(scan.labels) for scan in scans)
        jaws = ((labels > 0) & (labels != make.PIECES["cranial_base"]) for labels in pieces)
        yield name, *map(make.with_labels, scans, jaws), {}


def no_labels(data: Path, rng: np.random.Generator) -> Cases:
    """follow-up and treatment, with landmarks alone."""
    for name, *scans, _ in chain(make.follow_up(data, rng), make.treatment(data, rng)):
        yield name, *(replace(scan, labels=None) for scan in scans), {}


def heads_8_bit(data: Path, rng: np.random.Generator) -> Cases:
    """heads, with each target windowed to 8 bits, bone saturating."""
    for name, reference, target, _ in make.heads(data, rng):
        voxels, soft = sitk.GetArrayViewFromImage(target.image), make.soft_and_bone(target)[0]
        air = max(voxels.min(), -1000)
        image = sitk.IntensityWindowing(target.image, float(air), float(air + 2.4 * (soft - air)), 0, 255)
        yield name, reference, replace(target, image=sitk.Cast(image, sitk.sitkUInt8)), {}


def heads_3_mm(data: Path, rng: np.random.Generator) -> Cases:
    """heads, with each target in slices of about 3 mm."""
    for name, reference, target, _ in make.heads(data, rng):
        image = sitk.BinShrink(target.image, [1, 1, round(3 / target.image.GetSpacing()[2])])
        labels = sitk.Resample(target.labels, image, interpolator=sitk.sitkLabelLinear)
        yield name, reference, replace(target, image=image, labels=labels), {}


if __name__ == "__main__":
    suites = (teeth_warp, teeth_follow_up, local_change, wide_open, one_label, no_labels, heads_8_bit, heads_3_mm)
    make.SUITES = {suite.__name__.replace("_", "-"): suite for suite in suites}
    del sys.argv[1]
    make.main()
