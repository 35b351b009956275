import numpy as np
import pytest
from cbct_correspondence.errors import InputError
from CBCTCorrespondenceLib.logic.cephalometry import addChecklist
from CBCTCorrespondenceLib.logic.preselection import chooseReference, preselect
from CBCTCorrespondenceLib.logic.settings import Settings
from slicer.util import arrayFromMarkupsControlPoints as positions
from slicer.util import arrayFromVolume

from CBCTCorrespondence import Reference


def test_a_template_comes_back_as_it_was_displayed(logic, pair, make, scene, tmp_path):
    checklist, box, turn = addChecklist(scene, pair.reference), make.markups("ROI", {}), make.turn(10)
    checklist.SetNthControlPointPosition(1, 0, 10, 20)
    box.SetCenter(0, 30, -20)
    box.SetSize(10, 20, 30)
    box.SetName("Chin/neck")
    original = Reference(pair.reference, pair.jaws, [pair.points, checklist, box])
    for node in original.nodes:
        node.SetAndObserveTransformNodeID(turn.GetID())

    logic.saveTemplate(original, tmp_path / "Sjöberg 模板")
    loaded = logic.loadTemplate(tmp_path / "Sjöberg 模板")

    assert np.array_equal(arrayFromVolume(loaded.volume), arrayFromVolume(pair.reference))
    assert [node.GetName() for node in loaded.items] == ["My Fiducial", "Cephalometric points", "Chin_neck"]
    assert positions(loaded.items[0]) == pytest.approx(positions(pair.points, world=True), abs=1e-3)
    assert loaded.items[1].GetNumberOfDefinedControlPoints() == 1
    assert loaded.items[1].GetNthControlPointDescription(0).startswith("Nasion")
    assert list(loaded.items[2].GetCenter()) == pytest.approx(list(box.GetCenterWorld()), abs=1e-3)
    assert loaded.items[2].GetSize() == pytest.approx((10, 20, 30), abs=1e-3)
    assert all(node.GetStorageNode() is None for node in loaded.nodes)
    result = logic.transferFrom([loaded], pair.target)
    assert [figure.name for figure in result.segmentFigures] == ["Mandible", "Maxilla"]
    assert pair.dice(pair.mask(result.segmentation, 0)) > 0.85


def test_a_template_is_replaced_only_on_request_and_a_damaged_one_adds_nothing(logic, pair, scene, tmp_path):
    reference = Reference(pair.reference, pair.jaws)
    logic.saveTemplate(reference, tmp_path)
    with pytest.raises(InputError):
        logic.saveTemplate(reference, tmp_path)
    logic.saveTemplate(reference, tmp_path, replace=True)
    (tmp_path / "segments.seg.nrrd").write_text("damaged")
    count = scene.GetNumberOfNodes()

    with pytest.raises(InputError, match=r"segments\.seg\.nrrd"):
        logic.loadTemplate(tmp_path)
    assert scene.GetNumberOfNodes() == count


def test_the_scan_that_the_labels_belong_to_is_preselected_as_the_reference(pair, scene):
    settings, nodes = Settings.of(scene), [pair.reference, pair.target, pair.jaws, pair.points]
    preselect(settings, nodes)
    assert "Choose the reference" in settings.whatIsMissing()

    pair.jaws.SetName("Before_labels")
    preselect(settings, nodes)
    assert settings.reference.nodes == [pair.reference, pair.jaws, pair.points]
    assert settings.target is pair.target and settings.whatIsMissing() is None


def test_a_choice_that_the_user_has_unmade_stays_so(logic, pair, scene):
    settings = Settings.of(scene)
    settings.reference, settings.target = Reference(pair.reference), pair.target

    preselect(settings, logic.transfer(*pair.inputs).outputs())

    assert settings.reference.nodes == [pair.reference]
    assert "Nothing is chosen" in settings.whatIsOdd()


def test_choosing_the_target_as_the_reference_swaps_them_and_takes_its_results(logic, pair, scene):
    settings, result = Settings.of(scene), logic.transfer(*pair.inputs)
    settings.reference, settings.target = Reference(pair.reference, result.segmentation), pair.target
    assert settings.whatIsOdd() == "Jaws was made on After, not on the reference Before."

    chooseReference(settings, pair.target)

    assert settings.target is pair.reference
    assert settings.reference.nodes == [pair.target, result.segmentation, *result.markups]
    assert settings.whatIsOdd() is None


def test_the_demo_pair_is_labelled_where_its_truth_is(logic, pair, make, whole_heads):
    reference, target = logic.loadDemo(pair.target.GetSpacing()[0])

    expected = make.volume(whole_heads[1].image, "Expected")
    assert np.array_equal(arrayFromVolume(target), arrayFromVolume(expected))
    assert target.GetOrigin() == pytest.approx(expected.GetOrigin())
    assert positions(reference.items[0]) == pytest.approx(positions(pair.points))
    pair.target = pair.reference
    assert np.array_equal(pair.mask(reference.segmentation, 0), pair.labels == 1)
