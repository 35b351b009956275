"""`batch` and `review`, on real files, with real kills."""

import csv
import gc
import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cbct_correspondence as cc
import numpy as np
import pytest
from cbct_correspondence.cli import main
from cbct_correspondence.files.images import write_image
from cbct_correspondence.files.landmarks import Landmarks, read_landmarks, write_landmarks
from cbct_correspondence.files.template import save_template
from cbct_correspondence.grid import apply_affine
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOLegacy import vtkPolyDataReader

TRANSFER = "batch first.nrrd scans --labels jaws.seg.nrrd --landmarks points.mrk.json --output out"
STUDY = "batch template patients.csv --output out"


@pytest.fixture(scope="module")
def poses(coarse_patient):
    return {"a": coarse_patient.motion((3, 2, -4), (2, 1, 2)), "b": coarse_patient.motion((-2, 4, 1), (0, -3, 1))}


@pytest.fixture(scope="module")
def inputs(coarse_patient, poses, tmp_path_factory):
    """Scan a has its mandible 4 mm forward, and scan b shows no change."""
    folder, patient = tmp_path_factory.mktemp("inputs"), coarse_patient
    patient.save(folder)
    (folder / "scans").mkdir()
    write_image(patient.later(poses["a"], patient.motion(shift=(0, -4, 0))), folder / "scans/a.nrrd")
    write_image(patient.later(poses["b"]), folder / "scans/b.nrrd")
    save_template(folder / "template", patient.first, patient.segments, {"Points": Landmarks.of(patient.points)})
    rows = "Our study;;;\n\nPatient;Age;First scan;Later Scan\n=P/1;14;scans\\b.nrrd;scans/a.nrrd\nTotal;14;;\n"
    (folder / "patients.csv").write_text(rows, encoding="utf-8-sig")
    return folder


@pytest.fixture(autouse=True)
def a_copy_of_the_inputs(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "study"))


def run(command):
    return main(shlex.split(command))


def table(name):
    with open(f"out/{name}.csv", encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def finished():
    """Each finished case, with what tells whether it was written again."""
    return {path.parent.name: path.stat().st_mtime_ns for path in Path("out/cases").glob("*/case.json")}


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def copies(count):
    for number in range(count):
        shutil.copy("scans/b.nrrd", f"scans/c{number}.nrrd")


def test_a_bad_scan_fails_alone_and_the_rerun_does_only_that(coarse_patient, poses, capsys, manual):
    Path("scans/cut.nrrd").write_bytes(Path("scans/b.nrrd").read_bytes()[:9000])
    Path("scans/notes.txt").write_text("not a scan")
    assert run(f"{manual('batch first.nrrd')} --output out") == 1
    assert "cut failed" in capsys.readouterr().err
    summary = table("summary")
    assert [(row["case"], row["status"]) for row in summary] == [("a", "done"), ("b", "done"), ("cut", "failed")]
    assert "cut off" in summary[2]["reason"]
    assert re.findall("<h3>(.*?)</h3>", Path("out/index.html").read_text())[0] == "cut"
    chin = next(row for row in table("landmarks") if (row["case"], row["landmark"]) == ("b", "Pog"))
    truth = apply_affine(poses["b"], coarse_patient.points["Pog"])
    np.testing.assert_allclose([float(chin[axis]) for axis in "lps"], truth, atol=0.7)

    before = finished()
    shutil.copy("scans/b.nrrd", "scans/cut.nrrd")
    Path("out/change.csv").write_text("the user's")
    assert run(TRANSFER) == 0 and Path("out/change.csv").exists()
    assert finished().items() > before.items()


def test_doubtful_cases_come_first():
    Path("pairs.csv").write_text("name,first,later\nsame,first.nrrd,scans/b.nrrd\nmoved,first.nrrd,scans/a.nrrd\n")
    box = {"type": "ROI", "center": [0, -60, -50], "size": [100, 80, 90], "controlPoints": []}
    Path("both jaws.mrk.json").write_text(json.dumps({"markups": [box]}))
    assert run("batch pairs.csv --region 'both jaws.mrk.json' --landmarks points.mrk.json --output out") == 0
    assert [row["verdict"] for row in table("summary")] == ["good", "doubtful"]
    assert re.findall('href="cases/(.*?)/change.html"', Path("out/index.html").read_text()) == ["moved", "same"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("first.nrrd empty", "empty: holds no scans"),
        ("scans", "names only targets"),
        ("first.nrrd header.csv", "lists no cases"),
        ("patients.csv", "needs a stable region"),
        ("template patients.csv --region Skull", "the segments are Mandible, Maxilla"),
        ("two.csv --labels jaws.seg.nrrd", "cannot lie on several different first scans"),
        ("points.mrk.json scans", "points.mrk.json: "),
    ],
)
def test_a_study_that_cannot_work_does_not_start(capsys, arguments, cause):
    Path("empty").mkdir()
    Path("header.csv").write_text("target\n")
    Path("two.csv").write_text("reference,target\nfirst.nrrd,scans/a.nrrd\nscans/b.nrrd,scans/a.nrrd\n")
    assert run(f"batch {arguments} --output out") == 1
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()


