"""The review must change where the user's nodes are shown.

Slicer does not announce saving, so each display node carries what it was, and is put back after reopening too.
"""

import json
from typing import NamedTuple

import slicer

from ..logic.result import nodesOf

_ATTRIBUTE = "CBCTCorrespondence.ownDisplay"


class OwnDisplay(NamedTuple):
    viewIds: list[str]  # An empty list means all.
    visible: bool
    filled: bool | None  # for segmentations


def borrow(display: slicer.vtkMRMLDisplayNode) -> OwnDisplay:
    """What the user had, however often it is borrowed."""
    if not display.GetAttribute(_ATTRIBUTE):
        viewIds = [display.GetNthViewNodeID(index) for index in range(display.GetNumberOfViewNodeIDs())]
        filled = display.GetVisibility2DFill() if display.IsA("vtkMRMLSegmentationDisplayNode") else None
        display.SetAttribute(_ATTRIBUTE, json.dumps(OwnDisplay(viewIds, display.GetVisibility(), filled)))
    return OwnDisplay(*json.loads(display.GetAttribute(_ATTRIBUTE)))


def giveBackAll(scene: slicer.vtkMRMLScene) -> None:
    for display in nodesOf(scene, "vtkMRMLDisplayNode"):
        if display.GetAttribute(_ATTRIBUTE):
            own = borrow(display)
            with slicer.util.NodeModify(display):
                display.SetViewNodeIDs(own.viewIds)
                display.SetVisibility(own.visible)
                if own.filled is not None:
                    display.SetVisibility2DFill(own.filled)
                display.RemoveAttribute(_ATTRIBUTE)
