import cbct_correspondence
import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from cbct_correspondence.errors import InputError
from CBCTCorrespondenceLib.logic.result import TransferResult
from CBCTCorrespondenceLib.logic.spaces import ScanSpace, ijkToRas
from CBCTCorrespondenceLib.logic.stages import STAGES
from CBCTCorrespondenceLib.logic.surfaces import surfacesOf
from slicer.util import arrayFromMarkupsControlPoints as positions
from slicer.util import arrayFromVolume

from CBCTCorrespondence import Reference


def stages(steps):
    return {step.stage for step in steps}


def test_the_logic_gives_the_result_of_the_library(logic, pair, heads):
    result = logic.transfer(*pair.inputs)

    library = cbct_correspondence.match(heads[0].image, heads[1].image, labels=heads[0].labels)
    points = np.array(list(heads[0].landmarks.values()))
    assert positions(result.markups[0]) * (-1, -1, 1) == pytest.approx(library.transfer_points(points), abs=1e-3)
    assert [each.expectedErrorMm for each in result.landmarks] == pytest.approx(
        library.expected_error(points), abs=1e-3
    )
    labels = sitk.GetArrayFromImage(library.transfer_labels(heads[0].labels))
    assert np.array_equal(pair.mask(result.segmentation, 1), labels == 2)
    assert (result.verdict, result.reason) == (library.verdict, library.reason)
    assert pair.error(result.markups[0]) < 1.5


def test_results_are_visible_in_one_folder_named_after_the_target(logic, pair, scene):
    pair.jaws.GetDisplayNode().SetVisibility(False)
    pair.points.GetDisplayNode().SetVisibility(False)
    pair.points.GetDisplayNode().SetSelectedColor(0, 1, 0)

    result = logic.transfer(*pair.inputs)

    hierarchy = scene.GetSubjectHierarchyNode()
    assert hierarchy.GetItemName(result.folder) == "After from Before"
    for node in (result.segmentation, result.markups[0], result.transform):
        assert hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node)) == result.folder
    assert result.segmentation.GetDisplayVisibility() and result.markups[0].GetDisplayVisibility()
    assert (result.segmentation.GetName(), result.markups[0].GetName()) == ("Jaws", "My Fiducial")
    assert result.markups[0].GetDisplayNode().GetSelectedColor() == (0, 1, 0)


def test_inputs_and_earlier_results_are_never_changed(logic, pair):
    first = logic.transfer(*pair.inputs)
    first.markups[0].SetNthControlPointPosition(0, 1, 2, 3)
    watched = [pair.reference, pair.target, pair.jaws, pair.jaws.GetSegmentation(), pair.points, *first.outputs()]
    before = [node.GetMTime() for node in watched]

    second = logic.transfer(*pair.inputs)

    assert [node.GetMTime() for node in watched] == before
    assert tuple(positions(first.markups[0])[0]) == (1, 2, 3)
    assert second.folder != first.folder


@pytest.mark.parametrize("parent", ["turn", "bend"])
def test_results_land_on_a_target_under_a_transform(logic, pair, make, parent):
    pair.target.SetAndObserveTransformNodeID((make.turn(20) if parent == "turn" else make.bend()).GetID())

    result = logic.transfer(*pair.inputs)

    assert pair.error(result.markups[0]) < 1.5
    assert pair.dice(pair.mask(result.segmentation, 0)) > 0.85
    pair.points.SetAndObserveTransformNodeID(result.transform.GetID())
    assert pair.error(pair.points) < 1.5


@pytest.mark.parametrize("parent", ["turn", "bend"])
def test_inputs_count_where_they_are_displayed(logic, pair, make, parent):
    transform = make.turn(-15) if parent == "turn" else make.bend()
    for node in (pair.reference, pair.jaws, pair.points):
        node.SetAndObserveTransformNodeID(transform.GetID())
    pair.jaws.HardenTransform()
    pair.points.HardenTransform()

    result = logic.transfer(*pair.inputs)

    assert pair.error(result.markups[0]) < 1.5
    assert pair.dice(pair.mask(result.segmentation, 0)) > 0.8


