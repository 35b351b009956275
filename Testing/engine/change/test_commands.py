"""`superimpose` and `change` from the shell, and what they write."""

import csv
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence.cli import main
from cbct_correspondence.files.images import write_image
from cbct_correspondence.files.landmarks import Landmarks, write_landmarks
from cbct_correspondence.files.seg_nrrd import write_segmentation
from cbct_correspondence.files.template import save_template
from cbct_correspondence.grid import Grid, apply_affine
from cbct_correspondence.segments import segments_of
from cbct_correspondence.synthetic import synthetic_pair
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOLegacy import vtkPolyDataReader

MARKUP, FORMULA = '<img src=x onerror="document.title=1"><b>', "=1+1"


@pytest.fixture(scope="module")
def head(coarse_patient):
    return coarse_patient.motion((3, 2, -4), (2, 1, 2))


@pytest.fixture(scope="module")
def later(coarse_patient, head):
    return coarse_patient.later(head, coarse_patient.motion(shift=(0, -4, -2)))


@pytest.fixture(autouse=True)
def a_folder_of_inputs(coarse_patient, later, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    coarse_patient.save()
    write_image(later, "later.nii.gz")
    write_image(coarse_patient.labels == 2, "maxilla.nii.gz")


def run(command, options):
    return main(shlex.split(f"{command} first.nrrd later.nii.gz {options} --output out"))


def table(name):
    with open(f"out/{name}.csv", encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def change_with_odd_names(patient):
    segments = [replace(patient.segments[0], name=MARKUP), replace(patient.segments[1], name=FORMULA)]
    write_segmentation(segments, Grid.of(patient.labels), Path("odd.seg.nrrd"))
    points = patient.points | {MARKUP: patient.points["Me"], FORMULA: patient.points["B"]}
    write_landmarks(Landmarks.of(points), Path("odd.mrk.json"))
    options = f"--labels odd.seg.nrrd --landmarks odd.mrk.json --region {FORMULA} --patient '{MARKUP}'"
    assert run("change", options) == 0


def test_superimpose_writes_the_aligned_scan_and_a_transform_to_the_target(coarse_patient, head, manual):
    assert main(shlex.split(manual("superimpose"))) == 0
    point = coarse_patient.points["ANS"]
    moved = sitk.ReadTransform("aligned/transform.tfm").TransformPoint(point)
    np.testing.assert_allclose(moved, apply_affine(head, point), atol=0.3)
    aligned, first = (sitk.GetArrayFromImage(sitk.ReadImage(name)) for name in ("aligned/aligned.nii", "first.nrrd"))
    assert np.corrcoef(aligned[40:80].ravel(), first[40:80].ravel())[0, 1] > 0.95


def test_a_template_of_another_head_carries_the_region_and_the_landmarks():
    other = synthetic_pair(spacing=2.5)[1]
    segments = [
        replace(part, name=name) for part, name in zip(segments_of(other.labels), ("Lower", "Upper"), strict=True)
    ]
    save_template("template", other.image, segments, {"Points": Landmarks.of(other.landmarks)})
    assert run("change", "--template template --region Upper") == 0
    chin = next(row for row in table("landmarks") if row["landmark"] == "Pog")
    assert chin["first_point"] == "template" and chin["frame"] == "scanner axes"
    assert float(chin["anterior_mm (scanner axes)"]) == pytest.approx(4, abs=0.6)


def test_every_table_states_its_frame_and_signs_and_holds_no_formula(coarse_patient):
    change_with_odd_names(coarse_patient)
    for name in ("landmarks", "segments", "measurements"):
        for row in table(name):
            assert row["frame"].startswith("Frankfort plane (Po_R") and "ositive" in row["signs"]
            assert row["region"] == f"'{FORMULA}" and not any(cell.startswith("=") for cell in row.values())
    page = Path("out/change.html").read_text(encoding="utf-8")
    assert "<b>" not in page and "&lt;b&gt;" in page and "validated on simulated change" in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))


def test_the_manuals_change_writes_measurements_and_surfaces_that_vtk_reads(manual):
    Path("own.csv").write_text(manual("name,kind"))
    assert main([*shlex.split(manual("change")), "--measurements", "own.csv", "--output", "out"]) == 0
    changes = {row["measurement"]: float(row["change"]) for row in table("measurements")}
    assert changes["SNB"] > 1 and abs(changes["Body length"]) < 0.8 and abs(changes["Chin deviation"]) < 0.5
    reader = vtkPolyDataReader()
    reader.SetFileName("out/regions/Maxilla/Mandible.vtk")
    reader.Update()
    sizes = abs(vtk_to_numpy(reader.GetOutput().GetPointData().GetArray("signed_displacement_mm")))
    assert reader.GetOutput().GetNumberOfPolys() > 1000 and "SPACE=LPS" in reader.GetHeader()
    assert np.median(sizes) == pytest.approx(np.hypot(4, 2), abs=0.3)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_names_as_text_and_prints_the_page(coarse_patient, tmp_path):
    change_with_odd_names(coarse_patient)
    command = ["chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    command += ["--disable-background-networking", "--disable-component-update", f"--user-data-dir={tmp_path}/profile"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += ["--dump-dom", f"--print-to-pdf={tmp_path}/page.pdf", (tmp_path / "out/change.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    assert shown.count("<img") == 9 and "<b>" not in shown and "<title>Change between" in shown
    assert Path("page.pdf").read_bytes().count(b"/Subtype /Image") >= 9


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        ("superimpose", "--region jaws.seg.nrrd", "holds 2 segments (Mandible, Maxilla)"),
        ("superimpose", "--region Skull --labels jaws.seg.nrrd", "the segments are Mandible, Maxilla"),
        ("superimpose", "--region absent.nrrd", "absent.nrrd: No such file"),
        ("change", "--region maxilla.nii.gz", "nothing to measure"),
        ("change", "--region maxilla.nii.gz --labels jaws.seg.nrrd --orientation points.mrk.json", "not a transform"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(capsys, command, options, cause):
    assert run(command, options) == 1
    message = capsys.readouterr().err
    assert cause in message and message.count("\n") == 1
    assert not Path("out").exists()


def test_replacing_takes_an_earlier_result_of_any_command_but_no_folder_of_the_users(capsys):
    Path("out/regions").mkdir(parents=True)
    assert run("change", "--labels jaws.seg.nrrd --region 2 --replace") == 1
    assert "'regions' of its own" in capsys.readouterr().err
    Path("out/regions").rmdir()
    Path("out/landmarks.csv").write_text("the user's")
    assert run("change", "--labels jaws.seg.nrrd --region 2 --replace") == 0
    assert run("superimpose", "--region maxilla.nii.gz --replace") == 0
    assert sorted(os.listdir("out")) == ["aligned.nii", "landmarks.csv", "report.json", "transform.tfm"]


def test_a_result_from_python_is_replaced_only_on_request_and_then_wholly(manual):
    exec(manual("import cbct_correspondence as cc\nimport Simple").replace('"result"', '"out"'), {})
    assert float(table("landmarks")[0]["total_mm"]) == pytest.approx(np.hypot(4, 2), abs=0.6)
    assert run("change", "--labels jaws.seg.nrrd --region 1") == 1
    assert run("change", "--labels jaws.seg.nrrd --region 1 --replace") == 0
    assert not Path("out/landmarks.csv").exists() and os.listdir("out/regions") == ["Mandible"]
