"""One half of the side-by-side layout: three slice views and a 3D view of one scan."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import qt
import slicer

_ORIENTATIONS = ("Axial", "Sagittal", "Coronal")
_VIEWS = dict.fromkeys(_ORIENTATIONS, "vtkMRMLSliceNode") | {"3D": "vtkMRMLViewNode"}


@dataclass(frozen=True)
class Side:
    """Its views are its own, so the user's red, green and yellow views stay as they are."""

    tag: str
    title: str
    color: tuple[float, float, float]
    viewGroup: int

    def layoutXml(self) -> str:
        axial, sagittal, coronal, threeD = (
            f'<item><view class="{className}" singletontag="{self.tag}{name}"/></item>'
            for name, className in _VIEWS.items()
        )
        rows = [axial + threeD, sagittal + coronal]
        return nested("vertical", [f'<layout type="horizontal">{row}</layout>' for row in rows])

    def addView(self) -> bool:
        """Add one of its views to the scene, if one is missing."""
        scene = slicer.mrmlScene
        missing = (name for name, className in _VIEWS.items() if not scene.GetSingletonNode(self.tag + name, className))
        if (name := next(missing, None)) is None:
            return False
        node = scene.CreateNodeByClass(_VIEWS[name])
        node.UnRegister(None)
        node.SetLayoutName(self.tag + name)
        node.SetName(self.tag + name)
        node.SetLayoutLabel(self.title)
        node.SetLayoutColor(self.color)
        node.SetViewGroup(self.viewGroup)
        if name in _ORIENTATIONS:
            node.SetDefaultOrientation(name)
            node.SetOrientation(name)
        scene.AddNode(node)
        return True

    @property
    def sliceWidgets(self) -> list[Any]:
        return [slicer.app.layoutManager().sliceWidget(self.tag + name) for name in _ORIENTATIONS]

    @property
    def sliceLogics(self) -> list[slicer.vtkMRMLSliceLogic]:
        return [widget.sliceLogic() for widget in self.sliceWidgets]

    @property
    def sliceNodes(self) -> list[slicer.vtkMRMLSliceNode]:
        return [logic.GetSliceNode() for logic in self.sliceLogics]

    @property
    def threeDNode(self) -> slicer.vtkMRMLViewNode:
        return slicer.mrmlScene.GetSingletonNode(f"{self.tag}3D", "vtkMRMLViewNode")

    @property
    def camera(self) -> slicer.vtkMRMLCameraNode:
        return slicer.modules.cameras.logic().GetViewActiveCameraNode(self.threeDNode)

    @property
    def viewIds(self) -> list[str]:
        return [node.GetID() for node in [*self.sliceNodes, self.threeDNode]]

    def setUpControls(self) -> None:
        for controller in (widget.sliceController() for widget in self.sliceWidgets):
            # Four slice views in a row would otherwise be wider than a laptop's screen.
            controller.sliceOffsetSlider().spinBoxVisible = False
            # A new slider has queued a jump to zero, which must not come after ours.
            qt.QCoreApplication.sendPostedEvents(controller, qt.QEvent.MetaCall)

    def showScan(self, volume: slicer.vtkMRMLVolumeNode) -> None:
        self.showLayers(volume)
        for logic in self.sliceLogics:
            logic.FitSliceToBackground()
        for node in [*self.sliceNodes, self.threeDNode]:  # Slicer saves any group as 1, which would join both sides.
            node.SetViewGroup(self.viewGroup)
        self.threeDNode.SetBoxVisible(False)
        self.threeDNode.SetAxisLabelsVisible(False)

    def showLayers(
        self,
        scan: slicer.vtkMRMLVolumeNode,
        labels: slicer.vtkMRMLVolumeNode | None = None,
        foreground: slicer.vtkMRMLVolumeNode | None = None,
    ) -> None:
        for logic in self.sliceLogics:
            composite = logic.GetSliceCompositeNode()
            composite.SetDoPropagateVolumeSelection(False)
            composite.SetBackgroundVolumeID(scan.GetID())
            composite.SetLabelVolumeID(labels and labels.GetID())
            composite.SetLabelOpacity(0.7)
            composite.SetForegroundVolumeID(foreground and foreground.GetID())
            composite.SetForegroundOpacity(0.5)

    def jumpTo(self, point: np.ndarray) -> None:
        """Bring a point of the world into the slices, panning only those that are zoomed in past it."""
        for node in self.sliceNodes:
            node.JumpSliceByOffsetting(*point)
            x, y = np.linalg.solve(slicer.util.arrayFromVTKMatrix(node.GetXYToRAS()), [*point, 1])[:2]
            width, height = node.GetDimensions()[:2]
            if not (0 <= x < width and 0 <= y < height):
                node.JumpSliceByCentering(*point)

    def position(self) -> list[np.ndarray]:
        return [slicer.util.arrayFromVTKMatrix(node.GetSliceToRAS()) for node in self.sliceNodes]

    def returnTo(self, position: list[np.ndarray]) -> None:
        for node, matrix in zip(self.sliceNodes, position, strict=True):
            slicer.util.updateVTKMatrixFromArray(node.GetSliceToRAS(), matrix)
            node.UpdateMatrices()

    def lookAt(self, centre: np.ndarray, size: float) -> None:
        """Aim all views at a place, and frame `size` mm around it in 3D."""
        self.jumpTo(centre)
        camera = self.camera
        camera.SetFocalPoint(centre)
        camera.SetPosition(centre + 2.4 * size * np.array([0.6, 0.8, 0.0]))
        camera.SetViewUp(0, 0, 1)

    def fitDepth(self) -> None:
        """After the 3D view has got more to show. Only a changed camera has Slicer hide the labels behind it."""
        self.camera.ResetClippingRange()
        self.camera.GetCamera().Modified()


def nested(direction: str, layouts: list[str]) -> str:
    return f'<layout type="{direction}">{"".join(f"<item>{layout}</item>" for layout in layouts)}</layout>'
