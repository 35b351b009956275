"""Point lists that we deliver for the user to correct, and telling the user's points from ours."""

import json
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import slicer
from cbct_correspondence.change.names import NOWHERE, Points, distinct
from slicer import vtkMRMLMarkupsNode as Markups

from .delivery import Delivery, show
from .landmarks import landmarksOf
from .shapes import placedPoints
from .spaces import ScanSpace

_DELIVERED = "CBCTCorrespondence.deliveredPoints"
_MOVED_MM = 0.01


def addPoints(
    new: Delivery, name: str, points: Mapping[str, np.ndarray], space: ScanSpace, own: Collection[str] = ()
) -> Markups:
    """`points` are in the engine's coordinates. Those named in `own` stay the user's even if they are not moved."""
    node = slicer.vtkMRMLMarkupsFiducialNode()
    delivered: dict[str, list[float]] = {}
    with slicer.util.NodeModify(node):
        for index, (label, point) in enumerate(points.items()):
            node.AddControlPoint(0, 0, 0)
            node.SetNthControlPointLabel(index, label)
            node.UnsetNthControlPointPosition(index)
            if np.isfinite(point).all():
                node.SetNthControlPointPosition(index, *(position := space.pointsFromEngine(point)))
                delivered |= {} if label in own else {label: position.tolist()}
    node.SetFixedNumberOfControlPoints(True)
    node.SetAttribute(_DELIVERED, json.dumps(delivered))
    show(new.add(node, name, on=space.volume))
    return node


def isDelivered(node: slicer.vtkMRMLNode) -> bool:
    return node.GetAttribute(_DELIVERED) is not None


def namedPoints(nodes: Sequence[Markups], space: ScanSpace) -> Points:
    """All points of the lists, in the engine's coordinates; NaN for those that are not placed."""
    labels = [node.GetNthControlPointLabel(at) for node in nodes for at in range(node.GetNumberOfControlPoints())]
    positions = [point for node in nodes for point in space.pointsToEngine(node, placedPoints(node))]
    return dict(zip(distinct(labels), positions, strict=True))


def ownPoints(node: Markups, space: ScanSpace) -> Points:
    """Those that the user placed: all of a list of their own, or the moved ones of a list that we made."""
    delivered = json.loads(node.GetAttribute(_DELIVERED) or "{}")
    transferred = {landmark.index for landmark in landmarksOf(node) if not landmark.corrected}
    rows = enumerate(zip(namedPoints([node], space).items(), placedPoints(node), strict=True))
    return {
        label: point
        for index, ((label, point), local) in rows
        if np.isfinite(point).all()
        and index not in transferred
        and not np.linalg.norm(local - delivered.get(label, NOWHERE)) < _MOVED_MM
    }
