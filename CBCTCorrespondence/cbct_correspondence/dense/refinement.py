"""From one matrix to the whole mapping: first all bone together, then each segment on its own."""

from collections.abc import Sequence

import numpy as np

from ..compute import in_parallel
from ..mapping import Mapping, Part
from ..motion import Motion
from ..poses import similarity
from .fitting import P, Side, Stage, fit_field, fit_linear
from .reference import Region

T = dict(
    coarse=[Stage(4, 2, 4, 8, 0.12, 0.3, 0.7), Stage(4, 2, 2, 6, 0.12, 0.3, 0.7)],
    fine=[Stage(2, 2, 3, 8, 0.05, 0.12, 0.7), Stage(1, 3, 4, 8, 0.05, 0.12, 0.5)],
    part=[Stage(2, 2, 2, 8, 0.05, 0.12, 0.7), Stage(1, 3, 3, 6, 0.05, 0.12, 0.3)],
)
_FEWEST_PATCHES = 4


def side(region: Region, other: Region, stage: Stage) -> Side:
    return Side(region.patches(stage.level, stage.stride), other.pyramid[stage.level])


def fit_stages(region: Region, target: Region, motion: Motion, stages: Sequence[Stage]) -> Motion:
    for stage in stages:
        here, there = side(region, target, stage), side(target, region, stage)
        if region.territory:
            there = Side(target.patches_in(region.territory, motion, stage.level, stage.stride), there.other)
        motion = fit_field(here, there, motion, region.nodes(stage.level * stage.node), stage)
    return motion


def coarse_motion(bone: Region, target: Region, matrix: np.ndarray) -> Motion:
    """A deformation good to a few millimetres: enough to judge a pose by."""
    matrix = fit_linear(bone.patches(4, 2), target.pyramid[4], matrix, 5, P.get("strain", 3.0))
    return fit_stages(bone, target, Motion.linear(matrix), T["coarse"])


def refine(bone: Region, segments: Sequence[Region], target: Region, coarse: Motion) -> Mapping:
    shared = fit_stages(bone, target, coarse, T["fine"])
    largest_first = in_parallel(lambda region: _fit_part(region, target, shared), segments[::-1])
    return Mapping(shared, tuple(filter(None, largest_first[::-1])), target.pyramid.scale)


def _fit_part(region: Region, target: Region, shared: Motion) -> Part | None:
    """A segment stays exactly rigid unless bending it explains the target clearly better."""
    assert region.territory
    distance, finest = region.territory.distance, side(region, target, T["part"][-1])
    if len(finest.patches) < _FEWEST_PATCHES:
        return None
    rigid = Motion.linear(fit_rigid(region, target, shared))
    as_shared, as_rigid = finest.forward(shared), finest.forward(rigid)
    solid = as_rigid.correlation.mean() > as_shared.correlation.mean() - 0.03
    flexible = fit_stages(region, target, rigid if solid else shared, T["part"])
    if solid:
        as_flexible = finest.forward(flexible).correlation
        changed = (as_flexible > 0.85) & (as_flexible > as_rigid.correlation + 0.25)
        changed = np.count_nonzero(distance.at(finest.patches.centres[changed]) < 0)
        if P.get("v"):
            print(
                len(as_flexible),
                *(f"{a.mean():.3f}" for a in (as_shared.correlation, as_rigid.correlation, as_flexible)),
                changed,
            )
        if changed < P.get("changed", 10):
            return Part(rigid.on(region.nodes(4)), distance, rigid=True)
    return Part(flexible, distance)


def fit_rigid(region: Region, target: Region, start: Motion) -> np.ndarray:
    centres = region.patches(1, 3).centres
    matrix = similarity(centres, start.forward(centres), np.ones(len(centres)), largest=1)
    for level, stride in ((2, 2), (1, 3)):
        matrix = fit_linear(region.patches(level, stride), target.pyramid[level], matrix, 12, np.inf)
    return matrix
