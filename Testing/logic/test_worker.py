import os
import signal
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import cbct_correspondence
import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from cbct_correspondence.errors import InputError
from CBCTCorrespondenceLib.logic import packages
from CBCTCorrespondenceLib.logic.folders import MODULE_FOLDER, PACKAGES_VARIABLE, WORKER_ENTRY, packagesFolder
from CBCTCorrespondenceLib.logic.steps import finish
from CBCTCorrespondenceLib.logic.workerProcess import worker
from CBCTCorrespondenceLib.worker import lending, sampleJobs
from CBCTCorrespondenceLib.worker.lending import LentScan
from CBCTCorrespondenceLib.worker.messages import WorkerError
from slicer.util import arrayFromMarkupsControlPoints as positions

from CBCTCorrespondence import Reference


def test_cancelling_editing_a_scan_or_killing_the_worker_adds_nothing_and_the_next_transfer_works(logic, pair, scene):
    references, count = [Reference(pair.reference, pair.jaws, [pair.points])], scene.GetNumberOfNodes()
    worker.stop()

    steps = logic.transferSteps(references, pair.target)
    while worker.processId is None:
        next(steps)
    steps.close()
    assert not worker.running

    steps, voxels = logic.transferSteps(references, pair.target), slicer.util.arrayFromVolume(pair.target)
    next(steps)
    voxels[:] = np.roll(voxels, 5)
    slicer.util.arrayFromVolumeModified(pair.target)
    with pytest.raises(WorkerError, match="After was edited during the run"):
        finish(steps)
    voxels[:] = np.roll(voxels, -5)

    steps = logic.transferSteps(references, pair.target)
    while worker.processId is None:
        next(steps)
    os.kill(worker.processId, signal.SIGTERM)
    with pytest.raises(WorkerError, match="ended unexpectedly"):
        finish(steps)

    assert scene.GetNumberOfNodes() == count
    assert pair.error(logic.transferFrom(references, pair.target).markups[0]) < 1.5


def test_a_scan_of_several_slabs_arrives_whole_even_if_a_script_runs_meanwhile(logic, pair, make, heads):
    fine = sitk.Expand(heads[1].image, [3, 3, 3], sitk.sitkNearestNeighbor)
    fine.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.1, 0.2, 0.1).GetMatrix())
    assert fine.GetNumberOfPixels() > lending.SLAB_VOXELS
    steps = logic.transferSteps([Reference(pair.reference, pair.jaws, [pair.points])], make.volume(fine, "Fine"))

    next(steps)
    between = logic.transfer(*pair.inputs)
    result = finish(steps)

    library = cbct_correspondence.match(heads[0].image, fine, labels=heads[0].labels)
    expected = library.transfer_points(list(heads[0].landmarks.values()))
    assert positions(result.markups[0]) * (-1, -1, 1) == pytest.approx(expected, abs=1e-3)
    assert pair.error(between.markups[0]) < 1.5


def test_closing_the_scene_makes_the_worker_forget_its_scans(logic, pair, scene, make, heads):
    logic.transfer(*pair.inputs)
    scene.Clear(0)

    again = make.volume(heads[0].image, "A")
    jaws = make.segmentation(again, {"Mandible": pair.labels == 1, "Maxilla": pair.labels == 2})

    steps = logic.transferSteps([Reference(again, jaws)], make.volume(heads[1].image, "B"))

    assert "Refining" in {step.stage for step in steps}


def test_the_worker_ends_when_slicer_is_gone(tmp_path):
    assert (
        subprocess.run([sys.executable, WORKER_ENTRY, tmp_path], input=b"", capture_output=True, timeout=60).returncode
        == 0
    )


def test_a_failed_download_says_why_and_leaves_no_file(tmp_path):
    with pytest.raises(WorkerError, match="absent"):
        finish(worker.run(sampleJobs.download, (tmp_path / "absent").as_uri(), tmp_path / "scan.gz"))
    assert not list(tmp_path.iterdir())


def test_the_requirements_in_slicer_are_those_of_the_package():
    project = tomllib.loads((MODULE_FOLDER.parent / "pyproject.toml").read_text())["project"]
    assert {str(requirement) for requirement in packages.requirements()} <= set(project["dependencies"])


@pytest.fixture
def an_index(tmp_path, monkeypatch):
    """The real pip, on a local folder of wheels, for one requirement that is missing and one that is not."""
    (tmp_path / "requirements.txt").write_text("numpy\ntinypackage>=1\n")
    (tmp_path / "wheels").mkdir()
    monkeypatch.setattr(packages, "RESOURCES", tmp_path)
    monkeypatch.setenv(PACKAGES_VARIABLE, str(tmp_path / "private"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", (tmp_path / "wheels").as_uri())
    return tmp_path / "wheels"


def add_wheel(index: Path):
    with zipfile.ZipFile(index / "tinypackage-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tinypackage.py", "")
        about = "Metadata-Version: 2.1\nName: tinypackage\nVersion: 1.0\nRequires-Dist: scipy\n"
        wheel.writestr("tinypackage-1.0.dist-info/METADATA", about)
        wheel.writestr("tinypackage-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tinypackage-1.0.dist-info/RECORD", "")


def test_installing_says_what_to_do_when_offline_and_then_adds_only_what_is_missing(an_index):
    with pytest.raises(WorkerError, match=r"Could not install tinypackage\. Check the internet connection"):
        finish(packages.installMissing())
    assert not list(packagesFolder().parent.iterdir())

    add_wheel(an_index)
    stages = [step.stage for step in packages.installMissing()]

    assert any("tinypackage" in stage for stage in stages)
    assert [found.name for found in metadata.distributions(path=[str(packagesFolder())])] == ["tinypackage"]
    assert not packages.missingPackages()
    assert not list(metadata.distributions(name="tinypackage"))


def test_a_folder_that_cannot_be_written_says_what_to_do(an_index):
    packagesFolder().parent.write_text("a file in the way, which stops an administrator too")
    with pytest.raises(WorkerError, match=f"Cannot write to .*private.*{PACKAGES_VARIABLE}"):
        finish(packages.installMissing())


def test_voxels_edited_unannounced_after_their_digest_are_not_kept_under_it(logic, pair, monkeypatch):
    voxels, answer = slicer.util.arrayFromVolume(pair.target), LentScan.answer
    voxels[0, 0, 0] += 1  # So that the worker lacks this scan

    def edited(scan, planes):
        if planes and scan.name == "After":
            voxels[-1, -1, -1] += 1
        return answer(scan, planes)

    monkeypatch.setattr(LentScan, "answer", edited)
    with pytest.raises(InputError, match="After: was edited during the run"):
        logic.transfer(pair.reference, pair.target, pair.jaws)
