"""Finding how two scans lie to each other: the forest proposes poses, and the images decide."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .compute import in_parallel
from .dense.fitting import agreement
from .dense.reference import Region
from .dense.refinement import coarse_motion
from .errors import NoCommonAnatomyError
from .motion import Motion

# Scores of right alignments between different people began at 0.51; those of unrelated pairs ended at 0.46.
REFUSED_BELOW, SURE_FROM = 0.48, 0.57
_FLUKE = 60.0  # So many patches can be bent into full agreement by chance.
_APART = 20.0  # Two alignments are rivals if they differ by this much, in units of the scale.
_RIVAL_MARGIN = 0.06
_SYMMETRIC_FROM = 0.85


@dataclass(frozen=True, eq=False)
class Alignment:
    """A coarse motion, how well the scans agree under it, and whether a quite different one does about as well."""

    motion: Motion
    score: float
    contested: bool = False


def align(reference: Region, target: Region, rounds: Iterable[list[np.ndarray]]) -> Alignment:
    """Test each round of proposed matrices until one is convincing."""
    patches = reference.patches(2, 2)

    def tested(matrix: np.ndarray) -> Alignment:
        motion = coarse_motion(reference, target, matrix)
        # Judged at a finer level than was fitted, which a wrong pose cannot have been bent to.
        correlation, overlap = agreement(patches, target.pyramid[2], motion)
        return Alignment(motion, correlation - _FLUKE / (1 + overlap * len(patches)))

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
    if contested and best.score > _SYMMETRIC_FROM:
        raise NoCommonAnatomyError("the scans fit equally in several poses, as a test object does and anatomy does not")
    return Alignment(best.motion, best.score, contested)
