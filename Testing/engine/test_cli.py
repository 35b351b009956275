import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import cbct_correspondence
import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence.cli import COMMANDS, main
from cbct_correspondence.files.images import read_scan, write_image
from cbct_correspondence.files.labels import read_labels
from cbct_correspondence.files.landmarks import Landmarks, read_landmarks, write_landmarks
from cbct_correspondence.files.markups_json import control_point, point_list
from cbct_correspondence.files.seg_nrrd import write_segmentation
from cbct_correspondence.grid import Grid
from cbct_correspondence.segments import segments_of
from cbct_correspondence.synthetic import synthetic_pair


@pytest.fixture(scope="module")
def heads():
    return synthetic_pair(spacing=2.0)


@pytest.fixture(autouse=True)
def a_folder_of_inputs(heads, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reference, target = heads
    write_image(reference.image, "reference.nii.gz")
    write_image(reference.labels, "labels.nii.gz")
    write_image(target.image, "target.nii.gz")
    write_landmarks(Landmarks.of(reference.landmarks), Path("landmarks.mrk.json"))


def transfer(options, scans="reference.nii.gz target.nii.gz", output="out"):
    assert main(shlex.split(f"transfer {scans} {options} --output '{output}'")) == 0
    return json.loads(Path(output, "report.json").read_text())


def positions(head):
    return np.array(list(head.landmarks.values()))


def mean_error(path, truth):
    return np.linalg.norm(read_landmarks(path).positions - positions(truth), axis=1).mean()


def test_a_transfer_writes_what_the_library_gives(heads):
    reference, target = heads
    out = Path("résultats/患者 1")
    report = transfer("--labels labels.nii.gz --landmarks landmarks.mrk.json", output=out)
    names = ["expected_error.nrrd", "labels.nii.gz", "landmarks.mrk.json", "report.json", "transform.h5"]
    assert {path.name for path in out.iterdir()} == {*names, "no_counterpart.seg.nrrd"}

    scans = read_scan("reference.nii.gz"), read_scan("target.nii.gz")
    expected = cbct_correspondence.match(*scans, labels=reference.labels)
    labels, points = read_scan(out / "labels.nii.gz"), read_landmarks(out / "landmarks.mrk.json").positions
    assert np.array_equal(*map(sitk.GetArrayFromImage, (labels, expected.transfer_labels(reference.labels))))
    np.testing.assert_allclose(points, expected.transfer_points(positions(reference)), atol=1e-6)
    assert replace(target, labels=labels).dice(target, 1) > 0.85
    assert mean_error(out / "landmarks.mrk.json", target) < 1.5

    back = sitk.ReadTransform(str(out / "transform.h5"))
    assert np.linalg.norm([back.TransformPoint(point) for point in points] - positions(reference), axis=1).mean() < 0.5
    assert report["verdict"] == expected.verdict
    assert [entry["label"] for entry in report["landmarks"]] == list(reference.landmarks)
    errors = [entry["expected_error_mm"] for entry in report["landmarks"]]
    np.testing.assert_allclose(errors, expected.expected_error(positions(reference)), atol=1e-3)
    assert [entry["value"] for entry in report["segments"]] == [1, 2]


def test_points_outside_either_scan_are_missing_and_unplaced_ones_stay_unplaced(heads, capsys):
    reference, target = heads
    write_image(target.image[:, :, 30:], "target.nii.gz")
    given = {"N": reference.landmarks["N"], "Me": reference.landmarks["Me"], "Later": None, "Far": np.full(3, 900.0)}
    write_landmarks(Landmarks([point_list([control_point(*point) for point in given.items()])]), Path("points.fcsv"))
    report = transfer("--landmarks points.fcsv --labels labels.nii.gz")

    carried = read_landmarks("out/landmarks.fcsv")
    assert [point["positionStatus"] for point in carried.points] == ["defined", "missing", "undefined", "missing"]
    assert np.linalg.norm(carried.positions[0] - target.landmarks["N"]) < 2
    statuses = ["transferred", "outside the target", "unplaced", "outside the reference"]
    assert [entry["status"] for entry in report["landmarks"]] == statuses
    assert report["segments"][0]["share_outside"] > 0.3
    assert "outside the target: Me" in capsys.readouterr().out


def test_a_template_gives_a_segmentation_with_its_names_colours_and_overlaps(heads, capsys):
    mandible, maxilla = segments_of(heads[0].labels)
    segments = [
        replace(mandible, name="Mâchoire", color=(1.0, 0.5, 0.0)),
        replace(maxilla, name="上颌", color=(0.0, 0.5, 1.0)),
        replace(mandible, name="Again", color=(0.0, 1.0, 0.0), value=3),
    ]
    write_segmentation(segments, Grid.of(heads[0].labels), "jaws.seg.nrrd")
    assert (
        main(shlex.split("template reference.nii.gz --labels jaws.seg.nrrd --landmarks landmarks.mrk.json --output t"))
        == 0
    )
    transfer("", scans="t target.nii.gz")
    carried = read_labels("out/labels.seg.nrrd").segments
    assert [(part.name, part.color) for part in carried] == [(part.name, part.color) for part in segments]
    assert carried[2].mask.sum() == pytest.approx(carried[0].mask.sum(), rel=0.05)
    assert mean_error("out/landmarks.mrk.json", heads[1]) < 1.5

    assert main(shlex.split("transfer t target.nii.gz --also reference.nii.gz labels.nii.gz --output unpaired")) == 1
    assert "paired by name" in capsys.readouterr().err


def test_gipl_labels_go_to_nrrd_on_a_grid_that_gipl_cannot_hold(heads, capsys):
    write_image(heads[0].labels, "labels.gipl")
    write_image(sitk.DICOMOrient(heads[1].image, "PIR"), "target.nii.gz")
    transfer("--labels labels.gipl")
    assert replace(heads[1], labels=sitk.DICOMOrient(read_scan("out/labels.nrrd"), "LPS")).dice(heads[1], 1) > 0.85
    assert "labels.nrrd" in capsys.readouterr().out


def test_further_references_are_fused_by_label_and_add_their_own_landmarks(heads):
    reference, target = heads
    other = synthetic_pair(seed=1, spacing=2.0)[1]
    write_image(other.image, "other.nrrd")
    write_image(other.labels, "other_labels.nrrd")
    write_landmarks(Landmarks.of(dict(reversed(other.landmarks.items()))), Path("other.csv"))
    write_landmarks(Landmarks.of(dict(list(reference.landmarks.items())[:-1])), Path("fewer.csv"))
    report = transfer("--labels labels.nii.gz --landmarks fewer.csv --also other.nrrd other.csv other_labels.nrrd")
    assert len(report["references"]) == 2
    assert read_landmarks("out/landmarks.csv").labels == list(target.landmarks)
    assert mean_error("out/landmarks.csv", target) < 1.5
    assert replace(target, labels=read_scan("out/labels.nii.gz")).dice(target, 1) > 0.85


def test_an_edited_result_corrects_the_moved_point_and_its_neighbour(heads):
    given = heads[0].landmarks | {"Beside": heads[0].landmarks["Me"] + (1, 0, 0)}
    write_landmarks(Landmarks.of(given), Path("points.csv"))
    transfer("--landmarks points.csv")
    first = dict(zip(given, read_landmarks("out/landmarks.csv").positions, strict=True))
    write_landmarks(Landmarks.of(first | {"Me": first["Me"] + (3, 0, 0)}), Path("edited.mrk.json"))

    report = transfer("--landmarks points.csv --corrections edited.mrk.json", output="second")
    second = dict(zip(given, read_landmarks("second/landmarks.csv").positions, strict=True))
    assert [entry["label"] for entry in report["landmarks"] if entry["status"] == "corrected"] == ["Me"]
    np.testing.assert_allclose(second["Me"] - first["Me"], (3, 0, 0), atol=0.1)
    assert second["Beside"][0] - first["Beside"][0] > 1

    write_landmarks(Landmarks.of(second | {"N": second["N"] + (0, 0, 2)}), Path("second/again.mrk.json"))
    report = transfer("--landmarks points.csv --corrections second/again.mrk.json", output="third")
    assert {entry["label"] for entry in report["landmarks"] if entry["status"] == "corrected"} == {"Me", "N"}


def test_metal_that_only_the_target_has_is_marked(heads):
    grid, voxels = Grid.of(heads[1].image), sitk.GetArrayFromImage(heads[1].image)
    place = heads[1].landmarks["Pog"] + (0, -6, 0)
    voxels[grid.box_around(place, 2)] = voxels.max()
    write_image(grid.image(voxels), "target.nii.gz")
    transfer("")
    marked = read_labels("out/no_counterpart.seg.nrrd").segments[0]
    assert marked.name == "Only in the target"
    assert np.linalg.norm(marked.grid.points()[marked.mask] - place, axis=1).min() < 2


def test_replacing_a_result_removes_all_of_the_earlier_one_and_nothing_else(capsys):
    transfer("--labels labels.nii.gz")
    Path("out/notes.txt").write_text("mine")
    assert main(shlex.split("transfer reference.nii.gz target.nii.gz --output out")) == 1
    assert "--replace" in capsys.readouterr().err
    transfer("--landmarks landmarks.mrk.json --replace")
    assert not Path("out/labels.nii.gz").exists()
    assert Path("out/notes.txt").read_text() == "mine"


def test_the_transform_and_every_markups_type_load_in_slicer_where_the_anatomy_went(heads):
    slicer = pytest.importorskip("slicer")
    vtk = pytest.importorskip("vtk")
    scene, flip = slicer.vtkMRMLScene(), np.array([-1, -1, 1])
    application, logic = slicer.vtkMRMLApplicationLogic(), slicer.vtkSlicerMarkupsLogic()
    application.SetMRMLScene(scene)
    logic.SetMRMLApplicationLogic(application)
    logic.SetMRMLScene(scene)
    reference, target = ({name: flip * point for name, point in head.landmarks.items()} for head in heads)
    corners, markups = ["Go_R", "Go_L", "Me"], []
    kinds = [("Line", 2), ("Angle", 3), ("Curve", 3), ("ClosedCurve", 3), ("Plane", 3), ("Plane", 1), ("ROI", 0)]

    def storage(node, path):
        found = node.CreateDefaultStorageNode()
        scene.AddNode(found)
        found.SetFileName(str(Path(path).absolute()))
        return found

    for kind, count in kinds:
        node = scene.AddNewNodeByClass(f"vtkMRMLMarkups{kind}Node")
        if (kind, count) == ("Plane", 3):
            node.SetPlaneType(node.PlaneType3Points)
        for name in corners[:count]:
            node.AddControlPoint(reference[name], name)
        if count == 1:
            node.SetNormal(np.subtract(reference["Go_L"], reference["Go_R"]) / 90)
            node.SetSize(60, 60)
        if kind == "ROI":
            node.SetSize(80, 60, 40)
            turn = vtk.vtkTransform()
            turn.Translate(reference["PNS"])
            turn.RotateZ(30)
            node.ApplyTransform(turn)
        writer = storage(node, "one.mrk.json")
        writer.UseRASOn()
        assert writer.WriteData(node)
        markups += json.loads(Path("one.mrk.json").read_text())["markups"]
    Path("all.mrk.json").write_text(json.dumps({"markups": markups}))
    transfer("--landmarks all.mrk.json")

    transform = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    assert storage(transform, "out/transform.h5").ReadData(transform)
    assert np.linalg.norm(transform.GetTransformToParent().TransformPoint(reference["Me"]) - target["Me"]) < 2.5

    document = json.loads(Path("out/landmarks.mrk.json").read_text())
    go_r, go_l, me = (target[name] for name in corners)
    across, jaw_normal = go_l - go_r, np.cross(go_l - go_r, me - go_r)
    for (kind, count), markup, before in zip(kinds, document["markups"], markups, strict=True):
        assert markup.keys() == before.keys()
        assert not any("value" in measurement for measurement in markup["measurements"])
        Path("one.mrk.json").write_text(json.dumps(document | {"markups": [markup]}))
        node = scene.AddNewNodeByClass(f"vtkMRMLMarkups{kind}Node")
        assert storage(node, "one.mrk.json").ReadData(node)
        for at, name in enumerate(corners[:count]):
            assert np.linalg.norm(node.GetNthControlPointPosition(at) - target[name]) < 2.5
        if kind == "Plane":
            np.testing.assert_allclose(node.GetNormal(), flip * markup["normal"], atol=1e-3)
            normal = jaw_normal if count == 3 else across
            assert abs(np.dot(node.GetNormal(), normal)) / np.linalg.norm(normal) > 0.98
        if kind == "ROI":
            assert np.linalg.norm(node.GetCenter() - target["PNS"]) < 2.5
            np.testing.assert_allclose(node.GetSize(), (80, 60, 40), rtol=0.15)
            assert np.dot(np.reshape(markup["orientation"], (3, 3))[:, 0], flip * (0.866, 0.5, 0)) > 0.95


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_needs_no_numba(command):
    script = "import sys; sys.modules['numba'] = None; from cbct_correspondence.cli import main; main()"
    job = subprocess.run([sys.executable, "-c", script, *command.split(), "--help"], capture_output=True, check=True)
    assert b"usage: cbct-correspondence" in job.stdout


def test_the_version_is_the_installed_one(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"cbct-correspondence {version('cbct-correspondence')}\n"


def test_a_terminal_gets_a_progress_bar():
    termios = pytest.importorskip("termios")
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    words = shlex.split("-m cbct_correspondence transfer reference.nii.gz target.nii.gz --output out")
    subprocess.run([sys.executable, *words], stderr=terminal, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as stream:
        assert re.search(rb"[1-9]\d% \|", stream.read(4096))
