"""Finding how two scans lie to each other: the forest proposes poses, and the images decide."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .calibration import BONE_THRESHOLD
from .compute import in_parallel, together
from .dense.fitting import Side, agreement
from .dense.reference import Region
from .dense.refinement import coarse_motion
from .errors import NoCommonAnatomyError
from .grid import affine
from .motion import Motion

REFUSED_BELOW, SURE_FROM = 0.3, 0.37
"""A head against something unrelated has scored up to 0.20, and a wrong pose of a small field of view up to 0.34."""
_APART = 20.0  # Two alignments are rivals if they differ by this much, in units of the scale.
_RIVAL_MARGIN = 0.03
_SYMMETRIC_FROM = 0.88  # Slabs of real jaws have reached 0.68.


@dataclass(frozen=True, eq=False)
class Alignment:
    """A coarse motion, and how well the scans agree under it."""

    motion: Motion
    score: float


def check_has_a_pose(scan: Region) -> None:
    """A head looks the same in a mirror, but never after half a turn. A test object does, and fits anywhere."""
    patches = scan.patches(4, 2)
    if len(patches) < 4:
        raise NoCommonAnatomyError("shows too little bone")
    regular = scan.pyramid[2]
    bone = regular.grid.world(np.argwhere(regular.values > BONE_THRESHOLD)[:, ::-1])
    centre = bone.mean(0)
    for axis in (
        *np.linalg.eigh(np.einsum("ni,nj->ij", bone - centre, bone - centre))[1].T,
        *(regular.grid.to_world[:3, :3] / regular.grid.spacing).T,
    ):
        turn = 2 * np.outer(axis, axis) - np.eye(3)
        correlation, overlap = agreement(patches, scan.pyramid[4], Motion.linear(affine(turn, centre - turn @ centre)))
        if correlation > _SYMMETRIC_FROM and overlap > 0.5:
            raise NoCommonAnatomyError("looks the same after half a turn, as a test object does and anatomy does not")


def align(reference: Region, target: Region, rounds: Iterable[list[np.ndarray]]) -> Alignment:
    """Test each round of proposed matrices until one is convincing."""
    patches = reference.patches(2, 2)

    def tested(matrix: np.ndarray) -> Alignment:
        motion = coarse_motion(reference, target, matrix)
        return Alignment(motion, _score(reference, target, motion))

    found: list[Alignment] = []
    for matrices in rounds:
        found = sorted(found + in_parallel(tested, matrices), key=lambda alignment: -alignment.score)
        if found and found[0].score >= SURE_FROM:
            break
    if not found or found[0].score < REFUSED_BELOW:
        raise NoCommonAnatomyError("the scans have no anatomy in common: they do not agree in any pose")
    best, probes = found[0], patches.centres[:: len(patches) // 500 + 1]
    arrivals = best.motion.forward(probes)
    shown = np.isfinite(target.pyramid[4].at(arrivals))
    contested = any(
        other.score > best.score - _RIVAL_MARGIN
        and np.linalg.norm(other.motion.forward(probes) - arrivals, axis=1)[shown].sum()
        > _APART * target.pyramid.scale * shown.sum()
        for other in found[1:]
    )
    if contested:
        raise NoCommonAnatomyError("the scans have no anatomy in common: they fit equally in quite different poses")
    return best


def _score(reference: Region, target: Region, motion: Motion) -> float:
    """Correlation both ways, less what could have come by chance. A wrong pose cannot have been bent to this level."""
    ours, theirs = Side(reference.patches(2, 2), target.pyramid[2]), Side(target.patches(2, 2), reference.pyramid[2])
    there, back = together(lambda: ours.forward(motion), lambda: theirs.backward(motion))
    shown = ours.patches.centres[there.known > 0]
    if not len(shown) or not back.known.any():
        return -np.inf
    (correlation, overlap), (correlation_back, overlap_back) = there.summary(ours.patches), back.summary(theirs.patches)
    stretches = np.linalg.svd(motion.frames(shown[:: len(shown) // 300 + 1].copy())[:, :, :3], compute_uv=False)
    return float(
        (correlation + correlation_back) / 2
        - 0.5 * np.median(np.log(stretches[:, 0] / stretches[:, 2]))  # Anything agrees if it is bent enough,
        - 0.4 * abs(np.log(np.linalg.det(motion.matrix))) / 3  # or resized,
        - 0.5 * (1 - max(overlap, overlap_back))  # or if both scans may stick out,
        - 60 / (1 + overlap * len(ours.patches))  # or over a few patches.
    )
