"""The reference beside the target, each with what lies on it."""

from collections.abc import Iterator
from contextlib import ExitStack
from enum import IntEnum

import numpy as np
import qt
import slicer
import vtk

from ..i18n import _
from ..logic.delivery import remove
from ..logic.landmarks import Landmark
from ..logic.pictures import existingPictures
from ..logic.preselection import offered
from ..logic.result import TransferResult, nodesOf
from ..logic.spaces import ScanSpace, transformBetween
from ..logic.surfaces import COLOR, surfacesOf
from ..worker.values import UnmatchedPlace
from .borrowedDisplay import borrow, giveBackAll
from .pointer import Pointer
from .side import Side, nested

LAYOUT_ID = 7361

_NOWHERE = "nowhere"  # No view ID at all would mean every view.
_SURFACE = slicer.vtkSegmentationConverter.GetSegmentationClosedSurfaceRepresentationName()


class Overlay(IntEnum):
    """In the order of the panel's selector."""

    NONE = 0
    SUPERVOXELS = 1
    ERROR = 2
    NO_COUNTERPART = 3


class SideBySide:
    """Whatever it changes in the layout and in the display of the user's nodes, `close` puts back."""

    def __init__(self, scene: slicer.vtkMRMLScene) -> None:
        self.reference = Side("CBCTReference", _("Ref."), (0.5, 0.7, 0.9), 71)
        self.target = Side("CBCTTarget", _("Target"), (0.94, 0.7, 0.35), 72)
        self.pointer: Pointer | None = None
        self._scene = scene
        self._result: TransferResult | None = None
        self._previousLayout: int | None = None
        self._undo = ExitStack()
        self._surfaces: Iterator[bool] = iter(())
        self._surfaceTimer = qt.QTimer()
        self._surfaceTimer.connect("timeout()", self._addNextSurface)
        self._viewTimer = qt.QTimer()
        self._viewTimer.interval = 30
        self._viewTimer.connect("timeout()", self._addNextView)

    @property
    def isOpen(self) -> bool:
        return self._result is not None

    @property
    def isAddingSurfaces(self) -> bool:
        return self._surfaceTimer.active

    def prepare(self) -> None:
        """Have the views made one by one, while Slicer waits for the worker: all at once, they take a second."""
        if slicer.app.layoutManager():
            self._viewTimer.start()

    def show(self, result: TransferResult, overlay: Overlay) -> None:
        if result != self._result:
            with ExitStack() as meanwhile:  # Slicer's `WaitCursor` would first draw the views that are about to go.
                slicer.app.setOverrideCursor(qt.Qt.WaitCursor)
                meanwhile.callback(slicer.app.restoreOverrideCursor)
                meanwhile.enter_context(slicer.util.RenderBlocker())
                self._open(result)
        for node in [result.references[0].segmentation, *result.outputs("vtkMRMLSegmentationNode")]:
            if display := node and node.GetDisplayNode():  # Filled segments would hide an overlay's colours.
                display.SetVisibility2DFill(bool(borrow(display).filled) and overlay == Overlay.NONE)
        pictures = existingPictures(result) if overlay != Overlay.NONE else None
        labelMaps = [result.references[0].itemsOf("vtkMRMLLabelMapVolumeNode"), result.labelMaps]
        before, after = (next(iter(nodes), None) for nodes in labelMaps)
        errors = None
        if pictures and overlay == Overlay.SUPERVOXELS:
            before, after = pictures.referenceSupervoxels, pictures.targetSupervoxels
        elif pictures and overlay == Overlay.ERROR:
            before, after, errors = None, None, pictures.errorMap
        elif pictures:
            before, after = None, pictures.noCounterpart
        self.reference.showLayers(result.references[0].volume, before)
        self.target.showLayers(result.target, after, errors)

    def showInOtherViews(self, scan: slicer.vtkMRMLVolumeNode, labels: slicer.vtkMRMLVolumeNode | None) -> None:
        manager, ours = slicer.app.layoutManager(), (self.reference.tag, self.target.tag)
        for name in manager.sliceViewNames() if manager else ():
            if not name.startswith(ours):
                logic = manager.sliceWidget(name).sliceLogic()
                logic.GetSliceCompositeNode().SetBackgroundVolumeID(scan.GetID())
                logic.GetSliceCompositeNode().SetLabelVolumeID(labels and labels.GetID())
                logic.FitSliceToBackground()

    def close(self) -> None:
        with slicer.util.RenderBlocker():
            self._putBack()
            previous, self._previousLayout = self._previousLayout, None
            if previous is not None and slicer.app.layoutManager().layout == LAYOUT_ID:
                slicer.app.layoutManager().setLayout(previous)

    def jumpTo(self, landmark: Landmark) -> None:
        if self._result is None or self.pointer is None:
            return
        onReference = onTarget = None
        if landmark.position is not None:
            onTarget = np.array(landmark.node.GetNthControlPointPositionWorld(landmark.index))
            onReference = self.pointer.counterpart(self.target, onTarget)
        if landmark.source is not None:
            toWorld = transformBetween(self._result.references[0].volume, None)
            onReference = np.array(toWorld.TransformPoint(landmark.source))
        places = {side: at for side, at in [(self.reference, onReference), (self.target, onTarget)] if at is not None}
        self.pointer.restAt(places)

    def jumpToPlace(self, place: UnmatchedPlace) -> None:
        if self._result and self.pointer:
            point = np.array(transformBetween(self._result.target, None).TransformPoint(place.point))
            self.pointer.restAt({self.target: point, self.reference: self.pointer.counterpart(self.target, point)})

    def _putBack(self) -> None:
        self._undo.close()
        self._result = self.pointer = None

    def _open(self, result: TransferResult) -> None:
        self._putBack()
        self._switchLayout()
        self._result, reference = result, result.references[0]
        self._undo.callback(giveBackAll, self._scene)
        # A scene saved with our layout would open with no views wherever that layout is not defined.
        layoutNode = slicer.app.layoutManager().layoutLogic().GetLayoutNode()
        self._undo.callback(_setSaved, layoutNode, layoutNode.GetSaveWithScene())
        _setSaved(layoutNode, False)
        ours = {*self.reference.viewIds, *self.target.viewIds}
        others = [node.GetID() for node in nodesOf(self._scene, "vtkMRMLAbstractViewNode") if node.GetID() not in ours]
        sides = dict.fromkeys(reference.nodes, self.reference) | dict.fromkeys(result.outputs(), self.target)
        shown = offered(self._scene, "vtkMRMLSegmentationNode", "vtkMRMLMarkupsNode", "vtkMRMLModelNode")
        displays = {node.GetDisplayNode(): sides.get(node) for node in shown if node.GetDisplayNode()}
        for display in displays:  # They return once the views are aimed: each move of a view redoes all that it shows.
            borrow(display)
            display.SetViewNodeIDs([_NOWHERE])
        self.reference.showScan(reference.volume)
        self.target.showScan(result.target)
        marker = self._addTemporary("vtkMRMLMarkupsFiducialNode")
        self.pointer = Pointer(result, self.reference, self.target, marker)
        self._undo.callback(self.pointer.close)
        low, high = _extent(result)
        middle, size = (low + high) / 2, float(np.linalg.norm(high - low))
        self.target.lookAt(middle, size)
        self.reference.lookAt(self.pointer.counterpart(self.target, middle), size)
        for display, side in displays.items():
            self._confine(display, side, others)
        self.reference.fitDepth()
        self.target.fitDepth()
        self._surfaces = self._addSurfaces(result)
        self._undo.callback(self._surfaceTimer.stop)
        self._surfaceTimer.start()

    def _addNextView(self) -> bool:
        added = not self._scene.IsBatchProcessing() and (self.reference.addView() or self.target.addView())
        if not added:
            self._viewTimer.stop()
        return added

    def _switchLayout(self) -> None:
        manager = slicer.app.layoutManager()
        if manager.layout != LAYOUT_ID:
            while self._addNextView():
                pass
            self._previousLayout = manager.layout
            layoutNode = manager.layoutLogic().GetLayoutNode()
            if not layoutNode.IsLayoutDescription(LAYOUT_ID):
                description = nested("horizontal", [self.reference.layoutXml(), self.target.layoutXml()])
                layoutNode.AddLayoutDescription(LAYOUT_ID, description)
            manager.setLayout(LAYOUT_ID)
            self.reference.setUpControls()
            self.target.setUpControls()
            manager.viewport().layout().activate()  # The views need their sizes before the scans are fitted to them.

    def _confine(self, display: slicer.vtkMRMLDisplayNode, side: Side | None, others: list[str]) -> None:
        """Keep a node out of the views of a scan that it does not lie on."""
        viewIds = [*(borrow(display).viewIds or others), *(side.viewIds if side else [])]
        with slicer.util.NodeModify(display):
            display.SetViewNodeIDs(viewIds or [_NOWHERE])
            if side:
                display.SetVisibility(True)

    def _addNextSurface(self) -> None:
        """One at a time, after the slices are there: a mouthful of teeth would freeze Slicer for seconds."""
        self._surfaceTimer.stop()
        with slicer.util.RenderBlocker():
            if next(self._surfaces, False) and self.isOpen:
                self._surfaceTimer.start()

    def _addSurfaces(self, result: TransferResult) -> Iterator[bool]:
        (reference, *_others), target = result.inputs()
        carried = [*result.outputs("vtkMRMLSegmentationNode"), *result.labelMaps]
        models = []
        for side, scan, holders in [
            (self.target, target, carried),
            (self.reference, reference.volume, reference.segmentHolders),
        ]:
            whole = vtk.vtkAppendPolyData()
            for holder in filter(self._scene.IsNodePresent, holders):
                if holder.IsA("vtkMRMLSegmentationNode") and holder.GetSegmentation().ContainsRepresentation(_SURFACE):
                    continue
                for mesh in surfacesOf(holder, ScanSpace.of(scan)):
                    whole.AddInputData(mesh)
                    yield True
            if whole.GetTotalNumberOfInputConnections():
                whole.Update()
                models.append((whole.GetOutput(), side, scan))
        for model in models:  # Together, since each has both 3D views drawn again.
            self._addModel(*model)

    def _addModel(self, mesh: vtk.vtkPolyData, side: Side, scan: slicer.vtkMRMLVolumeNode) -> None:
        """One for all segments: with each model that comes or goes, every view looks at all the others."""
        model = self._addTemporary("vtkMRMLModelNode")
        display = model.GetDisplayNode()
        with slicer.util.NodeModify(display):
            display.SetViewNodeIDs([side.threeDNode.GetID()])
            display.SetActiveScalar(COLOR, vtk.vtkAssignAttribute.POINT_DATA)
            display.SetScalarRangeFlag(display.UseDirectMapping)
            display.SetScalarVisibility(True)
        model.SetAndObserveTransformNodeID(scan.GetTransformNodeID())
        model.SetAndObserveMesh(mesh)
        side.fitDepth()

    def _addTemporary(self, className: str) -> slicer.vtkMRMLDisplayableNode:
        node = getattr(slicer, className)()
        node.SetHideFromEditors(True)
        node.SetSaveWithScene(False)
        self._scene.AddNode(node).CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetSaveWithScene(False)
        self._undo.callback(remove, self._scene, [node])
        return node


def _setSaved(layoutNode: slicer.vtkMRMLLayoutNode, saved: bool) -> None:
    """Silently, or Slicer would lay out and draw all views again."""
    wasSilent = layoutNode.StartModify()
    layoutNode.SetSaveWithScene(saved)
    layoutNode.SetDisableModifiedEvent(wasSilent)


def _extent(result: TransferResult) -> tuple[np.ndarray, np.ndarray]:
    """The low and high corner of what was carried or, if that takes up no room, of the target."""
    carried = [*result.outputs("vtkMRMLSegmentationNode"), *result.markups, *result.models]
    corners = np.vstack([np.empty((0, 3)), *map(_corners, carried)])
    if not (len(corners) and np.ptp(corners, axis=0).any()):
        corners = _corners(result.target)
    return corners.min(0), corners.max(0)


def _corners(node: slicer.vtkMRMLDisplayableNode) -> np.ndarray:
    bounds = np.zeros(6)
    node.GetRASBounds(bounds)
    return bounds.reshape(3, 2).T if bounds[0] <= bounds[1] else np.empty((0, 3))
