"""Measurements that are defined once by landmark name, and taken before and after."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files.faults import naming
from ..files.spreadsheet import find_sheet
from ..limits import check_limit
from .names import Names, listed, placed, plain

MAX_MEASUREMENTS = 2000
_POINT_COUNTS = {
    "distance": (2,),
    "angle": (3, 4),
    "point to plane": (1,),
    "midpoint": (2,),
    "plane": (3,),
    "difference": (2,),
}
_FRAME_PLANES = {"midsagittal": 0, "coronal": 1, "frankfort": 2}
_SHORTEST = 1e-6

Plane = tuple[np.ndarray, np.ndarray]  # a point and the unit normal


@dataclass(frozen=True)
class Measurement:
    """One definition. A midpoint or a plane is for later ones to use; a difference is of two earlier measurements.

    With a `plane`, a distance or an angle is projected on it.
    """

    name: str
    kind: str
    points: Sequence[str]
    plane: str = ""

    def __post_init__(self) -> None:
        if self.kind not in _POINT_COUNTS:
            raise InputError(f"{self.name!r} has the kind {self.kind!r}; the kinds are {listed(_POINT_COUNTS)}")
        if len(self.points) not in (counts := _POINT_COUNTS[self.kind]):
            needed = " or ".join(map(str, counts))
            raise InputError(f"the {self.kind} {self.name!r} takes {needed} names, but has {len(self.points)}")
        if self.kind == "point to plane" and not self.plane:
            raise InputError(f"{self.name!r} needs a plane")
        if self.plane and self.kind not in ("distance", "angle", "point to plane"):
            raise InputError(f"the {self.kind} {self.name!r} takes no plane")

    @property
    def definition(self) -> str:
        where = f" {'to' if self.kind == 'point to plane' else 'projected on'} {self.plane}" if self.plane else ""
        kind = "signed distance" if self.kind == "point to plane" else self.kind
        return f"{kind}: {(' minus ' if self.kind == 'difference' else ', ').join(self.points)}{where}"


STANDARD = (
    Measurement("SNA", "angle", ("S", "N", "A")),
    Measurement("SNB", "angle", ("S", "N", "B")),
    Measurement("ANB", "difference", ("SNA", "SNB")),
)


@dataclass(frozen=True)
class Reading:
    """A measurement's values. One that cannot be taken is NaN, and `note` says why."""

    measurement: Measurement
    unit: str
    before: float
    after: float
    note: str


def with_standard(own: Sequence[Measurement]) -> list[Measurement]:
    """The standard measurements, then the user's. One of the same name takes the standard one's place."""
    check_limit(len(own), MAX_MEASUREMENTS, "measurements")
    names = {plain(measurement.name) for measurement in own}
    if len(names) < len(own):
        raise InputError("two measurements have the same name")
    kept = [measurement for measurement in STANDARD if plain(measurement.name) not in names]
    everything, planes = [*kept, *own], set(_FRAME_PLANES)
    units: dict[str, str] = {}
    for item in sorted(everything, key=lambda item: item.kind == "difference"):
        if item.plane and plain(item.plane) not in planes:
            raise InputError(f"{item.name!r} uses the plane {item.plane!r}, which no row above it defines")
        if item.kind == "difference":
            first, second = (units.get(plain(name)) for name in item.points)
            if not first or first != second:
                raise InputError(f"{item.name!r} must be the difference of two distances or of two angles")
            units[plain(item.name)] = first
        elif item.kind == "plane":
            planes.add(plain(item.name))
        elif item.kind != "midpoint":
            units[plain(item.name)] = _unit(item)
    return everything


def read_measurements(path: Path | str) -> list[Measurement]:
    """A CSV file with the columns name, kind, point 1 to point 4, and plane."""
    with naming(path):
        text = Path(path).read_text(encoding="utf-8-sig")
        sheet = find_sheet(text, lambda row: {"name", "kind", "point1"} <= set(map(plain, row)))
        if not sheet:
            raise InputError("has no header with the columns name, kind, point 1, point 2, point 3, point 4 and plane")
        kinds, measurements = {plain(kind): kind for kind in _POINT_COUNTS}, []
        for line, row in sheet.rows:
            cells = dict(zip(map(plain, sheet.header), row, strict=True))
            points = tuple(name for number in "1234" if (name := cells.get(f"point{number}")))
            with naming(f"line {line}"):
                if not cells["name"]:
                    raise InputError("has no name")
                kind = kinds.get(plain(cells["kind"]), cells["kind"])
                measurements.append(Measurement(cells["name"], kind, points, cells.get("plane", "")))
        if not measurements:
            raise InputError("lists no measurements below its header")
        with_standard(measurements)
    return measurements


