"""Point lists that we deliver for the user to correct, and telling the user's points from ours."""

import json
from collections.abc import Collection, Mapping, Sequence
from itertools import compress

import numpy as np
import slicer
from cbct_correspondence.change.names import Points, distinct, placed
from slicer import vtkMRMLMarkupsNode as Markups

from .delivery import Delivery, show
from .edits import markDelivered, movedSince
from .landmarks import landmarksOf
from .shapes import dropHiddenCurve, labelsOf, placedPoints
from .spaces import ScanSpace

_DELIVERED = "CBCTCorrespondence.deliveredPoints"


def addPoints(
    new: Delivery, name: str, points: Mapping[str, np.ndarray], space: ScanSpace, own: Collection[str] = ()
) -> Markups:
    """`points` are in the engine's coordinates. Those named in `own` stay the user's even if they are not moved."""
    node = slicer.vtkMRMLMarkupsFiducialNode()
    positions = space.pointsFromEngine(np.reshape(list(points.values()), (-1, 3)))
    delivered = {label: at.tolist() for label, at in placed(dict(zip(points, positions, strict=True))).items()}
    with slicer.util.NodeModify(node):
        for index, label in enumerate(points):
            node.AddControlPoint(*delivered.get(label, (0, 0, 0)))
            node.SetNthControlPointLabel(index, label)
            if label not in delivered:
                node.UnsetNthControlPointPosition(index)
    node.SetFixedNumberOfControlPoints(True)
    dropHiddenCurve(node)
    node.SetAttribute(_DELIVERED, json.dumps({label: at for label, at in delivered.items() if label not in own}))
    markDelivered(node, space)
    show(new.add(node, name, on=space.volume))
    return node


def isDelivered(node: slicer.vtkMRMLNode) -> bool:
    return node.GetAttribute(_DELIVERED) is not None


def namedPoints(nodes: Sequence[Markups], space: ScanSpace) -> Points:
    """All points of the lists, in the engine's coordinates; NaN for those that are not placed."""
    labels = [label for node in nodes for label in labelsOf(node)]
    positions = [point for node in nodes for point in space.pointsToEngine(node, placedPoints(node))]
    return dict(zip(distinct(labels), positions, strict=True))


def ownPoints(node: Markups, space: ScanSpace) -> Points:
    """Those that the user placed: all of a list of their own, or the moved ones of a list that we made."""
    delivered = json.loads(node.GetAttribute(_DELIVERED) or "{}")
    points = namedPoints([node], space)
    isOwn = movedSince(node, placedPoints(node), [delivered.get(label) for label in points])
    isOwn[[landmark.index for landmark in landmarksOf(node) if not landmark.corrected]] = False
    return dict(compress(points.items(), isOwn))
