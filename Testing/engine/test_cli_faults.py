import os
import shlex
import subprocess
import sys

import numpy as np
import pytest
from cbct_correspondence.files.images import write_image
from cbct_correspondence.files.landmarks import Landmarks, write_landmarks
from cbct_correspondence.grid import Grid, affine
from cbct_correspondence.synthetic import synthetic_pair


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    reference, target = synthetic_pair(spacing=3.0)
    grid = Grid.of(reference.image)
    aside = Grid(grid.shape, affine(np.eye(3), (500, 500, 0)) @ grid.to_world)
    images = {"reference.nrrd": reference.image, "target.nrrd": target.image, "labels.nrrd": reference.labels}
    images |= {
        "cut.mha": target.image,
        "cut.nii": target.image,
        "blank.nrrd": grid.image(np.zeros(grid.shape, np.int16)),
    }
    images["aside.nrrd"] = aside.image(np.ones(grid.shape, np.uint8))
    for name, image in images.items():
        write_image(image, folder / name)
    for cut in folder.glob("cut.*"):
        os.truncate(cut, cut.stat().st_size * 4 // 5)
    write_landmarks(Landmarks.of({"N": aside.centre * (-1, -1, 1)}), folder / "swapped.csv")
    (folder / "unsaid.csv").write_text("name,x,y,z\nN,1,2,3\n")
    (folder / "forest.npz").write_bytes(b"PK\x03\x04 no forest")
    for name, size in [("huge.nrrd", 4000), ("large.nrrd", 1200)]:
        header = (
            f"NRRD0004\ntype: double\ndimension: 3\nsizes: {size} {size} {size}\nendian: little\nencoding: gzip\n\n"
        )
        (folder / name).write_text(header + "0")
    return folder


def assert_refused(folder, words, culprit, cause, prelude=""):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    script = f"import sys\n{prelude}\nfrom cbct_correspondence.cli import main\nsys.exit(main())"
    command = [sys.executable, "-c", script, "transfer", "--output", "new/out", *shlex.split(words)]
    job = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert job.returncode > 0
    (line,) = job.stderr.splitlines()
    assert culprit in line
    assert cause in line
    assert sorted(folder.iterdir()) == sorted(before)
    assert all(path.read_bytes() == data for path, data in before.items())


@pytest.mark.parametrize(
    ("words", "culprit", "cause"),
    [
        ("reference.nrrd absent.nrrd", "absent.nrrd", "No such file"),
        ("reference.nrrd cut.mha", "cut.mha", "cut off"),
        ("cut.nii target.nrrd", "cut.nii", "cut off"),
        ("reference.nrrd target.nrrd --labels aside.nrrd", "aside.nrrd", "do not lie on the reference"),
        ("reference.nrrd target.nrrd --labels target.nrrd", "target.nrrd", "is this a scan"),
        ("reference.nrrd target.nrrd --landmarks unsaid.csv", "unsaid.csv", "LPS or RAS"),
        ("aside.nrrd target.nrrd --landmarks swapped.csv", "swapped.csv", "LPS and RAS were swapped"),
        ("reference.nrrd target.nrrd --labels labels.nrrd --output . --replace", "labels.nrrd", "is an input"),
        ("reference.nrrd target.nrrd --forest forest.npz", "forest.npz", "forest"),
        ("reference.nrrd blank.nrrd", "blank.nrrd", "blank"),
    ],
)
def test_bad_input_gets_one_line_with_the_file_and_the_cause_and_changes_nothing(inputs, words, culprit, cause):
    assert_refused(inputs, words, culprit, cause)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
@pytest.mark.parametrize(("name", "cause"), [("huge.nrrd", "more than the limit"), ("large.nrrd", "not enough memory")])
def test_an_enormous_image_is_refused_under_a_memory_cap(inputs, name, cause):
    cap = (
        "import os, resource; os.environ['OPENBLAS_NUM_THREADS'] = '1'\n"
        "resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))"
    )
    assert_refused(inputs, f"reference.nrrd {name}", name, cause, cap)


def test_ctrl_c_while_results_are_written_leaves_nothing(inputs):
    press_when_the_report_is_opened = (
        "import _thread, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # A background job starts with it ignored.
        "def hook(event, details):\n"
        "    if event == 'open' and '.unfinished-' in str(details[0]) and str(details[0]).endswith('report.json'):\n"
        "        _thread.interrupt_main()\n"
        "sys.addaudithook(hook)"
    )
    assert_refused(inputs, "reference.nrrd target.nrrd", "", "interrupted", press_when_the_report_is_opened)
