"""What a mapping promises beyond overlap: no folds, a way back, points that stay on bone, useful corrections.

python Testing/benchmarks/properties.py CASES SUITE ...
"""

import sys
from pathlib import Path

import cbct_correspondence as cc
import numpy as np
from cases import Case, folders_of
from cbct_correspondence.calibration import BONE_THRESHOLD
from cbct_correspondence.volume import Volume
from scipy import ndimage, spatial

_NEIGHBOURHOOD = 15.0


def distance_to_bone_surface(volume: Volume, points: np.ndarray) -> np.ndarray:
    bone = volume.values > BONE_THRESHOLD
    surface = volume.grid.world(np.argwhere(bone & ~ndimage.binary_erosion(bone))[:, ::-1])
    return spatial.KDTree(surface, balanced_tree=False).query(points)[0]


def measure(case: Case) -> dict[str, float]:
    scans = cc.prepare(case.reference.image), cc.prepare(case.target.image)
    found = cc.match(*scans, labels=case.reference.labels)
    here, there = (scan.pyramid(found.mapping.scale)[1] for scan in scans)
    bone = here.grid.world(np.argwhere(here.values > BONE_THRESHOLD)[::17, ::-1])
    bone = bone[there.at(found.transfer_points(bone)) > BONE_THRESHOLD]
    returned = found.inverse().transfer_points(found.transfer_points(bone))
    figures = {
        "bone folded, %": 100 * np.mean(np.linalg.det(found.mapping.frames(bone)[:, :, :3]) <= 0),
        "bone back within 0.1 mm, %": 100 * np.mean(np.linalg.norm(returned - bone, axis=1) < 0.1),
    }
    start, truth = (side.positions(case.shared_landmarks) for side in (case.reference, case.target))
    if not len(start):
        return figures
    carried, voxel = found.transfer_points(start), found.mapping.scale
    on_bone = distance_to_bone_surface(here, start) < voxel
    for name, points in (("carried", carried), ("true", truth)):
        figures[f"{name} surface landmarks off bone, mm"] = distance_to_bone_surface(there, points[on_bone]).mean()
    errors = np.linalg.norm(carried - truth, axis=1)
    near = spatial.distance_matrix(start, start) < _NEIGHBOURHOOD * voxel
    np.fill_diagonal(near, False)
    if near.any():
        worst = np.argmax(errors * near.any(1))
        mended = found.corrected(start[[worst]], truth[[worst]]).transfer_points(start)
        figures["neighbours of the worst landmark, mm"] = errors[near[worst]].mean()
        figures["after correcting it, mm"] = np.linalg.norm(mended - truth, axis=1)[near[worst]].mean()
    return figures


if __name__ == "__main__":
    for suite in sys.argv[2:]:
        rows = [measure(Case(folder)) for folder in folders_of(Path(sys.argv[1], suite))[:9]]
        for name in dict.fromkeys(name for row in rows for name in row):
            values = [row[name] for row in rows if name in row]
            print(f"{suite}: {name}: {np.mean(values):.2f} ({min(values):.2f} to {max(values):.2f})")
