"""Landmark files through one correspondence or several: points, planes and boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from .errors import InputError
from .files.landmarks import Landmarks
from .files.markups_json import ControlPoint, Markup, point_list
from .frames import best_rotation, carry_frame
from .grid import Grid, affine

if TYPE_CHECKING:
    from . import Correspondence

_EDGE = 2.0  # voxels beyond the reference's edge within which a landmark still counts as on it
UNMOVED = 0.05  # mm within which a point that the user gives back is still ours


@dataclass(frozen=True, eq=False)
class CarriedLandmarks:
    """Landmarks on the target, each with an expected error (NaN without a position) and a status."""

    landmarks: Landmarks
    expected_errors: np.ndarray
    statuses: list[str]


def check_landmarks_lie_on(landmarks: Landmarks, scan: Grid, role: str = "reference") -> None:
    """Refuse landmarks that have nothing to do with the scan, or that fit it only in the other coordinate system."""
    placed = landmarks.positions[~np.isnan(landmarks.positions[:, 0])]
    inside, inside_if_flipped = _near(scan, placed).sum(), _near(scan, placed * (-1, -1, 1)).sum()
    confused = inside <= len(placed) / 2 < inside_if_flipped
    if confused or (len(placed) and not inside):
        hint = "; they would if LPS and RAS were swapped" if confused else ""
        raise InputError(
            f"the landmarks do not lie on the {role}: {len(placed) - inside} of {len(placed)} are outside{hint}"
        )


def carry_landmarks(
    correspondences: Sequence["Correspondence"], sets: Sequence[Landmarks | None], corrected: set[tuple] | None = None
) -> CarriedLandmarks:
    """Carry the first set there is. The others' point lists are fused with it by label, and add the labels it lacks."""
    sources = [(mapping, given) for mapping, given in zip(correspondences, sets, strict=True) if given]
    landmarks = _with_all_labels([given for _, given in sources])
    keys = landmarks.keys
    rows = [_positions(given, keys, own=not at) for at, (_, given) in enumerate(sources)]
    placed = _in_any(rows)
    for (mapping, _), points in zip(sources, rows, strict=True):
        points[~_near(mapping.reference_grid, points)] = np.nan
    usable = _in_any(rows)

    first = sources[0][0]
    moved, errors = np.full((len(keys), 3), np.nan), np.full(len(keys), np.nan)
    if usable.any() and len(sources) == 1:
        moved[usable], errors[usable] = first.transfer_points(rows[0][usable]), first.expected_error(rows[0][usable])
    elif usable.any():
        from . import fuse_points

        moved[usable], errors[usable] = fuse_points([pair[0] for pair in sources], [row[usable] for row in rows])
    arrived = usable & first.target_grid.contains(moved)
    statuses = np.select(
        [~placed, ~usable, ~arrived, np.array([key in (corrected or ()) for key in keys], bool)],
        ["unplaced", "outside the reference", "outside the target", "corrected"],
        "transferred",
    )
    outcomes = zip(moved.tolist(), placed, arrived, strict=True)
    markups = [
        _carried(markup, [_placed(point, *next(outcomes)) for point in markup["controlPoints"]], first.transfer_points)
        for markup in landmarks.markups
    ]
    return CarriedLandmarks(replace(landmarks, markups=markups), np.where(arrived, errors, np.nan), statuses.tolist())


def apply_corrections(
    correspondences: Sequence["Correspondence"], sets: Sequence[Landmarks | None], corrections: Landmarks
) -> tuple[list["Correspondence"], set[tuple]]:
    """Constrain each correspondence by the user's points in the target, and say which points those were.

    Users edit a result and give all of it back, so points that lie where we put them are no corrections.
    """
    before = carry_landmarks(correspondences, sets).landmarks
    known, wanted = set(before.keys), corrections.positions
    placed = ~np.isnan(wanted[:, 0])
    for key, is_placed in zip(corrections.keys, placed, strict=True):
        if is_placed and key not in known:
            raise InputError(f"the corrected point {key[1]!r} is not among the reference's landmarks")
    unmoved = np.linalg.norm(wanted - _positions(before, corrections.keys), axis=1) < UNMOVED
    results, used = [], np.zeros(len(wanted), bool)
    for mapping, given in zip(correspondences, sets, strict=True):
        starts = _positions(given or Landmarks([]), corrections.keys)
        chosen = placed & ~unmoved & _near(mapping.reference_grid, starts)
        results.append(mapping.corrected(starts[chosen], wanted[chosen]) if chosen.any() else mapping)
        used |= chosen
    return results, {key for key, is_used in zip(corrections.keys, used, strict=True) if is_used}


