"""Following the first scan's landmarks into the later scan."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..carried_landmarks import carry_landmarks, check_landmarks_lie_on
from ..errors import InputError
from .measurements import Measurement
from .names import Names, landmarks_of, listed, placed
from .rigid import MatchedPair
from .steadying import steadied

PLACING_ERROR = 0.5
"""What is assumed of a point that the user placed, in units of the scale."""
_UNMOVED = 0.002  # Only what files round away: a point of the user's may be very near ours.
_STATUSES = {"outside the reference": "outside the first scan", "outside the target": "outside the later scan"}


@dataclass(frozen=True, eq=False)
class FollowedPoints:
    """Row by row: the position in each scan (NaN for none), the later one's expected error, and where each is from."""

    names: list[str]
    first: np.ndarray
    later: np.ndarray
    errors: np.ndarray
    first_sources: list[str]
    later_sources: list[str]

    def with_midpoints(self, measurements: Sequence[Measurement]) -> "FollowedPoints":
        """A further row for each midpoint whose two ends are here."""
        points = self
        for item in (item for item in measurements if item.kind == "midpoint"):
            if item.name in points.names:
                raise InputError(f"the midpoint {item.name!r} has the name of a landmark")
            ends = [points.names.index(name) for name in map(Names(points.names).find, item.points) if name]
            if len(ends) == 2:
                first, later, errors = (
                    np.concatenate([values, values[ends].mean(0, keepdims=True)])
                    for values in (points.first, points.later, points.errors)
                )
                sources = [*points.first_sources, "midpoint"], [*points.later_sources, "midpoint"]
                points = FollowedPoints([*points.names, item.name], first, later, errors, *sources)
        return points


def follow_points(
    pair: MatchedPair,
    first: Mapping[str, np.ndarray],
    own: Mapping[str, np.ndarray],
    from_template: Collection[str],
) -> tuple[FollowedPoints, list[str]]:
    """The user's `own` later points replace the transferred ones. Also gives their names that pair with none."""
    correspondence, scale = pair.correspondence, pair.scale
    names, landmarks, partners, own = list(first), landmarks_of(first), Names(first).partners(own), placed(own)
    check_landmarks_lie_on(landmarks, correspondence.reference_grid, "first scan")
    check_landmarks_lie_on(landmarks_of(own), correspondence.target_grid, "later scan")
    carried = carry_landmarks([correspondence], [landmarks])
    later = steadied(pair, landmarks.positions, arrivals := carried.landmarks.positions)
    # Where the field and the surroundings disagree, either may be right: the bone may have grown there.
    errors = np.hypot(carried.expected_errors, np.linalg.norm(later - arrivals, axis=1) / 2)
    sources = [_STATUSES.get(status, status) for status in carried.statuses]
    rows, unpaired = {name: row for row, name in enumerate(names)}, []
    for name, point in own.items():
        if (partner := partners.get(name)) is None:
            unpaired.append(name)
        # Users edit a result and give all of it back: a point that lies where we put it is still ours.
        elif not np.linalg.norm(point - later[rows[partner]]) < _UNMOVED * scale:
            row = rows[partner]
            later[row], errors[row], sources[row] = point, PLACING_ERROR * scale, "user"
    if own and len(unpaired) == len(own):
        raise InputError(f"none of the later scan's landmarks ({listed(own)}) is named as one of the first scan's")
    origins = ["template" if name in from_template else "user" for name in names]
    return FollowedPoints(names, landmarks.positions, later, errors, origins, sources), unpaired