def test_carrying_more_reuses_the_correspondence_until_an_input_changes(logic, pair):
    first = logic.transfer(*pair.inputs)
    more = [Reference(pair.reference, items=[pair.points])]

    assert "Refining" not in stages(logic.transferSteps(more, pair.target))
    assert np.array_equal(positions(TransferResult.allIn(logic.scene)[-1].markups[0]), positions(first.markups[0]))

    pair.jaws.GetSegmentation().RemoveSegment("id-Maxilla")
    assert {"Refining"} < stages(logic.transferSteps(more, pair.target)) <= {*STAGES, "Working"}
    arrayFromVolume(pair.target)[:] = np.roll(arrayFromVolume(pair.target), 2, axis=2)  # Without telling the node.
    shifted = logic.transferFrom(more, pair.target)
    assert (positions(shifted.markups[0]) - positions(first.markups[0])).mean(0) == pytest.approx([-4, 0, 0], abs=0.5)


def test_several_references_are_fused_by_name_and_label(logic, pair, make, heads):
    other = make.volume(heads[0].image, "Other")
    otherJaws = make.segmentation(other, {"Both": pair.labels > 0, "Mandible": pair.labels == 1})
    labels, at = list(heads[0].landmarks), positions(pair.points)
    otherPoints = make.markups("Fiducial", {"Extra": at[5], labels[1]: at[1], labels[0]: at[0]})
    pair.points.UnsetNthControlPointPosition(1)

    references = [Reference(pair.reference, pair.jaws, [pair.points]), Reference(other, otherJaws, [otherPoints])]
    result = logic.transferFrom(references, pair.target)

    assert [figure.name for figure in result.segmentFigures] == ["Mandible", "Maxilla", "Both"]
    assert pair.dice(pair.mask(result.segmentation, 0)) > 0.85
    assert [each.label for each in result.landmarks] == [*labels, "Extra"]
    assert pair.error(result.markups[0]) < 1.5
    assert positions(result.markups[1])[0] == pytest.approx(pair.true_points[5], abs=2)


def test_a_list_that_two_references_share_comes_out_once(logic, pair):
    result = logic.transferFrom([Reference(pair.reference, pair.jaws, [pair.points])] * 2, pair.target)
    assert len(result.markups) == 1


@pytest.mark.parametrize("with_the_list", [False, True])
def test_hardening_the_targets_transform_corrects_nothing_and_misplaces_no_correction(logic, pair, make, with_the_list):
    pair.target.SetAndObserveTransformNodeID(make.turn(20).GetID())
    result = logic.transfer(*pair.inputs)
    for node in [pair.target, *result.markups[:with_the_list]]:
        node.HardenTransform()
    assert not result.corrections()

    dragged = positions(result.markups[0], world=True)[0] + (3, 0, 0)
    result.markups[0].SetNthControlPointPositionWorld(0, dragged)

    assert list(result.corrections().values()) == [pytest.approx(dragged)]


def test_a_corrected_landmark_stays_put_and_draws_its_neighbour_along(logic, pair):
    neighbour = pair.points.AddControlPoint(positions(pair.points)[0] + (0, 0, 2), "Neighbour")
    first = logic.transfer(*pair.inputs)
    with pytest.raises(InputError, match="No landmark"):
        logic.refine(first)
    before = positions(first.markups[0])
    first.markups[0].SetNthControlPointPosition(0, before[0] + (3, 0, 0))

    refined = logic.refine(first)

    moved = positions(refined.markups[0]) - before
    assert moved[0] == pytest.approx([3, 0, 0], abs=1e-3)
    assert moved[neighbour, 0] > 1
    assert [each.index for each in refined.landmarks if each.corrected and each.fedBack] == [0]


def test_pictures_share_their_colours_and_are_refused_once_the_scans_have_changed(logic, pair):
    first, second = logic.transfer(*pair.inputs), logic.transfer(*pair.inputs)

    pictures = logic.pictures(first)

    sides = [pictures.referenceSupervoxels, pictures.targetSupervoxels]
    assert len(set.intersection(*(set(np.unique(arrayFromVolume(side))) for side in sides))) > 20
    assert sides[0].GetDisplayNode().GetColorNode() is sides[1].GetDisplayNode().GetColorNode()
    assert arrayFromVolume(pictures.errorMap).min() >= 0
    assert logic.pictures(first) == pictures
    arrayFromVolume(pair.target)[0, 0, 0] += 1
    with pytest.raises(InputError, match="have changed"):
        logic.pictures(second)


