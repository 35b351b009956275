"""How far carried landmarks move when the target is stored in another way.

python Testing/benchmarks/storage.py CASES SUITE ...
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cbct_correspondence as cc
import numpy as np
import SimpleITK as sitk
from cases import Case, folders_of
from cbct_correspondence.grid import Grid, affine, apply_affine
from scipy.spatial.transform import Rotation

_TURN = Rotation.from_euler("xyz", [12, 7, -15], degrees=True).as_matrix()
Variant = tuple[str, sitk.Image, np.ndarray]
"""A name, the image, and the matrix that takes its points back to the original's."""


def resampled(image: sitk.Image, axes: np.ndarray, padding: float, interpolator: int = sitk.sitkLinear) -> sitk.Image:
    grid = Grid.of(image)
    spacing = grid.spacing * [0.9, 0.8, 1.1]
    size = (np.ptp((grid.corners() - grid.centre) @ axes, axis=0) / spacing).astype(int)
    onto = Grid(tuple(size[::-1]), affine(axes * spacing, grid.centre - axes @ (spacing * (size - 1) / 2)))
    return sitk.Resample(image, onto.image(np.zeros(onto.shape, np.uint8)), sitk.Transform(), interpolator, padding)


def variants(image: sitk.Image) -> Iterator[Variant]:
    grid, voxels, same = Grid.of(image), sitk.GetArrayFromImage(image).astype(np.float32), np.eye(4)
    low, high = float(voxels.min()), float(np.percentile(voxels[::3, ::3, ::3], 99.9))
    share, pose = (voxels - low) / (high - low), affine(_TURN, [400, -900, 300])
    yield "another axis order", sitk.DICOMOrient(image, "PIR"), same
    turned = Grid(grid.shape, pose @ grid.to_world).image(voxels)
    yield "oblique directions and a far origin", turned, np.linalg.inv(pose)
    yield "floats from 0 to 1", grid.image(share / share.max()), same
    yield "8 bits", grid.image(np.rint(255 * share.clip(0, 1)).astype(np.uint8)), same
    yield "metal at 30,000", grid.image(np.where(share > 1.3, np.float32(30_000), voxels)), same
    yield "resampled to uneven voxels", resampled(image, grid.to_world[:3, :3] / grid.spacing, low), same
    yield "resampled obliquely", resampled(image, _TURN, low), same


def shifts(case: Case) -> Iterator[tuple[str, float]]:
    reference, labels = cc.prepare(case.reference.image), case.reference.labels
    points = case.reference.positions(case.shared_landmarks)
    usual = cc.match(reference, case.target.image, labels=labels).transfer_points(points)
    for name, image, back in variants(case.target.image):
        found = apply_affine(back, cc.match(reference, image, labels=labels).transfer_points(points))
        yield name, float(np.linalg.norm(found - usual, axis=1).mean())
    regridded = resampled(labels, _TURN, 0, sitk.sitkLabelLinear)
    found = cc.match(reference, case.target.image, labels=regridded).transfer_points(points)
    yield "the reference's labels on another grid", float(np.linalg.norm(found - usual, axis=1).mean())


if __name__ == "__main__":
    for suite in sys.argv[2:]:
        rows = defaultdict(list)
        for folder in folders_of(Path(sys.argv[1], suite))[: 9 if suite == "heads" else 3]:
            for name, shift in shifts(Case(folder)):
                rows[name].append(shift)
        for name, values in rows.items():
            print(f"{suite}: {name}: {np.mean(values):.2f} ({max(values):.2f}) mm", flush=True)
