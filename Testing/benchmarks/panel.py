"""The time of each feature through the panel, on small and large inputs. It runs in desktop Slicer:

Slicer --no-splash --testing --additional-module-paths CBCTCorrespondence \\
    --python-script Testing/benchmarks/panel.py CASES [PART ...]

Each row has the seconds until the panel is idle again, and the longest that Slicer did not respond meanwhile.
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from typing import Any

import numpy as np
import qt
import SimpleITK as sitk
import sitkUtils
import slicer
import vtk
from CBCTCorrespondenceLib.logic.reference import Reference
from CBCTCorrespondenceLib.logic.settings import Settings
from CBCTCorrespondenceLib.logic.steps import finish
from CBCTCorrespondenceLib.panel.changeSection import ChangeSection
from CBCTCorrespondenceLib.panel.inputsSection import InputsSection
from CBCTCorrespondenceLib.panel.reviewSection import ReviewSection
from CBCTCorrespondenceLib.panel.section import FAILED
from CBCTCorrespondenceLib.panel.sideBySide import Overlay
from CBCTCorrespondenceLib.panel.templateSection import TemplateSection
from CBCTCorrespondenceLib.panel.trainingSection import TrainingSection
from CBCTCorrespondenceLib.worker import transferJobs

sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))

from cases import Case, Side, folders_of
from large_inputs import enlarged, points_in, sliced

scene = slicer.mrmlScene
slicer.util.selectModule("CBCTCorrespondence")
panel = slicer.util.getModuleWidget("CBCTCorrespondence").panel
review = panel.section(ReviewSection)


def widget(name: str) -> Any:
    return next(getattr(each.ui, name) for each in panel.sections.values() if hasattr(each.ui, name))


def settle() -> float:
    """Wait until the panel is idle. Gives the longest pause."""
    longest, quiet = 0.0, 0
    while quiet < 3:
        began = perf_counter()
        slicer.app.processEvents()
        longest = max(longest, perf_counter() - began)
        quiet = 0 if panel.runner.busy or review.views.isAddingSurfaces else quiet + 1
        sleep(0.002)
    if FAILED in panel.runner.ui.statusLabel.styleSheet:
        raise RuntimeError(panel.runner.ui.statusLabel.text)
    return longest


def timed(name: str, action: Callable[[], Any]) -> None:
    settle()
    began = perf_counter()
    action()
    longest = max(perf_counter() - began, settle())
    print(f"{name}: {perf_counter() - began:.2f} s; longest pause {longest:.2f} s", file=sys.__stdout__, flush=True)


def press(name: str, button: str) -> None:
    settle()
    if not widget(button).enabled:
        raise RuntimeError(f"{button} is disabled")
    timed(name, widget(button).click)


def reference_of(image: sitk.Image, labels: sitk.Image, points: dict[str, np.ndarray]) -> Reference:
    volume = sitkUtils.PushVolumeToSlicer(image)
    label_map = sitkUtils.PushVolumeToSlicer(labels, className="vtkMRMLLabelMapVolumeNode")
    segmentation = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode(label_map, segmentation)
    scene.RemoveNode(label_map)
    markups = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    markups.GetDisplayNode().SetPointLabelsVisibility(len(points) < 100)
    with slicer.util.NodeModify(markups):
        for label, point in points.items():
            markups.AddControlPoint(point * (-1, -1, 1), label)
    return Reference(volume, segmentation, [markups])


def plain(side: Side) -> Reference:
    return reference_of(side.image, side.labels, side.landmarks)


def choose(references: list[Reference], target: sitk.Image) -> None:
    volume = sitkUtils.PushVolumeToSlicer(target)
    settle()
    settings = Settings.of(scene)
    settings.furtherReferences, settings.reference, settings.target = references[:-1], references[-1], volume
    settle()


def drag() -> None:
    points = Settings.of(scene).result.markups[0]
    points.SetNthControlPointPosition(0, np.add(points.GetNthControlPointPosition(0), 1))


def first_apply(cases: Path, scratch: Path) -> None:
    """Only the first review in a Slicer needs new views."""
    case = first_of(cases, "warp")
    choose([plain(case.reference)], case.target.image)
    press("the first Apply, with the review", "applyButton")


def one_pair(cases: Path, scratch: Path) -> None:
    case = first_of(cases, "warp")
    choose([plain(case.reference)], case.target.image)
    Settings.of(scene).opensReview = False
    press("Apply, without the review", "applyButton")
    press("opening the review", "sideBySideButton")
    press("closing it", "sideBySideButton")
    press("opening it again", "sideBySideButton")
    press("Apply again", "applyButton")
    timed("a landmark's row", lambda: widget("landmarkTable").setCurrentCell(3, 0))
    timed("a step of a drag", drag)
    press("Improve the rest", "refineButton")
    timed("an overlay", lambda: widget("overlaySelector").setCurrentIndex(Overlay.ERROR))
    timed("save the scene", lambda: slicer.util.saveScene(str(scratch / "scene.mrb")))
    scene.Clear()
    timed("load the scene", lambda: slicer.util.loadScene(str(scratch / "scene.mrb")))
    timed("save a template", lambda: panel.section(TemplateSection).saveTemplate(str(scratch / "template")))
    timed("load the template", lambda: panel.section(InputsSection).loadTemplate(str(scratch / "template")))


def many_segments(cases: Path, scratch: Path) -> None:
    case = first_of(cases, "warp")
    side = case.reference
    choose([reference_of(side.image, sliced(side.labels, 20), side.landmarks)], case.target.image)
    press("Apply, 40 segments", "applyButton")
    timed("a landmark's row", lambda: widget("landmarkTable").setCurrentCell(3, 0))
    press("closing the review", "sideBySideButton")


def many_points(cases: Path, scratch: Path) -> None:
    case = first_of(cases, "warp")
    side = case.reference
    choose([reference_of(side.image, side.labels, points_in(side.labels, 10_000))], case.target.image)
    press("Apply, 10,000 points", "applyButton")
    timed("a step of a drag", drag)


def large_model(cases: Path, scratch: Path) -> None:
    case = first_of(cases, "warp")
    reference, bounds = plain(case.reference), np.zeros(6)
    reference.segmentation.GetRASBounds(bounds)
    ball = vtk.vtkSphereSource(
        center=bounds.reshape(3, 2).mean(1), radius=40, theta_resolution=1000, phi_resolution=502
    )
    model = slicer.modules.models.logic().AddModel(ball())
    choose([Reference(reference.volume, reference.segmentation, [model])], case.target.image)
    press("Apply, a model of a million triangles", "applyButton")


def five_references(cases: Path, scratch: Path) -> None:
    first, *others = map(Case, folders_of(cases / "warp")[:6])
    choose([plain(case.target) for case in others], first.target.image)
    press("Apply, five references", "applyButton")


def fine_scans(cases: Path, scratch: Path) -> None:
    case = first_of(cases, "warp")
    side = case.reference
    reference = reference_of(enlarged(side.image, 800), enlarged(side.labels, 800), side.landmarks)
    choose([reference], enlarged(case.target.image, 800))
    press("Apply, 800 cubed", "applyButton")
    press("Apply again", "applyButton")


def change(cases: Path, scratch: Path) -> None:
    case = first_of(cases, "follow-up")
    choose([plain(case.reference)], case.target.image)
    widget("regionSelector").setCurrentIndex(2)
    press("Superimpose, 0.5 mm scans", "superimposeButton")
    press("Measure change", "measureButton")
    timed("Save the page", lambda: panel.section(ChangeSection).save(str(scratch / "change")))


def forests(cases: Path, scratch: Path) -> None:
    case, training = first_of(cases, "warp"), panel.section(TrainingSection)
    choose([plain(case.reference)], case.target.image)
    for row in range(2):
        widget("trainingScanList").item(row).setCheckState(qt.Qt.Checked)
    timed("train on two scans", lambda: training.learn(str(scratch / "trained.npz"), update=False))
    widget("trainingScanList").item(0).setCheckState(qt.Qt.Unchecked)
    timed("update with one", lambda: training.learn(str(scratch / "updated.npz"), update=True))


def study(cases: Path, scratch: Path) -> None:
    case = first_of(cases, "warp")
    panel.logic.saveTemplate(plain(case.reference), scratch / "shared")
    (scratch / "targets").mkdir()
    for number in range(5):
        shutil.copy(case.folder / "target.nii.gz", scratch / "targets" / f"{number}.nii.gz")
    for edit, name in {"casesEdit": "targets", "studyTemplateEdit": "shared", "outputEdit": "study"}.items():
        widget(edit).text = str(scratch / name)
    press("a study of five targets", "runStudyButton")
    press("its first case", "nextCaseButton")
    press("Accept, and the next case", "acceptButton")


def first_of(cases: Path, suite: str) -> Case:
    return Case(folders_of(cases / suite)[0])


PARTS = (
    first_apply,
    one_pair,
    many_segments,
    many_points,
    large_model,
    five_references,
    fine_scans,
    change,
    forests,
    study,
)

finish(panel.logic.engineSteps(transferJobs.warmUp))
with TemporaryDirectory() as folder:
    for part in PARTS:
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(Path(sys.argv[1]), Path(folder))
            scene.Clear()
slicer.util.exit(0)
