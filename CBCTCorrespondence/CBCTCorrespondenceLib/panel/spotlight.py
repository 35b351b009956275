"""Showing some nodes alone, so that the user cannot drag a point that belongs to another scan."""

from collections.abc import Collection

import numpy as np
import slicer

from ..logic.preselection import offered

OVERLAYS = ("vtkMRMLMarkupsNode", "vtkMRMLSegmentationNode", "vtkMRMLModelNode")


class Spotlight:
    def __init__(self, scene: slicer.vtkMRMLScene) -> None:
        self._scene = scene
        self._hidden: list[slicer.vtkMRMLNode] = []

    def showAlone(self, nodes: Collection[slicer.vtkMRMLNode]) -> None:
        self._hidden += [node for node in offered(self._scene, *OVERLAYS) if node.GetDisplayVisibility()]
        for node in [*self._hidden, *nodes]:
            node.SetDisplayVisibility(node in nodes)

    def restore(self) -> None:
        while self._hidden:
            self._hidden.pop().SetDisplayVisibility(True)


def fitThreeDView(nodes: Collection[slicer.vtkMRMLNode]) -> None:
    manager, bounds = slicer.app.layoutManager(), np.zeros((len(nodes), 6))
    for node, own in zip(nodes, bounds, strict=True):
        node.GetRASBounds(own)
    bounds = bounds[bounds[:, 0] <= bounds[:, 1]]
    if manager and manager.threeDViewCount and len(bounds):
        view = manager.threeDWidget(0).threeDView()
        view.resetFocalPoint()
        whole = np.column_stack([bounds[:, ::2].min(0), bounds[:, 1::2].max(0)]).ravel()
        view.renderWindow().GetRenderers().GetFirstRenderer().ResetCamera(*whole)
