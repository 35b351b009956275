"""Superimposition, change and the review of a study's case, on the real MRML scene."""

import csv

import numpy as np
import pytest
import slicer
from cbct_correspondence.errors import InputError
from CBCTCorrespondenceLib.logic.reference import Reference
from slicer.util import arrayFromMarkupsControlPoints, arrayFromVTKMatrix
from vtk import vtkMatrix4x4


@pytest.fixture
def first(pair):
    return Reference(pair.reference, pair.jaws, [pair.points])


@pytest.fixture
def later(make, heads):
    """The first scan again, elsewhere, and displayed under a transform of its own."""
    volume = make.volume(heads[0].image, "Later")
    volume.SetOrigin(np.add(volume.GetOrigin(), (40, -10, 5)))
    volume.SetAndObserveTransformNodeID(make.turn(20).GetID())
    return volume


def cell(result, table, row, column):
    table = result.tables[table].GetTable()
    return table.GetColumnByName(column).GetValue(table.GetColumn(1).LookupValue(row))


def test_a_box_under_a_transform_aligns_the_later_scan_on_the_first_as_it_is_displayed(logic, make, pair, later):
    turn, box = make.turn(-35, (5, 80, 0)), make.markups("ROI", {})
    box.SetCenter(0, 30, 25)
    box.SetSize(100, 110, 40)
    for node in (pair.reference, box):
        node.SetAndObserveTransformNodeID(turn.GetID())
    later.CreateDefaultDisplayNodes()
    result = logic.superimpose(Reference(pair.reference), later, box)
    assert result.aligned.GetDisplayNode().GetWindow() == later.GetDisplayNode().GetWindow() > 1000
    assert result.verdict == "good" and result.aligned.GetParentTransformNode() is turn
    np.testing.assert_allclose(result.aligned.GetOrigin(), pair.reference.GetOrigin(), atol=0.3)
    result.transform.GetMatrixTransformToParent(matrix := vtkMatrix4x4())
    moved = arrayFromVTKMatrix(matrix) @ [*later.GetOrigin(), 1]
    np.testing.assert_allclose(moved[:3], pair.reference.GetOrigin(), atol=0.3)


def test_tables_follow_a_dragged_point_in_the_users_frame(logic, scene, pair, first, later, tmp_path):
    pair.points.SetNthControlPointLabel(0, "=N")
    result = logic.change(first, later, "Maxilla")
    assert cell(result, "landmarks", "'=N", "total_mm") < 0.2
    assert cell(result, "segments", "Mandible", "frame") == "scanner axes"
    assert [surface.GetDisplayNode().GetActiveScalarName() for surface in result.surfaces] == [
        "signed_displacement_mm"
    ] * 2
    assert scene.GetNumberOfNodesByClass("vtkMRMLColorLegendDisplayNode") == 1

    points, chin = result.laterLandmarks, pair.points.GetControlPointIndexByLabel("Pog")
    points.SetNthControlPointPosition(chin, arrayFromMarkupsControlPoints(points)[chin] + (0, 3, 0))
    pair.points.SetNthControlPointPosition(0, arrayFromMarkupsControlPoints(pair.points)[0] + (0, -2, 2))
    upright = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")  # It turns the scan's front to the left.
    upright.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(np.eye(4)[[1, 0, 2, 3]] * [[-1], [1], [1], [1]]))
    again = logic.change(first, later, "Maxilla", laterLandmarks=points, orientation=upright)
    assert cell(again, "landmarks", "Pog", "right_mm") == pytest.approx(-3, abs=0.2)
    assert [cell(again, "landmarks", name, "later_point") for name in ("Pog", "'=N")] == ["user", "transferred"]

    again.save(tmp_path)
    with open(tmp_path / "landmarks.csv", newline="") as stream:
        assert float(list(csv.DictReader(stream))[chin]["right_mm"]) == cell(again, "landmarks", "Pog", "right_mm")


def test_a_region_that_is_not_there_leaves_the_scene_as_it_was(logic, scene, first, later):
    count = scene.GetNumberOfNodes()
    with pytest.raises(InputError, match="the segments are Mandible, Maxilla"):
        logic.change(first, later, "Cranial base")
    assert scene.GetNumberOfNodes() == count