def take_measurements(
    measurements: Sequence[Measurement],
    before: Mapping[str, np.ndarray],
    after: Mapping[str, np.ndarray],
    oriented: bool,
) -> list[Reading]:
    """Both sets of points are in the first scan's frame, and have their midpoints."""
    visits = _Visit(before, oriented), _Visit(after, oriented)
    readings: dict[str, Reading] = {}
    for item in sorted(measurements, key=lambda item: item.kind == "difference"):
        if item.kind == "plane":
            for visit in visits:
                visit.planes[plain(item.name)] = item
        elif item.kind == "difference":
            one, other = (readings[plain(name)] for name in item.points)
            values = one.before - other.before, one.after - other.after
            readings[plain(item.name)] = Reading(item, one.unit, *values, one.note or other.note)
        elif item.kind != "midpoint":
            (first, why_first), (later, why_later) = (visit.take(item) for visit in visits)
            if item.kind == "angle" and item.plane:
                # Followed through 0 and 180 degrees, so that a cant that changes side shows its whole change.
                first, later = abs(first), abs(first) + np.copysign(1, first) * ((later - first + 180) % 360 - 180)
            note = why_first or (why_later and f"{why_later} in the later scan")
            readings[plain(item.name)] = Reading(item, _unit(item), first, later, note)
    return [readings[plain(item.name)] for item in measurements if plain(item.name) in readings]


def _unit(measurement: Measurement) -> str:
    return "deg" if measurement.kind == "angle" else "mm"


class _Unavailable(Exception):
    """Why a measurement cannot be taken."""


class _Visit:
    def __init__(self, points: Mapping[str, np.ndarray], oriented: bool) -> None:
        self.points, self.oriented = placed(points), oriented
        self.names = Names(points)
        self.planes: dict[str, Measurement] = {}

    def take(self, item: Measurement) -> tuple[float, str]:
        try:
            return float(self._value(item)), ""
        except _Unavailable as reason:
            return np.nan, str(reason)

    def _value(self, item: Measurement) -> float | np.floating:
        points = self._positions(item.points)
        if item.plane:
            origin, normal = self._plane(item.plane)
            heights = (points - origin) @ normal
            if item.kind == "point to plane":
                return heights[0]
            points = points - np.outer(heights, normal)
        if item.kind == "distance":
            return np.linalg.norm(points[1] - points[0])
        ends = [(1, 0), (1, 2)] if len(points) == 3 else [(0, 1), (2, 3)]
        one, other = (_direction(points[end] - points[start]) for start, end in ends)
        sine = np.cross(one, other) @ normal if item.plane else np.linalg.norm(np.cross(one, other))
        return np.degrees(np.arctan2(sine, one @ other))

    def _positions(self, wanted: Sequence[str]) -> np.ndarray:
        found = {name: self.names.find(name) or "" for name in wanted}
        if absent := [name for name in wanted if not found[name] or found[name] not in self.points]:
            raise _Unavailable(f"needs {listed(absent)}")
        return np.array([self.points[found[name]] for name in wanted])

    def _plane(self, name: str) -> Plane:
        if plain(name) in self.planes:
            first, second, third = self._positions(self.planes[plain(name)].points)
            return first, _direction(np.cross(second - first, third - first))
        if not self.oriented:
            raise _Unavailable("needs an oriented first scan")
        return np.zeros(3), np.eye(3)[_FRAME_PLANES[plain(name)]]


def _direction(vector: np.ndarray) -> np.ndarray:
    if np.linalg.norm(vector) < _SHORTEST:
        raise _Unavailable("its points give no direction")
    return vector / np.linalg.norm(vector)
