import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from cbct_correspondence.segments import segments_in
from CBCTCorrespondenceLib.logic.segments import readSegments, writeSegmentation
from CBCTCorrespondenceLib.logic.spaces import ScanSpace
from slicer.util import arrayFromMarkupsControlPoints as positions
from slicer.util import arrayFromModelPoints, arrayFromVolume
from vtk.util.numpy_support import numpy_to_vtk

Markups = slicer.vtkMRMLMarkupsNode
TERMINOLOGY = "Segmentation category and type - 3D Slicer General Anatomy list~SCT^123037004^Anatomical Structure~"


def surface_of(volume, mask):
    image, matrix = vtk.vtkImageData(dimensions=mask.shape[::-1]), vtk.vtkMatrix4x4()
    image.GetPointData().SetScalars(numpy_to_vtk(mask.ravel().astype(np.float32), deep=True))
    volume.GetIJKToRASMatrix(matrix)
    toRas = vtk.vtkTransform()
    toRas.SetMatrix(matrix)
    contour = vtk.vtkFlyingEdges3D(input_data=image)
    contour.SetValue(0, 0.5)
    placed = vtk.vtkTransformPolyDataFilter(transform=toRas, input_connection=contour.GetOutputPort())
    placed.Update()
    return placed.GetOutput()


def test_overlapping_and_empty_segments_keep_their_order_names_colours_and_terminology(logic, pair, make):
    masks = {"Both": pair.labels > 0, "Nothing": pair.labels > 9, "Mandible": pair.labels == 1}
    node = make.segmentation(pair.reference, masks)
    node.GetSegmentation().GetSegment("id-Mandible").SetTerminology(TERMINOLOGY)

    result = logic.transfer(pair.reference, pair.target, node)

    old, new = node.GetSegmentation(), result.segmentation.GetSegmentation()
    assert new.GetSegmentIDs() == old.GetSegmentIDs()
    for index in range(3):
        for fact in ("GetName", "GetColor", "GetTerminology"):
            assert getattr(new.GetNthSegment(index), fact)() == getattr(old.GetNthSegment(index), fact)()
    both, mandible = pair.mask(result.segmentation, 0), pair.mask(result.segmentation, 2)
    assert pair.dice(mandible) > 0.85
    assert both[mandible].mean() > 0.95
    assert new.GetNthSegment(1).GetRepresentation("Binary labelmap").IsEmpty()
    assert [figure.expectedErrorMm is None for figure in result.segmentFigures] == [False, True, False]


def test_segments_that_share_a_layer_come_out_apart(logic, pair):
    pair.jaws.GetSegmentation().CollapseBinaryLabelmaps(False)
    assert pair.jaws.GetSegmentation().GetNumberOfLayers() == 1

    result = logic.transfer(pair.reference, pair.target, pair.jaws)

    assert min(pair.dice(pair.mask(result.segmentation, index), index + 1) for index in (0, 1)) > 0.8


def test_hundreds_of_segments_share_a_layer_but_for_one_that_overlaps(pair, scene):
    space, node = ScanSpace.of(pair.target), scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    labels = np.zeros(space.grid.shape, np.uint16)
    labels[3:8, 10:16, 5:45] = np.arange(1, 301).repeat(4).reshape(5, 6, 40)
    segments = segments_in(labels, space.grid)
    segments[7:7] = segments_in((labels > 0).view(np.uint8), space.grid)

    writeSegmentation(node, segments, space)

    assert node.GetSegmentation().GetNumberOfLayers() == 2
    for written, read in zip(segments, readSegments(node, space), strict=True):
        assert np.array_equal(read.mask, written.mask) and np.allclose(read.grid.to_world, written.grid.to_world)


def test_a_surface_only_segment_is_carried_and_stays_surface_only(logic, pair, scene):
    node, segment = scene.AddNewNodeByClass("vtkMRMLSegmentationNode"), slicer.vtkSegment()
    node.GetSegmentation().SetSourceRepresentationName("Closed surface")
    segment.SetName("Mandible")
    segment.AddRepresentation("Closed surface", surface_of(pair.reference, pair.labels == 1))
    node.GetSegmentation().AddSegment(segment)

    result = logic.transfer(pair.reference, pair.target, node)

    assert pair.dice(pair.mask(result.segmentation, 0)) > 0.85
    assert not node.GetSegmentation().ContainsRepresentation("Binary labelmap")


