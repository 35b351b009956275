"""Pointing at a place on one side shows its counterpart on the other."""

from typing import Any

import numpy as np
import qt
import slicer
import vtk

from ..logic.result import TransferResult
from ..logic.spaces import transformBetween
from .side import Side

_STILL_AT_LANDMARK_MM = 6.0


class Pointer:
    """The other side follows only for a glance: it goes back when the mouse leaves, unless Shift was held.

    Otherwise, crossing the reference on the way from the table to the target would lose the chosen landmark.
    """

    def __init__(
        self, result: TransferResult, reference: Side, target: Side, marker: slicer.vtkMRMLMarkupsNode
    ) -> None:
        self.marker = marker
        self._scan: slicer.vtkMRMLVolumeNode = result.references[0].volume
        self._transform: slicer.vtkMRMLTransformNode = result.transform
        self._reference, self._other = reference, {reference: target, target: reference}
        self._landmark: dict[Side, np.ndarray] = {}
        self._glance: tuple[Side, list[np.ndarray]] | None = None
        marker.AddControlPoint([0, 0, 0], " ")
        marker.SetLocked(True)
        display = marker.GetDisplayNode()
        display.SetVisibility(False)
        display.SetGlyphType(display.Cross2D)
        display.SetGlyphScale(9)
        display.SetSelectedColor(0.1, 1.0, 0.2)
        display.SetSliceProjection(True)
        display.SetOccludedVisibility(True)
        self._crosshair = marker.GetScene().GetFirstNodeByClass("vtkMRMLCrosshairNode")
        self._tag = self._crosshair.AddObserver(self._crosshair.CursorPositionModifiedEvent, self._onMouseMoved)

    def close(self) -> None:
        self._crosshair.RemoveObserver(self._tag)

    def counterpart(self, side: Side, point: np.ndarray) -> np.ndarray:
        """From a point of the world as one side shows it, to the matching one on the other side."""
        scan, transform = self._scan, self._transform
        if side == self._reference:
            onto = vtk.vtkGeneralTransform()
            transform.GetTransformToWorld(onto)
            return np.array(onto.TransformPoint(transformBetween(None, scan).TransformPoint(point)))
        back = vtk.vtkGeneralTransform()
        transform.GetTransformFromWorld(back)
        return np.array(transformBetween(scan, None).TransformPoint(back.TransformPoint(point)))

    def restAt(self, landmark: dict[Side, np.ndarray]) -> None:
        """Go to a landmark, and stay there while the mouse is at it."""
        self._landmark, self._glance = landmark, None
        for side, point in landmark.items():
            side.jumpTo(point)

    def _onMouseMoved(self, *_event: Any) -> None:
        point = np.zeros(3)
        side = self._sideUnderMouse() if self._crosshair.GetCursorPositionRAS(point) else None
        self.marker.GetDisplayNode().SetVisibility(side is not None)
        if side is None:
            return self._endGlance()
        other, counterpart = self._other[side], self.counterpart(side, point)
        self.marker.GetDisplayNode().SetViewNodeIDs(other.viewIds)
        self.marker.SetNthControlPointPosition(0, counterpart)
        if self._glance and self._glance[0] != other:
            self._endGlance()
        isAtLandmark = np.linalg.norm(point - self._landmark.get(side, np.inf)) < _STILL_AT_LANDMARK_MM
        if isAtLandmark or qt.QApplication.mouseButtons():  # Whoever corrects a point needs to see its original.
            return self._endGlance()
        stays = slicer.app.keyboardModifiers() & qt.Qt.ShiftModifier
        self._glance = None if stays else self._glance or (other, other.position())
        other.jumpTo(counterpart)

    def _sideUnderMouse(self) -> Side | None:
        view = self._crosshair.GetCursorPositionXYZ([0.0, 0.0, 0.0])
        if view is None:
            manager = slicer.app.layoutManager()
            widgets = (manager.threeDWidget(index) for index in range(manager.threeDViewCount))
            view = next((widget.mrmlViewNode() for widget in widgets if widget.underMouse()), None)
        return next((side for side in self._other if view and view.GetID() in side.viewIds), None)

    def _endGlance(self) -> None:
        if self._glance:
            self._glance[0].returnTo(self._glance[1])
        self._glance = None
