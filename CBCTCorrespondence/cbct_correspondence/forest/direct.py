"""The papers' own correspondence: each supervoxel's best match, with no search for a pose and no refinement."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import sparse
from scipy.spatial import KDTree

from ..features import Describer
from ..files.faults import naming
from ..grid import Grid
from ..matching import LeafIndex, SupervoxelMatches
from ..scan import PreparedScan
from ..segments import check_segments_lie_on, segments_of
from ..supervoxels import Supervoxels
from ..working import scale_for
from .consistency import interpolated, stay_linked
from .model import Forest
from .samples import check_shows_bone


@dataclass(frozen=True, eq=False)
class SupervoxelCorrespondence:
    """`pairs`, (n, 2), gives each matched supervoxel of the target, second, with its match in the reference, first."""

    reference: Supervoxels
    target: Supervoxels
    target_grid: Grid
    pairs: np.ndarray

    def transfer_labels(self, labels: sitk.Image) -> sitk.Image:
        """On the target's grid, each supervoxel filled with the commonest label of its match."""
        check_segments_lie_on(segments_of(labels), self.reference.grid)
        known = commonest_labels(self.reference, labels)
        carried = np.zeros(len(self.target) + 1, known.dtype)  # The last entry serves the number -1.
        carried[self.pairs[:, 1]] = known[self.pairs[:, 0]]
        return self.target_grid.image(carried[numbers_on(self.target, self.target_grid)])

    def pictures(self) -> tuple[sitk.Image, sitk.Image]:
        """Label images over the reference and the target, in which matching supervoxels share a value."""
        one, other = self.reference, self.target
        return SupervoxelMatches(one.labels, one.grid, other.labels, other.grid, self.pairs).pictures()


def match_supervoxels(
    reference: sitk.Image | PreparedScan, target: sitk.Image | PreparedScan, forest: Forest | None = None
) -> SupervoxelCorrespondence:
    """Run a forest as its paper does. This is for studying forests: it is far less accurate than `match`.

    Both scans must lie roughly the same way up, and nothing checks the result.
    """
    forest = forest or Forest.shipped()
    scans = {}
    for role, scan in (("the reference", reference), ("the target", target)):
        with naming(role):
            scans[role] = scan if isinstance(scan, PreparedScan) else PreparedScan(scan)
    grids, describers = [scan.grid for scan in scans.values()], []
    for role, scan in scans.items():
        with naming(role):
            describers.append(scan.describer(forest.settings, scale_for(*grids)))
            check_shows_bone(describers[-1])
    here, there = describers
    return SupervoxelCorrespondence(here.supervoxels, there.supervoxels, grids[1], best_pairs(forest, here, there))


def best_pairs(forest: Forest, reference: Describer, target: Describer) -> np.ndarray:
    """As `SupervoxelCorrespondence.pairs`. A forest with a consistency regression replaces what that distrusts."""
    known, sought = (forest.samples(side.features(side.covered)) for side in (reference, target))
    centres = reference.supervoxels.centres[reference.covered]
    found = LeafIndex.of(forest.trees.leaves(known), forest.leaf_count, centres).best(forest.trees.leaves(sought))[0]
    found = found[:, 0]
    if forest.consistency:
        linked = (found >= 0) & stay_linked(forest.consistency.scores(sought, known[found]))
        if linked.any():
            here = target.supervoxels.centres[target.covered]
            places = interpolated(here, centres[found], linked, target.supervoxels.spacing)
            found[~linked] = KDTree(centres).query(places)[1]
    return np.column_stack([reference.covered[found], target.covered])[found >= 0]


def numbers_on(supervoxels: Supervoxels, grid: Grid) -> np.ndarray:
    """The supervoxel, or -1, at each voxel of a grid."""
    onto = grid.image(np.zeros(grid.shape, np.uint8))
    numbers = supervoxels.grid.image(supervoxels.labels)
    nearest = sitk.Resample(numbers, onto, interpolator=sitk.sitkNearestNeighbor, defaultPixelValue=-1)
    return sitk.GetArrayFromImage(nearest)


def commonest_labels(supervoxels: Supervoxels, labels: sitk.Image) -> np.ndarray:
    """Of each supervoxel."""
    onto, inside = supervoxels.grid.image(supervoxels.labels), supervoxels.labels >= 0
    voxels = sitk.GetArrayFromImage(sitk.Resample(labels, onto, interpolator=sitk.sitkNearestNeighbor))
    values, columns = np.unique(voxels[inside], return_inverse=True)
    return values[sparse.csr_array((np.ones(len(columns)), (supervoxels.labels[inside], columns))).argmax(axis=1)]
