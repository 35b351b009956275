"""Landmarks in a CSV file: a name and three coordinates a row, under a header that tells the coordinate system."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..limits import MAX_POINTS, check_limit
from .markups_json import OTHER_CELLS, SIGNS_TO_LPS, ControlPoint, control_point
from .spreadsheet import Sheet, find_sheet, parse_code, parse_number, plain_number, write_rows

_AXES = {"LPS": ("l", "p", "s"), "RAS": ("r", "a", "s"), "": ("x", "y", "z")}
_SYNONYMS = {"left": "l", "posterior": "p", "superior": "s", "right": "r", "anterior": "a"}
_LABEL_COLUMNS = ("label", "name", "landmark", "landmark name", "point", "id")
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "-")
_DEFINED = dict.fromkeys(("1", "true", "yes", ""), True) | dict.fromkeys(("0", "false", "no"), False)


@dataclass(frozen=True)
class TableStyle:
    """How a table was written, so that the user's spreadsheet opens the result in the same way."""

    system: str = "LPS"
    separator: str = ","
    decimal_mark: str = "."


def parse_table(text: str, assumed_system: str | None) -> tuple[list[ControlPoint], TableStyle]:
    sheet = find_sheet(text, lambda row: any(set(axes) <= set(map(_meaning, row)) for axes in _AXES.values()))
    if not sheet:
        raise InputError("has no header with coordinates in mm; it needs columns such as label,l,p,s or label,r,a,s")
    meanings = [_meaning(name) for name in sheet.header]
    named_system, axes = next(item for item in _AXES.items() if set(item[1]) <= set(meanings))
    if any(meanings.count(axis) > 1 for axis in axes):
        raise InputError("has several sets of coordinate columns; keep one")
    system = _system(sheet, named_system) or assumed_system
    if not system:
        raise InputError(
            "does not say whether x,y,z are LPS or RAS; name the columns l,p,s or r,a,s, or give --coordinates"
        )
    coordinates = [meanings.index(axis) for axis in axes]
    free = [at for at, name in enumerate(meanings) if name not in {*"lpsraxyz", "defined"}]
    label = next((meanings.index(name) for name in _LABEL_COLUMNS if name in meanings), free[0] if free else None)
    others = {sheet.header[at]: at for at in free if at != label and sheet.header[at]}

    points: list[ControlPoint] = []
    marks: set[str] = set()
    for line, row in sheet.rows:
        cells = [row[at] for at in coordinates]
        name = str(len(points) + 1) if label is None else row[label]
        if _is_no_point(name, cells):
            continue
        defined = parse_code(row[meanings.index("defined")]) if "defined" in meanings else ""
        if defined not in _DEFINED:  # Slicer gives an unplaced point the plausible position 0,0,0.
            raise InputError(f"line {line}: 'defined' must be 1 or 0, not {defined[:30]!r}")
        position = None
        if _DEFINED[defined] and not all(cell.lower() in _BLANKS for cell in cells):
            position = SIGNS_TO_LPS[system] * np.array([parse_number(cell, line) for cell in cells])
            marks |= set("".join(map(plain_number, cells))) & {".", ","}
            if len(marks) > 1:
                raise InputError(f"line {line}: decimal points and commas are mixed; use one, with no thousands mark")
        if any("\n" in cell and cell.count(sheet.separator) > 2 for cell in row):
            raise InputError(f"a quotation mark before line {line} is not closed")
        points.append(control_point(name, position) | {OTHER_CELLS: {key: row[at] for key, at in others.items()}})
        check_limit(len(points), MAX_POINTS, "points")
    return points, TableStyle(system, sheet.separator, marks.pop() if marks else ".")


def write_table(points: Sequence[ControlPoint], style: TableStyle, path: Path) -> None:
    """Write the columns of Slicer's own tables, then the user's other columns."""
    others = list(dict.fromkeys(key for point in points for key in point.get(OTHER_CELLS, {})))
    rows: list[Sequence[object]] = [["label", *_AXES[style.system], "defined", *others]]
    for point in points:
        cells = ["", "", ""]
        if point["position"]:
            cells = [
                f"{x:.6f}".replace(".", style.decimal_mark) for x in SIGNS_TO_LPS[style.system] * point["position"]
            ]
        rest = [point.get(OTHER_CELLS, {}).get(key, "") for key in others]
        rows.append([point["label"], *cells, int(bool(point["position"])), *rest])
    write_rows(path, rows, style.separator)


def _is_no_point(label: str, coordinates: list[str]) -> bool:
    """A row of units or of totals, or one with neither a label nor a position."""
    words = [_words(cell) for cell in coordinates]
    return words == [["mm"]] * 3 or label.lower() in ("total", "sum") or not (_words(label) or any(words))


def _words(cell: str) -> list[str]:
    return re.findall(r"[^\W_]+", cell.lower())


def _meaning(column: str) -> str:
    """A column's name without its case, its unit and its coordinate system: 'X_LPS (mm)' means 'x'."""
    return " ".join(_SYNONYMS.get(word, word) for word in _words(column) if word not in ("mm", "lps", "ras"))


def _system(sheet: Sheet, named_system: str) -> str | None:
    said = {word.upper() for column in sheet.header for word in _words(column)} | {named_system}
    for title in sheet.titles:
        said |= {
            word.upper() for word in re.findall(r"coordinates? ?(?:system)? (\w+)", " ".join(_words(" ".join(title))))
        }
    said &= SIGNS_TO_LPS.keys()
    if len(said) > 1:
        raise InputError("names both LPS and RAS; keep the one that its coordinates are in")
    return said.pop() if said else None