def test_a_label_map_keeps_its_values_type_and_colour_table(logic, pair, make, heads):
    labels = make.volume(sitk.Cast(heads[0].labels, sitk.sitkInt16) * 300, "Labels", "LabelMap")
    table = logic.scene.AddNewNodeByClass("vtkMRMLColorTableNode")
    table.SetTypeToUser()
    table.SetNumberOfColors(301)
    table.SetColor(300, "Mandible", 1, 0, 0, 1)
    labels.CreateDefaultDisplayNodes()
    labels.GetDisplayNode().SetAndObserveColorNodeID(table.GetID())

    result = logic.transfer(pair.reference, pair.target, labelMaps=[labels])

    (carried,) = result.labelMaps
    assert [figure.name for figure in result.segmentFigures] == ["Mandible", "600"]
    assert carried.GetDisplayNode().GetColorNode() is table
    voxels = arrayFromVolume(carried)
    assert voxels.dtype == np.int16 and set(np.unique(voxels)) == {0, 300, 600}
    assert pair.dice(voxels == 300) > 0.85
    assert carried.GetOrigin() == pytest.approx(pair.target.GetOrigin())


def test_a_model_keeps_its_mesh_and_moves_as_points_do(logic, pair, make, scene):
    model = scene.AddNewNodeByClass("vtkMRMLModelNode", "Mandible")
    model.SetAndObserveMesh(surface_of(pair.reference, pair.labels == 1))
    vertices = arrayFromModelPoints(model).copy()
    probes = make.markups("Fiducial", {str(index): vertices[index] for index in (0, 100, 1000)})
    hollow = scene.AddNewNodeByClass("vtkMRMLModelNode")

    result = logic.transfer(pair.reference, pair.target, pair.jaws, probes, models=[model, hollow])

    carried = result.models[0]
    assert arrayFromModelPoints(carried)[[0, 100, 1000]] == pytest.approx(positions(result.markups[0]), abs=1e-3)
    assert carried.GetMesh().GetNumberOfCells() == model.GetMesh().GetNumberOfCells()
    assert carried.GetMesh().GetPointData().GetNormals().GetNumberOfTuples() == len(vertices)
    assert np.array_equal(arrayFromModelPoints(model), vertices)
    assert result.models[1].GetMesh().GetNumberOfPoints() == 0


def test_lines_angles_curves_and_planes_follow_their_points(logic, pair, make):
    at, counts = positions(pair.points), {"Line": 2, "Angle": 3, "Curve": 5, "ClosedCurve": 4}
    shapes = [make.markups(kind, {f"p{index}": at[index] for index in range(n)}) for kind, n in counts.items()]
    plane = make.markups("Plane", {})
    plane.SetPlaneType(plane.PlaneType3Points)
    for index in range(3):
        plane.AddControlPoint(at[index * 4], f"p{index}")
    shapes[2].SetNthControlPointDescription(3, "a note")

    result = logic.transfer(pair.reference, pair.target, pair.jaws, [*shapes, plane, pair.points])

    *carried, carriedPlane, points = result.markups
    for old, new in zip(shapes, carried, strict=True):
        assert (new.GetClassName(), new.GetNthControlPointLabel(1)) == (old.GetClassName(), "p1")
        assert positions(new) == pytest.approx(positions(points)[: old.GetNumberOfControlPoints()], abs=1e-3)
    assert carried[2].GetNthControlPointDescription(3) == "a note"
    assert carried[0].GetMeasurement("length").GetValue() == pytest.approx(
        np.linalg.norm(np.diff(positions(points)[:2], axis=0)), abs=1e-3
    )
    heights = (positions(points)[[0, 4, 8]] - carriedPlane.GetOrigin()) @ carriedPlane.GetNormal()
    assert heights == pytest.approx(0, abs=1e-3)


