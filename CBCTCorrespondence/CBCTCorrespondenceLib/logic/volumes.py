"""Volume nodes to voxels and back."""

import numpy as np
import slicer
import vtk
from cbct_correspondence.errors import InputError
from cbct_correspondence.limits import MAX_VOXELS, check_limit
from slicer.util import vtkMatrixFromArray
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from ..i18n import _
from ..worker.lending import LentScan
from ..worker.values import Voxels
from .spaces import ScanSpace


def checkVolume(volume: slicer.vtkMRMLVolumeNode) -> None:
    image = volume.GetImageData()
    if image is None or image.GetNumberOfPoints() == 0:
        raise InputError(_("{name} has no voxels").format(name=volume.GetName()))
    if image.GetNumberOfScalarComponents() != 1:
        raise InputError(_("{name} is a colour or vector image, not a scan").format(name=volume.GetName()))
    check_limit(image.GetNumberOfPoints(), MAX_VOXELS, f"voxels in {volume.GetName()}")


def arrayOf(image: vtk.vtkImageData) -> np.ndarray:
    """A [z, y, x] view of the image's memory."""
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])


def fill(image: vtk.vtkImageData, array: np.ndarray, start: np.ndarray | tuple = (0, 0, 0)) -> vtk.vtkImageData:
    """Give the image a copy of a [z, y, x] or [z, y, x, 3] array whose first voxel has the (x, y, z) index `start`."""
    image.SetExtent([int(end) for at, n in zip(start, array.shape[2::-1], strict=True) for end in (at, at + n - 1)])
    image.GetPointData().SetScalars(numpy_to_vtk(array.reshape(-1, *array.shape[3:]), deep=True))
    return image


def scanOf(space: ScanSpace) -> Voxels:
    return Voxels(arrayOf(space.volume.GetImageData()), space.grid)


def lend(space: ScanSpace) -> LentScan:
    image = space.volume.GetImageData()
    return LentScan(arrayOf(image), space.grid, space.volume.GetName(), image.GetPointData().GetScalars().GetMTime)


def setVoxels(volume: slicer.vtkMRMLVolumeNode, voxels: Voxels, fromEngine: np.ndarray) -> None:
    volume.SetIJKToRASMatrix(vtkMatrixFromArray(fromEngine @ voxels.grid.to_world))
    volume.SetAndObserveImageData(fill(vtk.vtkImageData(), voxels.array))