def test_a_killed_run_resumes_without_redoing_or_trusting_unfinished_work():
    copies(1)
    with subprocess.Popen([sys.executable, "-m", "cbct_correspondence", *shlex.split(TRANSFER)]) as process:
        wait_for(lambda: len(finished()) >= 2 or process.poll() is not None)
        process.kill()
    before = finished()
    assert len(before) == 2 and not Path("out/summary.csv").exists()
    Path("out/cases/b/landmarks.mrk.json").unlink()
    assert run(TRANSFER) == 0
    assert finished()["a"] == before["a"] and Path("out/cases/b/landmarks.mrk.json").exists()
    assert len(finished()) == 3 and not list(Path("out").rglob(".unfinished-*"))


def test_one_reference_is_prepared_once_and_no_target_is_held():
    Path("pairs.csv").write_text("reference,target\n" + "first.nrrd,scans/a.nrrd\nscans/b.nrrd,scans/a.nrrd\n" * 2)
    gc.collect()
    others, held = {id(item) for item in gc.get_objects() if type(item) is cc.PreparedScan}, []

    def note(stage, done):
        if stage.endswith("reading the scans"):
            gc.collect()
            held.append([item for item in gc.get_objects() if type(item) is cc.PreparedScan and id(item) not in others])
            held[-1] = [item.kept("first seen in case", lambda: len(held)) for item in held[-1]]

    cc.run_study("pairs.csv", "out", progress=note)
    assert held == [[], [2], [2], [4]]


def test_a_template_study_gives_one_long_table_that_follows_the_review_and_a_rerun_keeps_it(poses):
    def chin(region="Maxilla"):
        wanted = region, "Pog", "anterior"
        return next(row for row in table("change") if (row["region"], row["name"], row["quantity"]) == wanted)

    assert run(f"{STUDY} --shapes") == 0
    listed = [(Path(row["VTK Files"]).name, row["Group"]) for row in table("shapes/Maxilla")]
    assert listed == [("_P_1-first.vtk", "0"), ("_P_1-later.vtk", "1")]
    assert float(chin()["value"]) == pytest.approx(4, abs=0.6) and abs(float(chin("Mandible")["value"])) < 0.6
    assert (chin()["patient"], chin()["later_point"], chin()["positive"]) == ("'=P/1", "transferred", "anterior")
    automatic = float(chin()["value"])

    edited = read_landmarks("out/cases/_P_1/later_landmarks.mrk.json")
    points = dict(zip(edited.labels, edited.positions, strict=True))
    write_landmarks(Landmarks.of(points | {"Pog": points["Pog"] - 3 * poses["a"][:3, 1]}), Path("mine.mrk.json"))
    assert run("review out _P_1 --accept --target-landmarks mine.mrk.json --note checked") == 0
    assert run(f"{STUDY} --region Maxilla --replace") == 0
    assert float(chin()["value"]) == pytest.approx(automatic + 3, abs=0.1)
    assert (chin()["later_point"], chin()["review"]) == ("user", "accepted")
    assert [table("summary")[0][key] for key in ("corrected_landmarks", "note")] == ["1", "checked"]

    assert run("review out _P_1 --exclude") == 0 and run(f"{STUDY} --region Maxilla") == 0
    assert table("change") == [] and table("summary")[0]["review"] == "excluded"


