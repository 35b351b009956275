"""The separate places of anatomy that only one of the scans has."""

import numpy as np
from cbct_correspondence.grid import apply_affine
from scipy import ndimage

from .values import UnmatchedPlace, Voxels

MOST_PLACES = 30


def placesIn(labels: Voxels) -> list[UnmatchedPlace]:
    """The largest ones, largest first. The point of each is a voxel of it, even if it is a ring."""
    found = []
    for value, onlyInTarget in ((1, True), (2, False)):
        pieces = ndimage.label(labels.array == value, np.ones((3, 3, 3)))[0]
        for indices in ndimage.value_indices(pieces, ignore_value=0).values():
            found.append((onlyInTarget, np.column_stack(indices[::-1])))
    voxelVolume, places = abs(np.linalg.det(labels.grid.to_world[:3, :3])), []
    for onlyInTarget, voxels in sorted(found, key=lambda each: -len(each[1]))[:MOST_PLACES]:
        middle = voxels[np.linalg.norm(voxels - voxels.mean(0), axis=1).argmin()]
        point = apply_affine(labels.grid.to_world, middle.astype(float))
        places.append(UnmatchedPlace(onlyInTarget, float(len(voxels) * voxelVolume), point.tolist()))
    return places
