"""Slicer's .mrk.json files. Their list of markups, in LPS, is also how every landmark file is held in memory."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError

Markup = dict[str, Any]
ControlPoint = dict[str, Any]

OTHER_CELLS = "otherCells"
"""The key under which a point from a table keeps the cells that mean nothing to us."""

SIGNS_TO_LPS = {"LPS": np.array([1.0, 1.0, 1.0]), "RAS": np.array([-1.0, -1.0, 1.0])}
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)
# The length of each list of numbers, and how many of its first entries change sign between RAS and LPS.
_GEOMETRY = {
    "position": (3, 2),
    "center": (3, 2),
    "normal": (3, 2),
    "orientation": (9, 6),
    "baseToNode": (16, 8),
    "objectToBase": (16, 8),
    "size": (3, 0),
    "planeBounds": (4, 0),
}
_FARTHEST = 1e7  # mm


def point_list(points: list[ControlPoint]) -> Markup:
    return {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": points}


def control_point(label: str, position: np.ndarray | None, status: str = "defined", **others: Any) -> ControlPoint:
    """A control point as Slicer writes it. Without a position it is unplaced."""
    if position is None or status != "defined":
        return {"label": label, **others, "position": "", "positionStatus": _unplaced(status)}
    return {
        "label": label,
        **others,
        "position": _numbers(position.tolist(), "position", False),
        "positionStatus": status,
    }


def parse_markups(text: str) -> list[Markup]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"is cut off, or is not JSON (line {error.lineno})") from None
    except (RecursionError, ValueError):
        raise InputError("is not a Slicer markups file") from None
    markups = document.get("markups") if isinstance(document, dict) else None
    if not _is_list_of_objects(markups):
        raise InputError("is not a Slicer markups file: it has no list of markups")
    return [_in_lps(markup) for markup in markups or []]


def write_markups(markups: list[Markup], path: Path) -> None:
    """One control point a line: readable, and many times quicker than JSON's indenting writer."""

    def encoded(markup: Markup) -> str:
        rest = json.dumps({key: value for key, value in markup.items() if key != "controlPoints"})
        points = ",\n  ".join(json.dumps(_for_slicer(point)) for point in markup["controlPoints"])
        return f'{rest[:-1]}, "controlPoints": [\n  {points}\n ]}}'

    lists = ",\n ".join(map(encoded, markups))
    path.write_text(f'{{"@schema": "{_SCHEMA}", "markups": [\n {lists}\n]}}\n', encoding="utf-8")


def _for_slicer(point: ControlPoint) -> ControlPoint:
    return {key: value for key, value in point.items() if key != OTHER_CELLS}


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _in_lps(markup: Markup) -> Markup:
    system, units = str(markup.get("coordinateSystem", "LPS")).upper(), markup.get("coordinateUnits", "mm")
    if system not in SIGNS_TO_LPS:
        raise InputError(f"has the coordinate system {system[:30]!r}; LPS or RAS is needed")
    if (units[:1] if isinstance(units, list) else [units]) != ["mm"]:
        raise InputError("has coordinates that are not in mm")
    points = markup.get("controlPoints", [])
    lists_are_sound = _is_list_of_objects(points) and _is_list_of_objects(markup.get("measurements", []))
    if not isinstance(markup.get("type"), str) or not lists_are_sound:
        raise InputError("is not a Slicer markups file: a markup lacks its type or its list of control points")
    flip = system == "RAS"
    return _geometry_in_lps(markup, flip) | {
        "coordinateSystem": "LPS",
        "controlPoints": [_point_in_lps(point, flip) for point in points],
    }


def _point_in_lps(point: ControlPoint, flip: bool) -> ControlPoint:
    status = point.get("positionStatus", "defined")
    if status not in ("defined", "undefined", "missing", "preview"):
        raise InputError(f"has a point whose positionStatus is {str(status)[:30]!r}")
    point = point | {"label": "" if point.get("label") is None else str(point["label"])}
    if status == "defined" and point.get("position") not in (None, ""):
        return _geometry_in_lps(point, flip) | {"positionStatus": status}
    point.pop("position", None)
    return _geometry_in_lps(point, flip) | {"position": "", "positionStatus": _unplaced(status)}


def _unplaced(status: str) -> str:
    return status if status == "missing" else "undefined"


def _geometry_in_lps(item: dict[str, Any], flip: bool) -> dict[str, Any]:
    return item | {key: _numbers(item[key], key, flip) for key in _GEOMETRY.keys() & item.keys()}


def _numbers(values: object, key: str, flip: bool) -> list[float]:
    length, flipped = _GEOMETRY[key]
    if not (
        isinstance(values, list)
        and len(values) == length
        and all(type(value) in (int, float) and abs(value) < _FARTHEST for value in values)
    ):
        raise InputError(f"has a {key} that is not {length} ordinary numbers: {str(values)[:60]}")
    return [-value for value in values[:flipped]] + values[flipped:] if flip else values
