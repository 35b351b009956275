"""Slicer's .fcsv files. Slicer 4 wrote them in RAS, and Slicer 5 writes LPS."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..limits import MAX_POINTS, check_limit
from .markups_json import SIGNS_TO_LPS, ControlPoint, control_point
from .spreadsheet import find_sheet, parse_code, parse_number, split_rows

_COLUMNS = ["id", "x", "y", "z", "ow", "ox", "oy", "oz", "vis", "sel", "lock", "label", "desc", "associatedNodeID"]
_STATUS_COLUMN = len(_COLUMNS)  # Slicer 5 adds it without naming it.
_STATUSES = ["undefined", "preview", "defined", "missing"]
_SYSTEMS = {"0": "RAS", "RAS": "RAS", "1": "LPS", "LPS": "LPS"}
_FLAGS = {"vis": ("visibility", True), "sel": ("selected", True), "lock": ("locked", False)}


def parse_fcsv(text: str, assumed_system: str | None) -> list[ControlPoint]:
    stated = re.search(r"^\W*#\s*CoordinateSystem\s*=\s*(\w+)", text[:10_000].replace("\r", "\n"), re.I | re.M)
    system = _SYSTEMS.get(stated[1].upper()) if stated else assumed_system
    if not system:
        raise InputError("does not say whether it is in LPS or RAS; it needs a line such as '# CoordinateSystem = LPS'")

    sheet = find_sheet(text, lambda row: len(row) > 3 and bool(re.match(r"#\s*columns\s*=", row[0], re.I)))
    columns = [name.split("=")[-1].strip().lower() for name in (sheet.header if sheet else _COLUMNS)]
    if not {"x", "y", "z", "label"} <= set(columns):
        raise InputError("does not have the columns x, y, z and label")
    points: list[ControlPoint] = []
    width = 0
    for line, row in split_rows(text, sheet.separator if sheet else ","):
        if row[0].startswith("#"):
            continue
        # Rows of one file are equally long, so a shorter one that ends the file was cut.
        if len(row) < min(len(columns), _COLUMNS.index("label") + 1) or (len(row) < width and _is_last(line, text)):
            raise InputError(f"line {line} is cut off, or is not a point with its cells separated as in the header")
        width = len(row)
        points.append(_point(dict(zip(columns, row, strict=False)), row[_STATUS_COLUMN:], SIGNS_TO_LPS[system], line))
        check_limit(len(points), MAX_POINTS, "points")
    return points


def write_fcsv(points: Iterable[ControlPoint], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        stream.write("# Markups fiducial file version = 5.0\n# CoordinateSystem = LPS\n")
        stream.write(f"# columns = {','.join(_COLUMNS)}\n")
        writer = csv.writer(stream, lineterminator="\n")
        for number, point in enumerate(points, 1):
            # Programs that ignore the status must not find a plausible position.
            position = point["position"] or ["nan"] * 3
            flags = [int(bool(point.get(key, default))) for key, default in _FLAGS.values()]
            texts = [" ".join(str(point.get(key, "")).splitlines()) for key in ("label", "description")]
            status = _STATUSES.index(point["positionStatus"])
            writer.writerow([number, *position, 0, 0, 0, 1, *flags, *texts, "", status, 0])


def _is_last(line: int, text: str) -> bool:
    return not text.endswith(("\n", "\r")) and line == len(text.splitlines())


def _point(cells: dict[str, str], unnamed: list[str], signs: np.ndarray, line: int) -> ControlPoint:
    code = parse_code(unnamed[0]) if unnamed else ""
    if code not in ("", "0", "1", "2", "3"):
        raise InputError(f"line {line} has more cells than a point has; does a cell hold a comma?")
    status = _STATUSES[int(code or 2)]
    position = signs * [parse_number(cells[axis], line) for axis in "xyz"] if status == "defined" else None
    codes = {key: parse_code(cells[column]) for column, (key, _) in _FLAGS.items() if cells.get(column)}
    if not set(codes.values()) <= {"0", "1"} or any(unnamed[2:]):
        raise InputError(f"line {line} does not fit the columns; does a number have a decimal comma?")
    flags = {key: code == "1" for key, code in codes.items()}
    return control_point(cells["label"], position, status, description=cells.get("desc", ""), **flags)
