"""Steadying landmarks that lie on no segment.

A dense field follows noise by tenths of a millimetre, most of all in a hollow such as sella, and that is a degree of
SNA. In one patient most places move rigidly with their surroundings. Where the voxels say so, that motion is used.
"""

import numpy as np

from ..compute import in_parallel
from ..dense.fitting import agreement, fit_linear
from ..dense.patches import NOISE, Patches, centres_of, cut_patches, survey
from ..motion import Motion
from .rigid import MatchedPair, robust_fit

_SURROUNDINGS, _SHARING, _APART = 18.0, 6.0, 1.0  # in units of the scale
_FEWEST_PATCHES, _NEAREST_PATCHES = 100, 30
_LOSS_AROUND, _MORE_LOSS_NEARBY = 0.02, 0.02
"""How much less the patches may correlate under the rigid motion than under the field, which also fits noise."""


def steadied(pair: MatchedPair, points: np.ndarray, arrivals: np.ndarray) -> np.ndarray:
    """`arrivals` are where the correspondence takes the (n, 3) points; NaN stays."""
    mapping, found = pair.correspondence.mapping, arrivals.copy()
    owners, say = mapping.owners(np.nan_to_num(points))
    waiting = np.isfinite(arrivals[:, 0]) & ((owners < 0) | (say < 1))
    groups = []
    while waiting.any():
        near = np.linalg.norm(points - points[waiting.argmax()], axis=1) <= _SHARING * pair.scale
        groups.append(np.flatnonzero(waiting & near))
        waiting &= ~near

    def steady(group: np.ndarray) -> None:
        found[group] = _with_surroundings(pair, points[group], arrivals[group])

    in_parallel(steady, groups)
    return found


def _with_surroundings(pair: MatchedPair, points: np.ndarray, arrivals: np.ndarray) -> np.ndarray:
    mapping = pair.correspondence.mapping
    field, here, there, reach = mapping.shared, pair.here[1], pair.there[1], _SURROUNDINGS * pair.scale
    corners = survey(here, here.grid.box_around(points[:1], reach), 2)[0]
    patches = cut_patches(here, corners[np.linalg.norm(centres_of(here, corners) - points[0], axis=1) < reach])
    patches = patches[(patches.contrast > NOISE) & pair.shown_later(field.forward(patches.centres))]
    # A segment that goes elsewhere, as a condyle does beside porion, is no part of the surroundings.
    apart = [
        np.linalg.norm(part.motion.forward(points[0]) - arrivals[0]) > _APART * pair.scale for part in mapping.parts
    ]
    patches = patches[~np.array([*apart, False])[mapping.owners(patches.centres)[0]]]
    if len(patches) < _FEWEST_PATCHES:
        return arrivals
    start = robust_fit(patches.centres, field.forward(patches.centres), pair.scale)
    rigid = Motion.linear(fit_linear(patches, there, start, 12, np.inf))

    def loss(chosen: Patches) -> float:
        return agreement(chosen, there, field)[0] - agreement(chosen, there, rigid)[0]

    if (around := loss(patches)) > _LOSS_AROUND:
        return arrivals
    nearest = np.argsort(np.linalg.norm(points[:, None] - patches.centres, axis=2))[:, :_NEAREST_PATCHES]
    # Noise costs as much everywhere; a real change costs more where it is.
    unchanged = [[loss(patches[rows]) <= max(around, 0) + _MORE_LOSS_NEARBY] for rows in nearest]
    return np.where(unchanged, rigid.forward(points), arrivals)