def _in_any(positions: list[np.ndarray]) -> np.ndarray:
    return np.logical_or.reduce([~np.isnan(points[:, 0]) for points in positions])


def _near(grid: Grid, points: np.ndarray) -> np.ndarray:
    return np.all(np.abs(grid.index(points) - (grid.size - 1) / 2) <= grid.size / 2 + _EDGE, axis=-1)


def _positions(landmarks: Landmarks, keys: list[tuple[str, str, int]], own: bool = True) -> np.ndarray:
    """The positions for these keys. Only point lists pair across references: a curve's third point is no landmark."""
    rows = {key: row for row, key in enumerate(landmarks.keys) if own or key[0] == "Fiducial"}
    return np.vstack([landmarks.positions, np.full(3, np.nan)])[[rows.get(key, -1) for key in keys]]


def _with_all_labels(sets: Sequence[Landmarks]) -> Landmarks:
    first, known, added = sets[0], set(sets[0].keys), []
    for other in sets[1:]:
        for key, point in zip(other.keys, other.points, strict=True):
            if key[0] == "Fiducial" and key not in known:
                known.add(key)
                added.append({name: point[name] for name in ("label", "position", "positionStatus")})
    return replace(first, markups=[*first.markups, point_list(added)]) if added else first


def _placed(point: ControlPoint, position: list[float], was_placed: bool, arrived: bool) -> ControlPoint:
    point = {key: value for key, value in point.items() if key != "associatedNodeID"}  # It names the reference.
    if not was_placed:
        return point
    return point | {"position": position if arrived else "", "positionStatus": "defined" if arrived else "missing"}


def _carried(markup: Markup, points: list[ControlPoint], move: Callable[[np.ndarray], np.ndarray]) -> Markup:
    carried = markup | {"controlPoints": points}
    if "measurements" in markup:  # Slicer measures again when it loads the file.
        carried["measurements"] = [{k: v for k, v in item.items() if k != "value"} for item in markup["measurements"]]
    if markup["type"] in ("Plane", "ROI") and "center" in markup and _has_a_place(markup):
        carried |= _carried_frame(markup, points, move)
    return carried


def _has_a_place(markup: Markup) -> bool:
    return not markup["controlPoints"] or any(point["position"] for point in markup["controlPoints"])


def _carried_frame(markup: Markup, points: list[ControlPoint], move: Callable[[np.ndarray], np.ndarray]) -> Markup:
    centre, axes = np.array(markup["center"]), np.reshape(markup.get("orientation", np.eye(3)), (3, 3))
    size = np.array(markup.get("size", (0, 0, 0)), float)
    new_centre, new_axes, new_size = carry_frame(centre, axes, size, move)
    turn = new_axes @ axes.T
    pairs = [(old["position"], new["position"]) for old, new in zip(markup["controlPoints"], points, strict=True)]
    pairs = [pair for pair in pairs if all(pair)]
    if markup["type"] == "Plane" and markup.get("planeType") != "pointNormal" and len(pairs) >= 3:
        before, after = np.moveaxis(np.array(pairs), 1, 0)  # Such a plane goes through its points.
        turn = best_rotation(before, after)
        new_centre = after.mean(0) + turn @ (centre - before.mean(0))

    stretch = np.divide(new_size, size, out=np.ones(3), where=size != 0)
    motion = affine(turn, new_centre - turn @ centre)
    changes = {"center": new_centre, "orientation": turn @ axes, "size": new_size}
    if "normal" in markup:
        changes["normal"] = turn @ markup["normal"]
    if "baseToNode" in markup:
        changes["baseToNode"] = motion @ np.reshape(markup["baseToNode"], (4, 4))
    if "planeBounds" in markup:
        changes["planeBounds"] = np.repeat(stretch[:2], 2) * markup["planeBounds"]
    return {key: value.ravel().tolist() for key, value in changes.items() if key != "size" or key in markup}
