"""From one matrix to the whole mapping: first all bone together, then each segment on its own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..compute import in_parallel, together
from ..grid import apply_affine
from ..mapping import Mapping, Part
from ..motion import Motion
from ..poses import Locator, similarity
from ..territories import Territory
from ..volume import Volume
from .fitting import Side, Stage, agreement, fit_field, fit_linear
from .patches import compare
from .pieces import with_pieces
from .reference import Region
from .sharpness import equally_sharp

_COARSE = (Stage(4, 2, 4, 8, 0.12, 0.3, 0.7), Stage(4, 2, 2, 6, 0.12, 0.3, 0.7))
_MIDDLE, _FINE = Stage(2, 2, 3, 8, 0.05, 0.12, 0.7), Stage(1, 3, 4, 8, 0.05, 0.12, 0.5)
_PART_MIDDLE, _PART_FINE = Stage(2, 2, 2, 8, 0.05, 0.12, 0.7), Stage(1, 3, 3, 8, 0.05, 0.12, 0.3)
# Between people many fits are nearly as good, and sparse patches would let noise choose among them.
_DENSE_MIDDLE, _DENSE_FINE = Stage(2, 1, 2, 8, 0.05, 0.12, 0.7), Stage(1, 2, 3, 8, 0.05, 0.12, 0.5)
_LOCAL_CHANGE = Stage(1, 2, 2, 10, 0.02, 0.02, 0)
_FEWEST_PATCHES = 4
_GUESSED_RIM = 1.5
_CLEAR_GAIN, _SLIGHT_GAIN = 0.03, 0.002  # In correlation
_ELSEWHERE = 4.0  # A pose nearer than this to the shared motion, in units of the scale, is no new idea.
_CHANGED_PATCHES = 8


def coarse_motion(reference: Region, target: Region, matrix: np.ndarray) -> Motion:
    """A deformation good to a few millimetres: enough to judge a pose by."""
    matrix = fit_linear(reference.patches(4, 2), target.pyramid[4], matrix, 5, 3.0)
    return _fit(reference, target, Motion.linear(matrix), *_COARSE)


def cut_ahead(regions: Sequence[Region]) -> Sequence[Region]:
    """Cut the finer patches that will be needed, while a core is free."""
    for region in regions:
        for stage in (_PART_MIDDLE, _PART_FINE) if region.territory else (_FINE,):
            region.patches(stage.level, stage.stride)
    return regions


def middle_motion(reference: Region, target: Region, coarse: Motion) -> Motion:
    return _fit(reference, target, coarse, _MIDDLE)


def mapping_of(
    reference: Region, segments: Sequence[Region], target: Region, middle: Motion, locate: Locator, alike: bool
) -> Mapping:
    """Only scans that are `alike`, as those of one patient are, have rigid bone in common."""
    if alike:
        reference, segments, target = equally_sharp(reference, segments, target)
    shown = [region for region in segments if _is_shown(region, target, middle)]
    fit, stages = _same_part if alike else _other_part, (_FINE,) if alike or shown else (_FINE, _DENSE_FINE)
    shared, *largest_first = together(
        partial(_fit, reference, target, middle, *stages),
        *(partial(fit, region, target, middle, locate) for region in shown[::-1]),
    )
    mapping = Mapping(shared, tuple(largest_first[::-1]), target.pyramid.scale)
    if not alike:
        return mapping
    parted = with_pieces(mapping, reference, target, locate)
    return replace(parted, parts=tuple(in_parallel(partial(_grown, reference, target, mapping), parted.parts)))


def _grown(reference: Region, target: Region, unparted: Mapping, part: Part) -> Part:
    """Let a guessed piece bend if the field explained most of it better, as where the patient has grown."""
    if not (part.guessed and part.rigid):
        return part
    patches = reference.patches(_FINE.level, _FINE.stride)
    own, distance = part.reach(patches.centres)
    own = own[distance < 1]
    probes = patches[own[:: len(own) // 2000 + 1]]
    before = compare(probes, target.pyramid[1], unparted.frames(probes.centres)).correlation
    rigid = Side(probes, target.pyramid[1]).forward(part.motion).correlation
    if len(probes) < _FEWEST_PATCHES or np.median(before - rigid) < _SLIGHT_GAIN:
        return part
    mask = Volume((part.distance.values < _GUESSED_RIM).astype(np.float32), part.distance.grid)
    region = Region(reference.pyramid, Territory(part.distance, mask))
    matrix = fit_linear(region.patches(2, _PART_MIDDLE.stride), target.pyramid[2], part.motion.matrix, 8, 0.1)
    return replace(part, motion=_fit(region, target, Motion.linear(matrix), _PART_MIDDLE, _PART_FINE), rigid=False)


def _fit(region: Region, target: Region, motion: Motion, *stages: Stage) -> Motion:
    for stage in stages:
        level, stride, territory = stage.level, stage.stride, region.territory
        theirs = target.patches_in(territory, motion, level, stride) if territory else target.patches(level, stride)
        here, there = Side(region.patches(level, stride), target.pyramid[level]), Side(theirs, region.pyramid[level])
        motion = fit_field(here, there, motion, region.nodes(level * stage.node), stage)
    return motion


def _is_shown(region: Region, target: Region, shared: Motion) -> bool:
    patches = region.patches(1, _PART_FINE.stride)
    return Side(patches, target.pyramid[1]).forward(shared).known.sum() >= _FEWEST_PATCHES


def _other_part(region: Region, target: Region, shared: Motion, locate: Locator) -> Part:
    assert region.territory
    placed = _placed(region, target, shared, locate, _DENSE_MIDDLE)
    return Part(_fit(region, target, placed, _DENSE_FINE, _DENSE_FINE), region.territory.distance)


def _same_part(region: Region, target: Region, shared: Motion, locate: Locator) -> Part:
    """A segment stays exactly rigid unless bending it explains the target clearly better."""
    assert region.territory
    distance, finest = region.territory.distance, Side(region.patches(1, _PART_FINE.stride), target.pyramid[1])
    centres, bent = finest.patches.centres, _placed(region, target, shared, locate, _PART_MIDDLE)
    matrix = similarity(centres, bent.forward(centres), np.ones(len(centres)), largest=1)
    for stage in (_PART_MIDDLE, _PART_FINE):
        matrix = fit_linear(region.patches(stage.level, stage.stride), target.pyramid[stage.level], matrix, 12, np.inf)
    rigid = Motion.linear(matrix)
    as_rigid, as_bent = (finest.forward(motion).correlation for motion in (rigid, bent))
    # Bending always gains a little at the rim, where neighbours pull; the median patch is not there.
    if as_bent.mean() > as_rigid.mean() + _CLEAR_GAIN or np.median(as_bent) > np.median(as_rigid) + _CLEAR_GAIN / 4:
        return Part(_fit(region, target, bent, _PART_FINE, _PART_FINE), distance)
    bent = _fit(region, target, rigid, _PART_MIDDLE, _PART_FINE)
    as_bent = finest.forward(bent).correlation
    apart = np.linalg.norm(bent.forward(centres) - rigid.forward(centres), axis=1)
    mended = centres[(as_bent > 0.85) & (as_bent > as_rigid + 0.25) & (apart > 3 * np.median(apart))]
    if np.count_nonzero(distance.at(mended) < 0) >= _CHANGED_PATCHES:
        return Part(_fit(region, target, bent, _LOCAL_CHANGE), distance)
    return Part(rigid.on(region.nodes(4)), distance, rigid=True)


def _placed(region: Region, target: Region, shared: Motion, locate: Locator, stage: Stage) -> Motion:
    """From the shared motion, or from the segment's own pose if that is clearly better, as for a mouth wide open."""
    assert region.territory
    distance = region.territory.distance
    pose = locate(lambda points: distance.at(points) < 1, shared.matrix)
    patches, found = region.patches(stage.level, stage.stride), _fit(region, target, shared, stage)
    if pose is None or not len(patches):
        return found
    apart = np.linalg.norm(apply_affine(pose, patches.centres) - found.forward(patches.centres), axis=1).mean()
    if apart < _ELSEWHERE * target.pyramid.scale:
        return found
    own = _fit(region, target, coarse_motion(region, target, pose), stage)
    (usual, usual_seen), (gained, seen) = (agreement(patches, target.pyramid[2], motion) for motion in (found, own))
    return own if gained > usual + _CLEAR_GAIN and seen > 0.7 * usual_seen else found
