"""The manual's commands and Python, page by page and in order, on generated files of the names that they use."""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence.cli import main
from cbct_correspondence.files.landmarks import Landmarks, write_landmarks
from cbct_correspondence.files.seg_nrrd import write_segmentation
from cbct_correspondence.grid import Grid
from cbct_correspondence.segments import segments_of
from cbct_correspondence.synthetic import SEGMENT_NAMES, synthetic_pair

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```|^(?:    )?cbct-correspondence ([^\n]*)", re.S | re.M)
# Slicer's console, a cluster and the demo have tests of their own.
TESTED_ELSEWHERE = re.compile(r"\bslicer\.|\blogic\.|--scheduler|^demo|--help")
FACE = np.s_[:, :60, :64]
FIRST_SCANS = "reference.nii.gz reference.nrrd first.nrrd a.nii.gz scans/a.nrrd P01/before.nii.gz AKR_J/image.nii.gz"
LATER_SCANS = "target.nii.gz target.nrrd later.nii.gz b.nrrd scans/b.nrrd P01/after.nii.gz new-scans/c.nrrd"


def examples(page):
    return [found for found in EXAMPLE.findall(page.read_text("utf-8")) if not TESTED_ELSEWHERE.search("".join(found))]


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if examples(page)]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    first, later = synthetic_pair(spacing=2.5)
    labels = first.labels[FACE]
    images = {FIRST_SCANS: first.image[FACE], LATER_SCANS: later.image[FACE]}
    for names, image in (images | {"labels.nii.gz jaws.nrrd": labels, "maxilla.nii.gz": labels == 2}).items():
        for path in map(folder.joinpath, names.split()):
            path.parent.mkdir(exist_ok=True)
            sitk.WriteImage(image, path)
    (folder / "dicom-folder").mkdir()
    sitk.WriteImage(sitk.Cast(later.image[FACE], sitk.sitkUInt16), folder / "dicom-folder/scan.dcm")
    segments = [replace(segment, name=SEGMENT_NAMES[segment.value]) for segment in segments_of(labels)]
    write_segmentation(segments, Grid.of(labels), folder / "jaws.seg.nrrd")
    for name in ("landmarks.mrk.json", "points.mrk.json", "corrected.mrk.json"):
        write_landmarks(Landmarks.of(first.landmarks), folder / name)
    rows = [f"{label},{x},{y},{z}\n" for label, (x, y, z) in first.landmarks.items()]
    (folder / "AKR_J/landmarks.csv").write_text("".join(["label,x,y,z\n", *rows]))
    (folder / "mice.csv").write_text("name,scan\na,scans/a.nrrd\nb,scans/b.nrrd\n")
    (folder / "patients.csv").write_text("patient,first scan,later scan\nP01,P01/before.nii.gz,P01/after.nii.gz\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        command = "template first.nrrd --labels jaws.seg.nrrd --landmarks points.mrk.json --output template"
        assert main(command.split()) == 0
    return folder


def test_examples_are_found():
    assert {"shell.md", "change.md", "studies.md", "training.md"} <= {page.name for page in PAGES}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, inputs, tmp_path, monkeypatch):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    reference, target = sitk.ReadImage("reference.nrrd"), sitk.ReadImage("target.nrrd")
    names = {"reference": reference, "target": target, "an_image": target}
    for code, command in examples(page):
        if code:
            shutil.rmtree("result", ignore_errors=True)  # The same job as the shell's, with the same output.
            exec(compile(code, page.name, "exec"), names)
        else:
            words = shlex.split(command, comments=True)
            assert main(words) == 0, command
            assert "--output" not in words or Path(words[words.index("--output") + 1]).exists()
