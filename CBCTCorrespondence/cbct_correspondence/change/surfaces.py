"""What became of one segment: its surface, its rigid motion and its volume."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from ..calibration import BONE_THRESHOLD, TISSUE_THRESHOLD
from ..carrying import sample_points
from ..grid import apply_affine
from ..poses import similarity
from ..segments import Segment
from ..territories import occupancy
from .frame import Frame
from .mesh import Mesh
from .result import SIGNED, RigidFit
from .rigid import MatchedPair, fit_rigid

_CUT_SHARE = 0.002  # of the surface
_VANISHED_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class SegmentChange:
    """What holds whatever the superimposition. Volumes are NaN where they are withheld."""

    segment: Segment
    mesh: Mesh
    arrivals: np.ndarray  # The vertices in the later scan; NaN where it does not show them.
    centre: np.ndarray
    fit: RigidFit | None
    motion: np.ndarray | None
    volumes: tuple[float, float]
    notes: list[str]

    def surface(self, to_first: np.ndarray, frame: Frame) -> Mesh:
        """With the displacement between corresponding points. The sign tells outwards from inwards."""
        moves = apply_affine(to_first, self.arrivals) - self.mesh.vertices
        total, outwards = np.linalg.norm(moves, axis=1), (moves * self.mesh.normals()).sum(1)
        right, anterior, superior = np.einsum("ij,nj->in", frame.axes, moves)
        suffix = "_mm" if frame.oriented else "_mm_scanner_axes"
        values = {SIGNED: np.copysign(total, outwards), "total_mm": total, "outward_mm": outwards}
        values |= {f"right{suffix}": right, f"anterior{suffix}": anterior, f"superior{suffix}": superior}
        return Mesh(self.mesh.vertices, self.mesh.triangles, values)


def surface_of(segment: Segment, scale: float) -> Mesh:
    """The closed surface of a segment that is not empty, with triangles about `scale` wide, or finer if it is small."""
    extent = max(segment.grid.size * segment.grid.spacing)
    filled = occupancy(segment, max(min(scale, extent / 24), segment.grid.spacing.min()))
    smooth = np.pad(ndimage.gaussian_filter(filled.values, 0.5), 1)
    # A little under one half, or thin plates of bone would have holes.
    corners, triangles, _, _ = marching_cubes(smooth, min(0.45, smooth.max() / 2))
    mesh = Mesh(filled.grid.world(corners[:, ::-1] - 1), triangles)
    return mesh if mesh.volume() > 0 else Mesh(mesh.vertices, triangles[:, ::-1])


def follow_segment(pair: MatchedPair, segment: Segment) -> SegmentChange:
    mesh, move = surface_of(segment, pair.scale), pair.mover(segment)
    arrivals, fit = move(mesh.vertices), fit_rigid(pair, segment)
    notes, motion = [], fit.matrix if fit else None
    if not fit:
        notes.append("the scans show too little of it to tell its motion")
    elif not fit.rigid:
        # The voxels would follow its largest rigid piece, and pass that off as the motion of the whole.
        points = fit.points[pair.shown_later(move(fit.points))]
        motion = similarity(points, move(points), np.ones(len(points)), largest=1) if len(points) > 2 else motion
        notes.append("did not move rigidly: the motion is only an average")

    before = int(np.count_nonzero(segment.mask)) * segment.grid.voxel_volume
    volumes = before, before * Mesh(arrivals, mesh.triangles).volume() / mesh.volume()
    if cutting := _cut_by(pair, segment, mesh, arrivals):
        volumes = (np.nan, np.nan) if cutting == "first" else (before, np.nan)
        notes.append(f"volume withheld: the {cutting} scan's field of view cuts it")
    arrivals[~pair.shown_later(arrivals)] = np.nan
    return SegmentChange(segment, mesh, arrivals, _centroid(segment), fit, motion, volumes, notes)


def _centroid(segment: Segment) -> np.ndarray:
    profiles = (segment.mask.sum(others) for others in ((0, 1), (0, 2), (1, 2)))
    return segment.grid.world([np.average(np.arange(len(counts)), weights=counts) for counts in profiles])


def _cut_by(pair: MatchedPair, segment: Segment, mesh: Mesh, arrivals: np.ndarray) -> str | None:
    """Which scan does not show the whole segment. Padding that looks like air shows as bone in one scan only."""
    here, there, move = pair.here[1], pair.there[1], pair.mover(segment)
    outwards = pair.scale * mesh.normals()

    def vanishes(shown: np.ndarray, hidden: np.ndarray) -> bool:
        return bool(np.mean((shown > BONE_THRESHOLD) & (hidden < TISSUE_THRESHOLD / 2)) > _VANISHED_SHARE)

    beyond, inside = mesh.vertices + 2 * outwards, sample_points(segment)
    if np.isnan(here.at(mesh.vertices + outwards)).mean() > _CUT_SHARE or vanishes(
        there.at(move(beyond)), here.at(beyond)
    ):
        return "first"
    if np.mean(~pair.shown_later(arrivals)) > _CUT_SHARE or vanishes(here.at(inside), there.at(move(inside))):
        return "later"
    return None
