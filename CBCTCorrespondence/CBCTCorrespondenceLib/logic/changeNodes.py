"""The tables and coloured surfaces of a change, as nodes."""

import numpy as np
import slicer
import vtk
from cbct_correspondence.change.mesh import Mesh
from cbct_correspondence.change.result import DIVERGING_COLORS, SIGNED, RegionChange, Table
from cbct_correspondence.files.spreadsheet import as_text
from vtk.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray

from ..i18n import _
from .delivery import Delivery, show
from .spaces import ScanSpace, toVtkPoints


def tableNode(table: Table) -> slicer.vtkMRMLTableNode:
    """With the columns of the CSV file. Slicer may save it as one, so no text in it can act as a formula."""
    node = slicer.vtkMRMLTableNode()
    for heading, cells in table.columns().items():
        if any(isinstance(cell, float) for cell in cells):
            column = numpy_to_vtk(np.array(cells, float), deep=True)
        else:
            column = vtk.vtkStringArray()
            for cell in cells:
                column.InsertNextValue(as_text(str(cell or "")))
        column.SetName(heading)
        node.AddColumn(column)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)
    return node


def addSurfaces(new: Delivery, region: RegionChange, first: ScanSpace) -> list[slicer.vtkMRMLModelNode]:
    """They share one colour scale, and the first has its legend."""
    if not region.surfaces:
        return []
    colors, models = new.add(_divergingColors(), _("Displacement colours")), []
    for name, mesh in region.surfaces.items():
        node = slicer.vtkMRMLModelNode()
        node.SetAndObservePolyData(_polyData(mesh, first))
        # Not added `on` the scan, or it would be ticked as a thing to carry from it.
        show(new.add(node, _("Displacement of {segment}").format(segment=name)))
        node.SetAndObserveTransformNodeID(first.volume.GetTransformNodeID())
        display = node.GetDisplayNode()
        with slicer.util.NodeModify(display):
            display.SetActiveScalar(SIGNED, vtk.vtkAssignAttribute.POINT_DATA)
            display.SetAndObserveColorNodeID(colors.GetID())
            display.SetScalarRangeFlag(display.UseManualScalarRange)
            display.SetScalarRange(-region.limit_mm, region.limit_mm)
            display.SetScalarVisibility(True)
            display.SetAmbient(0.25)
            display.SetDiffuse(0.75)
        models.append(node)
    legend = new.scene.AddNode(slicer.vtkMRMLColorLegendDisplayNode())
    models[0].AddAndObserveDisplayNodeID(legend.GetID())
    legend.SetAndObservePrimaryDisplayNode(models[0].GetDisplayNode())
    legend.SetVisibility2D(False)
    legend.SetTitleText(_("mm"))
    legend.SetLabelFormat("%+.1f")
    return models


def _polyData(mesh: Mesh, space: ScanSpace) -> vtk.vtkPolyData:
    surface, cells = vtk.vtkPolyData(), vtk.vtkCellArray()
    cells.SetData(3, numpy_to_vtkIdTypeArray(mesh.triangles.astype(np.int64).ravel(), deep=True))
    surface.SetPoints(toVtkPoints(vertices := space.pointsFromEngine(mesh.vertices)))
    surface.SetPolys(cells)
    surface.GetPointData().SetNormals(numpy_to_vtk(Mesh(vertices, mesh.triangles).normals(), deep=True))
    for name, values in mesh.values.items():
        array = numpy_to_vtk(np.ascontiguousarray(values, np.float32), deep=True)
        array.SetName(name)
        surface.GetPointData().AddArray(array)
    return surface


def _divergingColors() -> slicer.vtkMRMLProceduralColorNode:
    node, function = slicer.vtkMRMLProceduralColorNode(), vtk.vtkColorTransferFunction()
    for share, color in zip(np.linspace(-1, 1, len(DIVERGING_COLORS)), DIVERGING_COLORS / 255, strict=True):
        function.AddRGBPoint(share, *color)
    function.SetNanColor(0.5, 0.5, 0.5)
    node.SetAndObserveColorTransferFunction(function)
    node.SetType(node.User)
    node.SetHideFromEditors(False)  # Or it would not be saved.
    return node
