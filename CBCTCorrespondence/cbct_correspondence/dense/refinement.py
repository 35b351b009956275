"""From one matrix to the whole mapping: first all bone together, then each segment on its own."""

from collections.abc import Sequence

import numpy as np

from ..compute import in_parallel
from ..mapping import Mapping, Part
from ..motion import Motion
from ..poses import similarity
from ..working import Pyramid
from .fitting import Stage, agreement, fit_field, fit_linear
from .reference import Region

T = dict(
    coarse=[Stage(4, 2, 4, 8, 0.03, 0.06, 0), Stage(4, 2, 2, 6, 0.03, 0.06, 0)],
    fine=[Stage(2, 2, 4, 8, 0.03, 0.09, 0), Stage(1, 4, 6, 4, 0.03, 0.09, 0)],
    part=[Stage(2, 2, 2, 10, 0.03, 0.06, 0), Stage(1, 3, 3, 6, 0.03, 0.09, 0)],
)


def fit_stages(region: Region, target: Pyramid, motion: Motion, stages: Sequence[Stage]) -> Motion:
    for stage in stages:
        patches = region.patches(stage.level, stage.stride)
        motion = fit_field(patches, target[stage.level], motion, region.nodes(stage.level * stage.node), stage)
    return motion


def coarse_motion(bone: Region, target: Pyramid, matrix: np.ndarray) -> Motion:
    """A deformation good to a few millimetres: enough to judge a pose by."""
    matrix = fit_linear(bone.patches(4, 2), target[4], matrix, 5, 3.0)
    return fit_stages(bone, target, Motion.linear(matrix), T["coarse"])


def refine(bone: Region, segments: Sequence[Region], target: Pyramid, coarse: Motion) -> Mapping:
    shared = fit_stages(bone, target, coarse, T["fine"])
    parts = in_parallel(lambda region: _fit_part(region, target, shared), segments[::-1])[::-1]
    return Mapping(shared, tuple(filter(None, parts)), target.scale)


def _fit_part(region: Region, target: Pyramid, shared: Motion) -> Part | None:
    assert region.territory
    return Part(fit_stages(region, target, shared, T["part"]), region.territory.distance)