def test_a_plate_that_only_the_target_has_is_marked_where_it_is(logic, pair, make):
    voxels = arrayFromVolume(pair.target)
    z, y, x = np.add(np.argwhere(pair.true_labels == 1).min(0), (12, 20, -2))
    voxels[z - 2 : z + 3, y - 2 : y + 3, x - 1 : x + 2] = voxels.max()
    pair.target.SetAndObserveTransformNodeID(make.turn(0).GetID())

    pictures = logic.pictures(logic.transfer(*pair.inputs))

    plate = pictures.places[0]
    assert plate.onlyInTarget and 200 < plate.volumeMm3 < 900
    assert plate.point == pytest.approx((ijkToRas(pair.target) @ [x, y, z, 1])[:3], abs=3)
    at = np.rint(np.linalg.solve(ijkToRas(pictures.noCounterpart), [*plate.point, 1])).astype(int)
    assert arrayFromVolume(pictures.noCounterpart)[at[2], at[1], at[0]] == 1


def test_the_surfaces_of_the_review_enclose_their_segments(pair, make, heads):
    labels = make.volume(heads[0].labels, "Labels", "LabelMap")
    for node in (pair.reference, pair.jaws, labels):
        node.SetAndObserveTransformNodeID(make.turn(30).GetID())
    expected = np.argwhere(pair.labels == 2)[:, ::-1] @ ijkToRas(labels)[:3, :3].T + labels.GetOrigin()

    for holder in (pair.jaws, labels):
        _mandible, maxilla = surfacesOf(holder, ScanSpace.of(pair.reference))
        assert pytest.approx(np.quantile(expected, [0, 1], axis=0), abs=3) == np.reshape(maxilla.GetBounds(), (3, 2)).T


def test_carrying_what_was_made_on_the_target_is_called_doubtful(logic, pair):
    assert logic.transfer(*pair.inputs).verdict == "good"
    pair.jaws.SetReferenceImageGeometryParameterFromVolumeNode(pair.target)

    result = logic.transfer(*pair.inputs)

    assert result.verdict == "doubtful" and "swapped" in result.reason


def test_bad_input_is_named_and_leaves_the_scene_as_it_was(logic, pair, make, scene, tmp_path):
    blank = make.volume(sitk.Image([40, 40, 40], sitk.sitkInt16), "Blank")
    hollow = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Hollow")
    far = make.markups("Fiducial", {label: (900, 0, index) for index, label in enumerate("abc")})
    labels = make.volume(sitk.Image([40, 40, 40], sitk.sitkUInt8), "Labels", "LabelMap")
    (tmp_path / "damaged.npz").write_text("no forest")
    count = scene.GetNumberOfNodes()

    for message, arguments, options in [
        ("Blank", (pair.reference, blank), {}),
        ("Hollow has no voxels", (hollow, pair.target), {}),
        ("The target must be a", (pair.reference, None), {}),
        ("Labels is a label map", (pair.reference, labels), {}),
        ("The segmentation must be a", (pair.reference, pair.target, pair.points), {}),
        ("My Fiducial does not lie on the reference Before", (pair.reference, pair.target, None, far), {}),
        ("absent.npz: no such", pair.inputs, {"forest": tmp_path / "absent.npz"}),
        ("damaged.npz", pair.inputs, {"forest": tmp_path / "damaged.npz"}),
    ]:
        with pytest.raises(InputError, match=message):
            logic.transfer(*arguments, **options)
    assert scene.GetNumberOfNodes() == count


def test_a_scan_that_is_deleted_or_moved_during_the_run_gives_no_result(logic, pair, scene):
    def hardenTarget():
        shift = vtk.vtkTransform()
        shift.Translate(5, 0, 0)
        pair.target.ApplyTransform(shift)

    for interfere, message in [
        (lambda: scene.RemoveNode(pair.points), "was removed"),
        (hardenTarget, "After was moved"),
    ]:
        items = [pair.points] if scene.IsNodePresent(pair.points) else []
        steps = logic.transferSteps([Reference(pair.reference, pair.jaws, items)], pair.target)
        next(steps)
        interfere()
        with pytest.raises(InputError, match=message):
            list(steps)
    assert not TransferResult.allIn(scene)
    assert scene.GetNumberOfNodesByClass(slicer.vtkMRMLTransformNode().GetClassName()) == 0
