"""Finding how two scans lie to each other: the forest proposes poses, and the images decide."""

from dataclasses import dataclass

import numpy as np

from .compute import in_parallel
from .dense.fitting import agreement
from .dense.reference import Region
from .dense.refinement import coarse_motion
from .errors import NoCommonAnatomyError
from .motion import Motion
from .poses import Pose, PoseSearch

_CLEAR_SUPPORT = 0.33
"""Twice what any wrong pose has had. With this much, no other turn is tried."""


@dataclass(frozen=True, eq=False)
class Alignment:
    """A coarse motion, its support among the matches, and how well the images agree under it."""

    motion: Motion
    support: float
    correlation: float
    overlap: float


def propose(search: PoseSearch) -> list[Pose]:
    """The poses worth testing, from the seeker to the other scan."""
    upright = search.settled(np.eye(3))
    if upright.support >= _CLEAR_SUPPORT:
        return [upright]
    poses = search.distinct([upright, *search.everywhere()])
    if not poses:
        raise NoCommonAnatomyError("the scans have no anatomy in common: no part of one is found in the other")
    return [pose for pose in poses[:6] if pose.support > 0.6 * poses[0].support]


def align(bone: Region, target: Region, poses: list[Pose]) -> list[Alignment]:
    """Each pose carried through the coarse deformation, best first."""

    def tested(pose: Pose) -> Alignment:
        motion = coarse_motion(bone, target, pose.matrix)
        return Alignment(motion, pose.support, *agreement(bone.patches(2, 2), target.pyramid[2], motion))

    return sorted(in_parallel(tested, poses), key=lambda found: -found.correlation * np.sqrt(found.support))