def test_a_corrected_transfer_is_kept_but_not_applied_to_another_scan_which_needs_replace(capsys):
    def chin():
        return next(row for row in table("landmarks") if (row["case"], row["landmark"]) == ("b", "Pog"))

    assert run(TRANSFER) == 0
    wanted = np.array([float(chin()[axis]) for axis in "lps"]) + 1
    cc.review_case("out", "b", "accepted", target_landmarks={"Pog": wanted})
    np.testing.assert_allclose([float(chin()[axis]) for axis in "lps"], wanted, atol=0.05)
    assert chin()["status"] == "corrected"
    cc.review_case("out", "a", "excluded", note="blurred")
    cc.review_case("out", "a", reset=True)
    assert [row["review"] for row in table("summary")] == ["pending", "accepted"]

    before = finished()
    shutil.copy("scans/a.nrrd", "scans/b.nrrd")
    assert run(TRANSFER) == 1
    assert "--replace" in capsys.readouterr().err and finished() == before
    assert run(f"{TRANSFER} --replace") == 0
    assert finished()["a"] == before["a"] and finished()["b"] != before["b"]
    assert (chin()["status"], chin()["review"]) == ("transferred", "pending")


def test_shapes_have_the_same_vertices_in_the_same_order(poses, manual):
    def mesh(path):
        reader = vtkPolyDataReader()
        reader.SetFileName(path)
        reader.Update()
        output = reader.GetOutput()
        return vtk_to_numpy(output.GetPoints().GetData()), vtk_to_numpy(output.GetPolys().GetConnectivityArray())

    assert run(f"{TRANSFER} --shapes") == 0
    (a, a_triangles), (b, b_triangles) = (mesh(row["VTK Files"]) for row in table("shapes/Mandible"))
    np.testing.assert_array_equal(a_triangles, b_triangles)
    moves = apply_affine(np.linalg.inv(poses["a"]), a) - apply_affine(np.linalg.inv(poses["b"]), b)
    assert np.linalg.norm(moves - (0, -4, 0), axis=1).mean() < 0.5
    (points,) = json.loads(Path("out/shapes/landmarks/a.mrk.json").read_text())["markups"]
    assert all({"description", "position", "positionStatus"} <= set(point) for point in points["controlPoints"])

    exec(manual("from pathlib").replace("mouse-study", "out"), found := {})
    assert found["mean"].shape == (len(points["controlPoints"]), 3) and found["explained"][0] > 0.99
    labels = [point["label"] for point in points["controlPoints"]]
    assert np.linalg.norm(found["modes"][0][labels.index("Pog")]) > np.linalg.norm(found["modes"][0][labels.index("N")])

    cc.review_case("out", "a", "excluded")
    assert [path.name for path in Path("out/shapes/Mandible").iterdir()] == ["b.vtk"]


def test_a_cluster_finishes_the_study_although_a_worker_is_killed():
    distributed = pytest.importorskip("distributed")
    copies(1)
    Path("scans/bad.nrrd").write_text("no scan")
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "n_workers": 2}
    with distributed.LocalCluster(**local) as cluster:
        command = [sys.executable, "-m", "cbct_correspondence", *shlex.split(TRANSFER)]
        with subprocess.Popen([*command, "--scheduler", cluster.scheduler_address]) as process:
            wait_for(lambda: any(Path("out/cases").glob(".unfinished-*")) or process.poll() is not None)
            busy = [state.name for state in cluster.scheduler.workers.values() if state.processing]
            victim = cluster.workers[busy[0]]
            address = victim.worker_address
            victim.process.process.kill()
        assert address not in cluster.scheduler.workers
    assert process.returncode == 1
    assert [row["status"] for row in table("summary")] == ["done", "done", "failed", "done"]
    assert not list(Path("out").rglob(".unfinished-*"))
