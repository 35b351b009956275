"""Things that are carried by their points: models and markups.

Each takes a copy of its node when the run starts, so that editing the node meanwhile changes nothing.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import slicer
import vtk
from cbct_correspondence.errors import InputError
from cbct_correspondence.frames import fit_frame, frame_probes
from cbct_correspondence.grid import affine
from slicer import vtkMRMLMarkupsNode as Markups
from slicer.util import arrayFromVTKMatrix, vtkMatrixFromArray
from vtk.util.numpy_support import vtk_to_numpy

from ..i18n import _
from .spaces import ScanSpace, toVtkPoints

POINT_LIST = "vtkMRMLMarkupsFiducialNode"
_LONG_LIST = 1000


class Shape(ABC):
    points: np.ndarray  # in the original's own coordinates

    def __init__(self, original: slicer.vtkMRMLDisplayableNode) -> None:
        self.original = original

    @abstractmethod
    def moved(self, points: np.ndarray, inside: np.ndarray) -> slicer.vtkMRMLDisplayableNode:
        """A new node with its points at these places. `inside` says which of them the target shows."""


class Mesh(Shape):
    def __init__(self, original: slicer.vtkMRMLModelNode) -> None:
        super().__init__(original)
        mesh = original.GetMesh() or vtk.vtkPolyData()
        self._mesh = mesh.NewInstance()
        self._mesh.DeepCopy(mesh)
        self.points = vtk_to_numpy(self._mesh.GetPoints().GetData()) if mesh.GetNumberOfPoints() else np.empty((0, 3))

    def moved(self, points: np.ndarray, inside: np.ndarray) -> slicer.vtkMRMLModelNode:
        mesh = self._mesh
        mesh.SetPoints(toVtkPoints(points))
        mesh.GetCellData().SetNormals(None)
        if mesh.IsA("vtkPolyData") and mesh.GetPointData().GetNormals():
            mesh.GetPointData().SetNormals(None)
            normals = vtk.vtkPolyDataNormals(splitting=False, consistency=False)  # Keep the vertices and their order.
            normals.SetInputData(mesh)
            normals.Update()
            mesh = normals.GetOutput()
        node = slicer.vtkMRMLModelNode()
        node.SetDescription(self.original.GetDescription())
        node.SetAndObserveMesh(mesh)
        return node


class ControlPoints(Shape):
    """Lines, angles and curves, and what all markups share."""

    def __init__(self, original: Markups) -> None:
        super().__init__(original)
        self.node = original.NewInstance()
        self.node.CopyContent(original)
        self.points = placedPoints(original)
        if not len(self.points):
            self.node.RemoveAllControlPoints()  # Copying gives an empty plane a point at the origin.

    def moved(self, points: np.ndarray, inside: np.ndarray) -> Markups:
        node = self.node
        with slicer.util.NodeModify(node):
            node.SetLocked(False)
            for index, (point, placed) in enumerate(zip(points.tolist(), np.isfinite(points).all(1), strict=True)):
                node.SetNthControlPointLocked(index, False)
                node.SetNthControlPointVisibility(index, True)
                node.SetNthControlPointAssociatedNodeID(index, "")
                if placed:
                    status = Markups.PositionDefined if inside[index] else Markups.PositionMissing
                    node.SetNthControlPointPosition(index, *point, status)
                elif node.GetNthControlPointPositionStatus(index) == Markups.PositionPreview:
                    node.UnsetNthControlPointPosition(index)
        return node


class PointList(ControlPoints):
    """Some or all points of a list. They are added anew: to unlock one, Slicer goes through all the others."""

    def __init__(self, original: Markups, indices: Sequence[int] | None = None) -> None:
        super().__init__(original)
        node, indices = self.node, range(len(self.points)) if indices is None else indices
        self.points = self.points[indices]
        with slicer.util.NodeModify(node):
            node.SetFixedNumberOfControlPoints(False)
            node.RemoveAllControlPoints()
            for index, old in enumerate(indices):
                node.AddControlPoint(0, 0, 0)
                node.SetNthControlPointLabel(index, original.GetNthControlPointLabel(old))
                node.SetNthControlPointDescription(index, original.GetNthControlPointDescription(old))
                node.SetNthControlPointSelected(index, original.GetNthControlPointSelected(old))
                status = original.GetNthControlPointPositionStatus(old)
                node.SetNthControlPointPosition(index, *original.GetNthControlPointPosition(old), status)
            node.SetFixedNumberOfControlPoints(original.GetFixedNumberOfControlPoints())
        dropHiddenCurve(node)


class Box(ControlPoints):
    """Planes and ROIs, which have a centre, axes and a size besides their control points."""

    def __init__(self, original: Markups) -> None:
        super().__init__(original)
        self._isPlane = original.IsA("vtkMRMLMarkupsPlaneNode")
        if self._isPlane:
            matrix, size = vtk.vtkMatrix4x4(), [*original.GetSize(), 0.0]
            original.GetObjectToNodeMatrix(matrix)
        else:
            matrix, size = original.GetObjectToNodeMatrix(), original.GetSize()
        frame = arrayFromVTKMatrix(matrix)
        lengths = np.linalg.norm(frame[:3, :3], axis=0)
        self._axes, self._size, self._count = frame[:3, :3] / lengths, lengths * size, len(self.points)
        self.points = np.vstack([self.points, frame_probes(frame[:3, 3], self._axes, self._size)])

    def moved(self, points: np.ndarray, inside: np.ndarray) -> Markups:
        node, controls = self.node, points[: self._count]
        centre, axes, size = fit_frame(self._axes, self._size, points[self._count :])
        if self._isPlane:
            bounds = np.reshape(node.GetPlaneBounds(), (2, 2))
            node.SetAxes(*axes.T)
            if node.GetPlaneType() == node.PlaneTypePointNormal:
                inside = np.ones_like(inside)  # The plane may cross the target although its centre is outside.
            super().moved(controls, inside)
            if node.GetSizeMode() != node.SizeModeAuto:
                node.SetPlaneBounds((bounds * (size[:2] / np.maximum(self._size[:2], 1e-9))[:, None]).ravel())
        else:
            node.SetAndObserveObjectToNodeMatrix(vtkMatrixFromArray(affine(axes, centre)))
            node.SetSize(size)
            hasCorners = node.GetROIType() == node.ROITypeBoundingBox
            super().moved(controls if hasCorners else centre[None][: self._count], np.ones_like(inside))
        return node


def shapeOf(node: slicer.vtkMRMLDisplayableNode) -> Shape:
    if node.IsA("vtkMRMLModelNode"):
        return Mesh(node)
    if node.IsA(POINT_LIST):
        return PointList(node)
    isPlane = node.IsA("vtkMRMLMarkupsPlaneNode") and node.GetIsPlaneValid()
    isRoi = node.IsA("vtkMRMLMarkupsROINode") and (node.GetNumberOfDefinedControlPoints() or any(node.GetSize()))
    return Box(node) if isPlane or isRoi else ControlPoints(node)


def placedPoints(node: Markups) -> np.ndarray:
    """The control points in the node's own coordinates, with NaN for those that are not placed."""
    points = np.full((node.GetNumberOfControlPoints(), 3), np.nan)
    for index in range(len(points)):
        if node.GetNthControlPointPositionStatus(index) == Markups.PositionDefined:
            points[index] = node.GetNthControlPointPosition(index)
    return points


def dropHiddenCurve(pointList: Markups) -> None:
    """At each edit Slicer fits a curve through a point list, in quadratic time, and never shows it."""
    if pointList.GetNumberOfControlPoints() > _LONG_LIST:
        pointList.GetCurveGenerator().SetCurveTypeToShortestDistanceOnSurface()  # With no surface, that is none.


def labelsOf(node: Markups) -> list[str]:
    return [node.GetNthControlPointLabel(index) for index in range(node.GetNumberOfControlPoints())]


def pointsOnReference(shape: Shape, space: ScanSpace) -> np.ndarray:
    """The shape's points for the engine. A stray point is carried, but a whole shape that lies elsewhere is not."""
    points = space.pointsToEngine(shape.original, shape.points)
    placed = np.isfinite(points).all(axis=1).sum()
    if placed >= 3 and not isinstance(shape, Box) and not space.grid.contains(points).any():
        message = _("{name} does not lie on the reference {scan}")
        raise InputError(message.format(name=shape.original.GetName(), scan=space.volume.GetName()))
    return points
