"""Landmark files of every format, held as Slicer's markups in LPS mm."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from ..errors import InputError
from ..limits import MAX_LANDMARK_FILE_BYTES, MAX_POINTS, check_limit
from .faults import naming
from .fcsv import parse_fcsv, write_fcsv
from .landmark_table import TableStyle, parse_table, write_table
from .markups_json import SIGNS_TO_LPS, ControlPoint, Markup, control_point, parse_markups, point_list, write_markups

_SUFFIXES = {".json": ".mrk.json", ".fcsv": ".fcsv", ".csv": ".csv", ".tsv": ".tsv"}


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Markups of any type, with the format of their file. `points` runs through all of them in order."""

    markups: list[Markup]
    suffix: str = ".mrk.json"
    style: TableStyle = field(default_factory=TableStyle)

    @classmethod
    def of(cls, positions: Mapping[str, np.ndarray]) -> Self:
        """One list of points, from their LPS positions by label."""
        return cls([point_list([control_point(label, np.asarray(at, float)) for label, at in positions.items()])])

    @property
    def points(self) -> list[ControlPoint]:
        return [point for markup in self.markups for point in markup["controlPoints"]]

    @property
    def labels(self) -> list[str]:
        return [point["label"] for point in self.points]

    @property
    def positions(self) -> np.ndarray:
        """Of shape (n, 3), in LPS mm, with NaN for points that are unplaced or missing."""
        return np.array([point["position"] or [np.nan] * 3 for point in self.points], float).reshape(-1, 3)

    @property
    def keys(self) -> list[tuple[str, str, int]]:
        """What pairs a point with one in another file: its markup's type, its label, and which of that label it is."""
        seen: Counter[tuple[str, str]] = Counter()
        keys = []
        for markup in self.markups:
            for point in markup["controlPoints"]:
                name = (markup["type"], point["label"])
                keys.append((*name, seen[name]))
                seen[name] += 1
        return keys


def landmark_suffix(path: Path | str) -> str:
    """The ending that tells a landmark file's format; empty for any other name."""
    return _SUFFIXES.get(Path(path).suffix.lower(), "")


def read_landmarks(path: Path | str, coordinates: str | None = None) -> Landmarks:
    """Read a .mrk.json, .fcsv or CSV file. `coordinates`, "LPS" or "RAS", is for tables that do not say."""
    if coordinates and coordinates not in SIGNS_TO_LPS:
        raise InputError(f"the coordinate system must be 'LPS' or 'RAS', not {coordinates!r}")
    path, suffix = Path(path), landmark_suffix(path)
    with naming(path):
        check_limit(path.stat().st_size, MAX_LANDMARK_FILE_BYTES, "bytes")
        if not suffix:
            raise InputError("is not named as a landmark file: .mrk.json, .fcsv, .csv or .tsv")
        text = path.read_text(encoding="utf-8-sig")
        if suffix == ".mrk.json":
            check_limit(text.count('"position"'), MAX_POINTS, "points")
            landmarks = Landmarks(parse_markups(text))
        elif suffix == ".fcsv":
            landmarks = Landmarks([point_list(parse_fcsv(text, coordinates))], suffix)
        else:
            points, style = parse_table(text, coordinates)
            landmarks = Landmarks([point_list(points)], suffix, style)
        check_limit(len(landmarks.points), MAX_POINTS, "points")
    return landmarks


def write_landmarks(landmarks: Landmarks, path: Path) -> None:
    """Write in the format that `path` names."""
    suffix = landmark_suffix(path)
    if suffix == ".mrk.json":
        write_markups(landmarks.markups, path)
    elif suffix == ".fcsv":
        write_fcsv(landmarks.points, path)
    else:
        write_table(landmarks.points, landmarks.style, path)
