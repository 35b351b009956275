"""Point lists: paired by label between references, and each point's record after a transfer."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import slicer
from slicer import vtkMRMLMarkupsNode as Markups

from ..worker.values import CarriedRows
from .shapes import ControlPoints, placedPoints, pointsOnReference
from .spaces import ScanSpace

POINT_LIST = "vtkMRMLMarkupsFiducialNode"

DOUBTFUL_MM = 2.0
"""Orthodontists accept a landmark within this distance."""

Key = tuple[str, int]
"""A label, and how many points of the same reference have had it before."""

_RECORDS = "CBCTCorrespondence.landmarks"
_MOVED_MM = 0.01


@dataclass(frozen=True, eq=False)
class Landmark:
    """A transferred point as it is now. Positions are in their scan's own coordinates."""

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
        self._outputs: dict[Markups, tuple[ControlPoints, list[Key]]] = {}
        places = [self._add(nodes, space) for nodes, space in zip(lists, spaces, strict=True)]
        self.points = [np.reshape([each.get(key, [np.nan] * 3) for key in self.rows], (-1, 3)) for each in places]

    def has(self, original: Markups) -> bool:
        return original in self._outputs

    def moved(self, original: Markups, target: ScanSpace, outcome: CarriedRows, pinned: Sequence[int]) -> Markups:
        """The new list for one of the originals, from the engine's rows."""
        shape, keys = self._outputs[original]
        rows = [self.rows[key] for key in keys]
        node = shape.moved(target.pointsFromEngine(outcome.points[rows]), outcome.arrived[rows])
        sources, records = self._firstSpace.pointsFromEngine(self.points[0][rows]), {}
        for index, (key, row, carried) in enumerate(zip(keys, rows, placedPoints(node), strict=True)):
            while node.GetNthControlPointID(index) in records:
                node.ResetNthControlPointID(index)
            known = [_ifKnown(value) for value in (carried, sources[index], outcome.expectedErrors[row])]
            records[node.GetNthControlPointID(index)] = [key, *known, row in pinned]
        node.SetAttribute(_RECORDS, json.dumps(records))
        return node

    def _add(self, nodes: Sequence[Markups], space: ScanSpace) -> dict[Key, np.ndarray]:
        isFirst, seen, places = space is self._firstSpace, Counter[str](), {}
        for original in nodes:
            shape, keys = ControlPoints(original), []
            for index, point in enumerate(pointsOnReference(shape, space)):
                label = original.GetNthControlPointLabel(index)
                keys.append((label, seen[label]))
                seen[label] += 1
                places[keys[-1]] = point
            new = [key for key in keys if key not in self.rows]
            if new or isFirst:
                self._dropKnown(shape.node, keys)
                self._outputs[original] = shape, new
                self.rows |= {key: row for row, key in enumerate(new, len(self.rows))}
        return places

    def _dropKnown(self, node: Markups, keys: Sequence[Key]) -> None:
        with slicer.util.NodeModify(node):
            for index in reversed(range(len(keys))):
                if keys[index] in self.rows:
                    node.SetFixedNumberOfControlPoints(False)
                    node.RemoveNthControlPoint(index)


def landmarksOf(node: Markups) -> list[Landmark]:
    """The points of a transferred list, but for those that the user has added since."""
    records, landmarks = json.loads(node.GetAttribute(_RECORDS) or "{}"), []
    for index, point in enumerate(placedPoints(node)):
        if record := records.get(node.GetNthControlPointID(index)):
            key, carried, source, error, pinned = record
            placed = bool(np.isfinite(point).all())
            moved = placed and (carried is None or bool(np.linalg.norm(point - carried) > _MOVED_MM))
            fedBack = pinned and placed and not moved
            position = point if placed else None
            landmarks.append(Landmark(node, index, tuple(key), position, source, error, moved or fedBack, fedBack))
    return landmarks


def _ifKnown(value: np.ndarray) -> list[float] | float | None:
    return np.round(value, 4).tolist() if np.isfinite(value).all() else None
