"""The engine's transform as one of VTK's."""

from collections.abc import Sequence

import numpy as np
import slicer
import vtk
from cbct_correspondence.grid import affine
from slicer.util import vtkMatrixFromArray

from ..worker.values import Voxels
from .volumes import fill


def chain(parts: Sequence[np.ndarray | Voxels]) -> vtk.vtkGeneralTransform:
    """The transform that applies 4 x 4 matrices and displacement fields in turn."""
    transform = vtk.vtkGeneralTransform()
    transform.PostMultiply()
    pending = np.eye(4)
    for part in parts:
        if isinstance(part, Voxels):
            transform.Concatenate(_linear(pending))
            transform.Concatenate(_field(part))
            pending = np.eye(4)
        else:
            pending = part @ pending
    transform.Concatenate(_linear(pending))
    return transform


def _linear(matrix: np.ndarray) -> vtk.vtkTransform:
    transform = vtk.vtkTransform()
    transform.SetMatrix(vtkMatrixFromArray(matrix))
    return transform


def _field(field: Voxels) -> slicer.vtkOrientedGridTransform:
    image = fill(vtk.vtkImageData(), field.array)
    image.SetOrigin(field.grid.to_world[:3, 3])
    image.SetSpacing(field.grid.spacing)
    transform = slicer.vtkOrientedGridTransform()
    transform.SetGridDirectionMatrix(vtkMatrixFromArray(affine(field.grid.to_world[:3, :3] / field.grid.spacing, 0)))
    transform.SetDisplacementGridData(image)
    transform.SetInterpolationModeToCubic()  # As Slicer reads fields, so that saving and reopening changes nothing.
    return transform
