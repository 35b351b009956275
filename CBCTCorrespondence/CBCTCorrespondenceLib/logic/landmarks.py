"""Point lists: paired by label between references, and each point's record after a transfer."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from slicer import vtkMRMLMarkupsNode as Markups

from ..worker.values import CarriedRows
from .edits import markDelivered, movedSince
from .shapes import PointList, labelsOf, placedPoints, pointsOnReference
from .spaces import ScanSpace

DOUBTFUL_MM = 2.0
"""Orthodontists accept a landmark within this distance."""

Key = tuple[str, int]
"""A label, and how many points of the same reference have had it before."""

_RECORDS = "CBCTCorrespondence.landmarks"


@dataclass(eq=False, slots=True)
class Landmark:
    """A transferred point as it is now. `position` is in its list's own coordinates, `source` in its scan's."""

    node: Markups
    index: int
    key: Key
    position: np.ndarray | None  # None if missing or unplaced
    source: list[float] | None  # on the first reference
    expectedErrorMm: float | None  # None if it came out missing or unplaced
    corrected: bool  # placed by the user
    fedBack: bool  # and used there as a constraint

    @property
    def label(self) -> str:
        return self.node.GetNthControlPointLabel(self.index)

    @property
    def missing(self) -> bool:
        return self.node.GetNthControlPointPositionStatus(self.index) == Markups.PositionMissing

    @property
    def doubtful(self) -> bool:
        return not self.corrected and (self.missing or (self.expectedErrorMm or 0) > DOUBTFUL_MM)


class LandmarkRows:
    """One row for each landmark of any reference. A landmark comes out in the first list that has it."""

    def __init__(self, lists: Sequence[Sequence[Markups]], spaces: Sequence[ScanSpace]) -> None:
        self.rows: dict[Key, int] = {}
        self._firstSpace = spaces[0]
        self._outputs: dict[tuple[int, Markups], tuple[PointList, list[Key]]] = {}
        places = [self._add(index, nodes, spaces[index]) for index, nodes in enumerate(lists)]
        self.points = [np.reshape([each.get(key, [np.nan] * 3) for key in self.rows], (-1, 3)) for each in places]

    def moved(
        self, reference: int, original: Markups, target: ScanSpace, outcome: CarriedRows, pinned: Collection[int]
    ) -> Markups | None:
        """The new list for one of a reference's, from the engine's rows. None if it has no landmark of its own."""
        if (reference, original) not in self._outputs:
            return None
        shape, keys = self._outputs[reference, original]
        rows = [self.rows[key] for key in keys]
        node = shape.moved(target.pointsFromEngine(outcome.points[rows]), outcome.arrived[rows])
        sources = self._firstSpace.pointsFromEngine(self.points[0][rows])
        known = map(_ifKnown, (placedPoints(node), sources, outcome.expectedErrors[rows]))
        records = zip(keys, *known, (row in pinned for row in rows), strict=True)
        node.SetAttribute(_RECORDS, json.dumps(dict(zip(_idsOf(node), records, strict=True))))
        markDelivered(node, target)
        return node

    def _add(self, reference: int, nodes: Sequence[Markups], space: ScanSpace) -> dict[Key, np.ndarray]:
        seen, places = Counter[str](), dict[Key, np.ndarray]()
        for original in nodes:
            shape, keys = PointList(original), []
            for label in labelsOf(original):
                keys.append((label, seen[label]))
                seen[label] += 1
            places.update(zip(keys, pointsOnReference(shape, space), strict=True))
            new = {index: key for index, key in enumerate(keys) if key not in self.rows}
            if new or reference == 0:
                shape = shape if len(new) == len(keys) else PointList(original, list(new))
                self._outputs[reference, original] = shape, list(new.values())
                self.rows |= {key: row for row, key in enumerate(new.values(), len(self.rows))}
        return places


def landmarksOf(node: Markups) -> list[Landmark]:
    """The points of a transferred list, but for those that the user has added since."""
    stored = _parsed(node.GetAttribute(_RECORDS) or "{}")
    records = {index: stored[pointId] for index, pointId in enumerate(_idsOf(node)) if pointId in stored}
    points = placedPoints(node)[list(records)]
    moves = movedSince(node, points, [record[1] for record in records.values()]).tolist()
    rows = zip(records.items(), points, np.isfinite(points).all(1).tolist(), moves, strict=True)
    landmarks = []
    for (index, (key, _carried, source, error, pinned)), point, placed, moved in rows:
        fedBack, position = pinned and placed and not moved, point if placed else None
        landmarks.append(Landmark(node, index, tuple(key), position, source, error, moved or fedBack, fedBack))
    return landmarks


@lru_cache(maxsize=4)
def _parsed(records: str) -> dict[str, list[Any]]:
    """The review reads them at each step of a drag."""
    return json.loads(records)


def _idsOf(node: Markups) -> list[str]:
    return [node.GetNthControlPointID(index) for index in range(node.GetNumberOfControlPoints())]


def _ifKnown(values: np.ndarray) -> list[Any]:
    """Row by row, with None for NaN."""
    known = np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
    return [row if isKnown else None for row, isKnown in zip(values.round(4).tolist(), known, strict=True)]