def test_planes_and_boxes_turn_with_the_anatomy(logic, pair, make, heads):
    turn = make.turn(25)
    turned = make.volume(heads[0].image, "Turned")
    turned.SetAndObserveTransformNodeID(turn.GetID())
    turned.HardenTransform()
    matrix = slicer.util.arrayFromTransformMatrix(turn)
    centre, normal = np.array([5.0, 40, -20]), np.array([0, 0.6, 0.8])
    plane, box = make.markups("Plane", {}), make.markups("ROI", {})
    plane.SetCenter(centre)
    plane.SetNormal(normal)
    plane.SetSizeMode(plane.SizeModeAbsolute)
    plane.SetSize(50, 30)
    box.SetCenter(centre)
    box.SetSize(40, 30, 20)

    newPlane, newBox = logic.transfer(pair.reference, turned, markups=[plane, box]).markups

    for node in (newPlane, newBox):
        assert list(node.GetCenter()) == pytest.approx((matrix @ [*centre, 1])[:3], abs=0.5)
        assert positions(node)[0] == pytest.approx(list(node.GetCenter()))
    assert newPlane.GetNormal() == pytest.approx(matrix[:3, :3] @ normal, abs=0.03)
    assert newPlane.GetSize() == pytest.approx((50, 30), abs=1)
    assert slicer.util.arrayFromVTKMatrix(newBox.GetObjectToNodeMatrix())[:3, :3] == pytest.approx(
        matrix[:3, :3], abs=0.03
    )
    assert newBox.GetSize() == pytest.approx((40, 30, 20), abs=1)


def test_locked_points_come_out_unlocked_and_with_their_own_texts(logic, pair):
    pair.points.SetFixedNumberOfControlPoints(True)
    pair.points.SetNthControlPointLocked(0, True)
    pair.points.SetNthControlPointLabel(0, "=N")
    pair.points.SetNthControlPointLabel(1, "")
    pair.points.SetNthControlPointDescription(1, "a note")

    result = logic.transfer(*pair.inputs)

    (carried,) = result.markups
    assert carried.GetFixedNumberOfControlPoints() and not carried.GetNthControlPointLocked(0)
    assert [each.label for each in result.landmarks[:2]] == ["=N", ""]
    assert carried.GetNthControlPointDescription(1) == "a note"
    assert result.record.GetCellText(2, 1) == "'=N"


def test_a_long_list_can_be_corrected_without_slicers_hidden_curve(logic, pair, make):
    long = make.markups("Fiducial", {})
    slicer.util.updateMarkupsControlPointsFromArray(long, np.tile(positions(pair.points), (64, 1)))

    result = logic.transfer(pair.reference, pair.target, pair.jaws, [pair.points, long])

    short, carried = result.markups
    assert positions(carried) == pytest.approx(np.tile(positions(short), (64, 1)))
    carried.SetNthControlPointPosition(1000, 1, 2, 3)
    assert [at.tolist() for at in result.corrections().values()] == [[1, 2, 3]]
    assert [node.GetCurve().GetNumberOfPoints() for node in (short, long, carried)] == [16, 1024, 0]


def test_unplaced_points_stay_unplaced_and_points_outside_the_target_are_missing(logic, pair, make, heads):
    cut = make.volume(heads[1].image[:, :, :58], "Lower part")
    top = cut.GetOrigin()[2] + 57.5 * cut.GetSpacing()[2]
    pair.points.UnsetNthControlPointPosition(int(pair.true_points[:, 2].argmin()))
    unused = [make.markups(kind, {}) for kind in ("Fiducial", "Plane", "ROI")]

    result = logic.transfer(pair.reference, cut, markups=[pair.points, *unused])

    statuses = np.array([result.markups[0].GetNthControlPointPositionStatus(each.index) for each in result.landmarks])
    assert np.flatnonzero(statuses == Markups.PositionUndefined) == [pair.true_points[:, 2].argmin()]
    above = pair.true_points[:, 2] > top + 3
    assert above.any() and (statuses[above] == Markups.PositionMissing).all()
    assert (positions(result.markups[0])[above, 2] > top).all()
    assert Markups.PositionMissing not in statuses[pair.true_points[:, 2] < top - 3]
    assert [node.GetNumberOfControlPoints() for node in result.markups[1:]] == [0, 0, 0]
