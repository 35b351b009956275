"""Surfaces of segments, only for looking at. Slicer's own would be made all at once, and inside the user's node."""

from collections.abc import Iterator

import numpy as np
import slicer
import vtk
from cbct_correspondence.grid import affine
from cbct_correspondence.segments import Segment
from vtk.util.numpy_support import numpy_to_vtk

from .segments import readSegments
from .spaces import ScanSpace
from .transforms import chain
from .volumes import fill

COLOR = "color"
"""The name of the meshes' array of RGB bytes."""

_MOST_VOXELS = 3_000_000  # Larger segments are thinned out, so that none holds Slicer up.


def surfacesOf(holder: slicer.vtkMRMLNode, space: ScanSpace) -> Iterator[vtk.vtkPolyData]:
    """For each segment of a segmentation or label map, a coloured mesh in the scan's own coordinates."""
    for segment in readSegments(holder, space):
        if segment.mask.any():
            mesh, color = _surface(segment, space), np.multiply(segment.color or (0.8, 0.8, 0.8), 255).astype(np.uint8)
            colors = numpy_to_vtk(np.tile(color, (mesh.GetNumberOfPoints(), 1)), deep=True)
            colors.SetName(COLOR)
            mesh.GetPointData().AddArray(colors)
            yield mesh


def _surface(segment: Segment, space: ScanSpace) -> vtk.vtkPolyData:
    step = int(np.ceil((segment.mask.size / _MOST_VOXELS) ** (1 / 3)))
    mask = np.pad(segment.mask[::step, ::step, ::step], 1).astype(np.uint8)
    contour = vtk.vtkFlyingEdges3D(compute_normals=False, compute_scalars=False)
    contour.SetValue(0, 0.5)
    smooth = vtk.vtkWindowedSincPolyDataFilter(pass_band=0.02, normalize_coordinates=True)
    toScan = space.fromEngine @ segment.grid.to_world @ affine(step * np.eye(3), 0)
    place, shade = vtk.vtkTransformPolyDataFilter(transform=chain([toScan])), vtk.vtkPolyDataNormals(splitting=False)
    return (contour >> smooth >> place >> shade)(fill(vtk.vtkImageData(), mask, (-1, -1, -1)))
