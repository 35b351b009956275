"""Between MRML's coordinates and the engine's. This is the only place that knows of RAS and of parent transforms."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import slicer
import vtk
from cbct_correspondence.grid import Grid, affine, apply_affine
from slicer.util import arrayFromVTKMatrix
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def transformBetween(
    fromNode: slicer.vtkMRMLTransformableNode | None, toNode: slicer.vtkMRMLTransformableNode | None
) -> vtk.vtkGeneralTransform:
    """From one node's own coordinates to another's. None stands for the world."""
    parents = [node and node.GetParentTransformNode() for node in (fromNode, toNode)]
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, transform)
    return transform


def matrixOf(transform: vtk.vtkGeneralTransform) -> np.ndarray | None:
    """The 4 x 4 matrix, or None if the transform is not linear."""
    linear = vtk.vtkTransform()
    isLinear = slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(transform, linear)
    return arrayFromVTKMatrix(linear.GetMatrix()) if isLinear else None


def toVtkPoints(points: np.ndarray) -> vtk.vtkPoints:
    vtkPoints = vtk.vtkPoints()
    vtkPoints.SetData(numpy_to_vtk(np.asarray(points, float), deep=True))
    return vtkPoints


def transformPoints(transform: vtk.vtkAbstractTransform, points: np.ndarray) -> np.ndarray:
    """Rows of NaN stay so."""
    result, known = np.array(points, float), np.isfinite(points).all(axis=1)
    if known.any():
        moved = toVtkPoints(np.empty((0, 3)))
        transform.TransformPoints(toVtkPoints(result[known]), moved)
        result[known] = vtk_to_numpy(moved.GetData())
    return result


def extentGrid(image: vtk.vtkImageData, indexToPhysical: np.ndarray) -> Grid:
    """The grid of the image's array, whose first voxel need not have the index zero."""
    return Grid(image.GetDimensions()[::-1], indexToPhysical @ affine(np.eye(3), image.GetExtent()[::2]))


def ijkToRas(volume: slicer.vtkMRMLVolumeNode) -> np.ndarray:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return arrayFromVTKMatrix(matrix)


@dataclass(frozen=True, eq=False)
class ScanSpace:
    """The engine's coordinates for one scan: LPS, as the scan is displayed.

    A non-linear parent transform counts with its best linear fit only, so no scan is resampled. Results are put into
    the scan's own coordinates and under its parent, which lands them on it exactly.
    """

    volume: slicer.vtkMRMLVolumeNode
    ijkToRas: np.ndarray
    toEngine: np.ndarray  # from the scan's own RAS
    grid: Grid

    @classmethod
    def of(cls, volume: slicer.vtkMRMLVolumeNode) -> Self:
        own = extentGrid(volume.GetImageData(), ijkToRas(volume))
        toWorld = transformBetween(volume, None)
        linear = matrixOf(toWorld)
        if linear is None:
            samples = own.strided(np.maximum(own.size // 8, 1)).points().reshape(-1, 3)
            samples = samples[own.contains(samples)]
            fit = np.linalg.lstsq(np.c_[samples, np.ones(len(samples))], transformPoints(toWorld, samples))[0]
            linear = affine(fit[:3].T, fit[3])
        toEngine = RAS_TO_LPS @ linear
        return cls(volume, ijkToRas(volume), toEngine, Grid(own.shape, toEngine @ own.to_world))

    @property
    def fromEngine(self) -> np.ndarray:
        return np.linalg.inv(self.toEngine)

    @property
    def isCurrent(self) -> bool:
        """Whether the scan's own coordinates are still these; hardening a transform changes them."""
        image = self.volume.GetImageData()
        sameShape = image is not None and image.GetDimensions()[::-1] == self.grid.shape
        return sameShape and np.allclose(ijkToRas(self.volume), self.ijkToRas)

    def pointsToEngine(self, node: slicer.vtkMRMLTransformableNode, points: np.ndarray) -> np.ndarray:
        """From the coordinates of any node."""
        return apply_affine(self.toEngine, transformPoints(transformBetween(node, self.volume), points))

    def pointsFromEngine(self, points: np.ndarray) -> np.ndarray:
        """To the scan's own coordinates."""
        return apply_affine(self.fromEngine, points)
