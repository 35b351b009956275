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
_PARTIAL = 0.15  # Two scans that both stick out have more ways to agree by chance than one inside the other.
_APART = 20.0  # Two alignments are rivals if they differ by this much, in units of the scale.
_RIVAL_MARGIN = 0.06


@dataclass(frozen=True, eq=False)
class Alignment:
    """A coarse motion, and how well the scans agree under it."""

    motion: Motion
    score: float


def align(reference: Region, target: Region, rounds: Iterable[list[np.ndarray]]) -> Alignment:
    """Test each round of proposed matrices until one is convincing."""
    patches, theirs = reference.patches(2, 2), target.patches(4, 2).centres

    def tested(matrix: np.ndarray) -> Alignment:
        motion = coarse_motion(reference, target, matrix)
        # Judged at a finer level than was fitted, which a wrong pose cannot have been bent to.
        correlation, overlap = agreement(patches, target.pyramid[2], motion)
        covered = np.isfinite(reference.pyramid[4].at(motion.backward(theirs))).mean() if len(theirs) else 0
        doubt = _FLUKE / (1 + overlap * len(patches)) + _PARTIAL * (1 - max(overlap, covered))
        return Alignment(motion, correlation - doubt)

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
