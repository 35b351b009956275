"""The module's logic, for the console and for the panel."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias
from weakref import WeakSet

import numpy as np
import slicer
import vtk
from cbct_correspondence.errors import InputError
from cbct_correspondence.methods import OBLIQUE

from ..i18n import _
from ..worker import changeJobs, memory, transferJobs
from . import samples, templates
from .comparison import ChangeOptions, Comparison, ComparisonResult, Region
from .forests import ForestFacts, Scan, factsOf, learnSteps
from .landmarks import Key
from .packages import installMissing, missingPackages
from .pictures import PictureNodes, addPictures, existingPictures
from .reference import Reference
from .result import TransferResult
from .steps import Steps, T, finish
from .transfer import Transfer
from .workerProcess import worker

Nodes: TypeAlias = Iterable[slicer.vtkMRMLNode] | slicer.vtkMRMLNode | None

_watchedScenes: WeakSet[slicer.vtkMRMLScene] = WeakSet()


class CBCTCorrespondenceLogic:
    """Carries segments and landmarks between the scans of a scene, by default Slicer's.

    The plain methods block, and install what is missing. Those named `...Steps` do the same without blocking.
    Bad input raises `InputError`, any other failure `WorkerError`; either way the scene stays as it was.
    """

    def __init__(self, scene: slicer.vtkMRMLScene | None = None) -> None:
        self.scene = slicer.mrmlScene if scene is None else scene
        if self.scene not in _watchedScenes:
            _watchedScenes.add(self.scene)
            self.scene.AddObserver(self.scene.EndCloseEvent, _forgetScans)

    def transfer(
        self,
        reference: slicer.vtkMRMLScalarVolumeNode,
        target: slicer.vtkMRMLScalarVolumeNode,
        segmentation: slicer.vtkMRMLSegmentationNode | slicer.vtkMRMLLabelMapVolumeNode | None = None,
        markups: Nodes = (),
        *,
        models: Nodes = (),
        labelMaps: Nodes = (),
        forest: str | Path | None = None,
    ) -> TransferResult:
        """Carry things from the reference scan to the target scan, into a new folder of the scene."""
        items = [*_listed(markups), *_listed(models), *_listed(labelMaps)]
        if isinstance(segmentation, slicer.vtkMRMLLabelMapVolumeNode):
            segmentation, items = None, [segmentation, *items]
        return self.transferFrom([Reference(reference, segmentation, items)], target, forest=forest)

    def transferFrom(
        self,
        references: Sequence[Reference],
        target: slicer.vtkMRMLScalarVolumeNode,
        *,
        forest: str | Path | None = None,
    ) -> TransferResult:
        """The same from one or more references, whose segments are fused by name and landmarks by label."""
        return finish(self.transferSteps(references, target, forest))

    def refine(self, result: TransferResult) -> TransferResult:
        """Repeat a transfer into a new folder, held to the landmarks that the user has moved in `result`."""
        return finish(self.refineSteps(result))

    def pictures(self, result: TransferResult) -> PictureNodes:
        """Add the matching supervoxels, the expected error and what has no counterpart to the result's folder."""
        return finish(self.picturesSteps(result))

    def superimpose(
        self, first: Reference, later: slicer.vtkMRMLScalarVolumeNode, region: Region, **options: Any
    ) -> ComparisonResult:
        """Align the later scan rigidly on an ROI, or on the segment of that name. The options are `ChangeOptions`."""
        return finish(self.superimposeSteps(first, later, region, ChangeOptions(**options)))

    def change(
        self, first: Reference, later: slicer.vtkMRMLScalarVolumeNode, region: Region, **options: Any
    ) -> ComparisonResult:
        """The same, with tables and surfaces of how the first scan's segments and point lists moved."""
        return finish(self.changeSteps(first, later, region, ChangeOptions(**options)))

    def train(
        self, scans: Iterable[Scan] | Scan, output: str | Path, method: str = OBLIQUE, *, replace: bool = False
    ) -> ForestFacts:
        """Train an "oblique" or "mixed-metric" forest on volume nodes, image files or folders, and save it."""
        return finish(learnSteps(self.scene, _listed(scans), output, method=method, replace=replace))

    def update(
        self, forest: str | Path, scans: Iterable[Scan] | Scan, output: str | Path, *, replace: bool = False
    ) -> ForestFacts:
        """Save a copy of an oblique forest that has also learnt from these scans."""
        return finish(learnSteps(self.scene, _listed(scans), output, base=factsOf(forest), replace=replace))

    def loadDemo(self, spacing: float = 1.0) -> tuple[Reference, slicer.vtkMRMLScalarVolumeNode]:
        """Add two synthetic heads with voxels of `spacing` mm: a labelled reference and a target."""
        return finish(samples.demoSteps(self.scene, spacing))

    def saveTemplate(self, reference: Reference, folder: str | Path, *, replace: bool = False) -> None:
        templates.saveTemplate(self.scene, reference, Path(folder), replace)

    def loadTemplate(self, folder: str | Path) -> Reference:
        return templates.loadTemplate(self.scene, Path(folder))

    def warmUp(self) -> None:
        """Start the worker and have it compile in the background, if it has its packages."""
        if not missingPackages():
            worker.post(transferJobs.compileIfNeeded)
            worker.post(transferJobs.warmUp)

    def engineSteps(self, job: Callable[..., T], *arguments: Any) -> Steps[T]:
        """Run a job that needs the compiled engine."""
        yield from installMissing()
        worker.post(transferJobs.compileIfNeeded)
        return (yield from worker.run(job, *arguments))

    def transferSteps(
        self,
        references: Sequence[Reference],
        target: slicer.vtkMRMLScalarVolumeNode,
        forest: str | Path | None = None,
        corrections: Mapping[Key, np.ndarray] | None = None,
    ) -> Steps[TransferResult]:
        transfer = Transfer(self.scene, references, target, forest, corrections)
        return transfer.deliver((yield from self.engineSteps(transferJobs.carry, transfer.request)))

    def superimposeSteps(self, *inputs: Any) -> Steps[ComparisonResult]:
        comparison = Comparison(self.scene, *inputs)
        return comparison.deliver((yield from self.engineSteps(changeJobs.superimpose, comparison.visits)))

    def changeSteps(self, *inputs: Any) -> Steps[ComparisonResult]:
        comparison = Comparison(self.scene, *inputs)
        return comparison.deliver((yield from self.engineSteps(changeJobs.measure, comparison.visits)))

    def refineSteps(self, result: TransferResult) -> Steps[TransferResult]:
        corrections = result.corrections()
        if not corrections:
            raise InputError(_("No landmark of this result has been corrected"))
        return (yield from self.transferSteps(*result.inputs(), result.forestPath, corrections))

    def picturesSteps(self, result: TransferResult) -> Steps[PictureNodes]:
        if existing := existingPictures(result):
            return existing
        corrections = result.corrections(onlyFedBack=True)
        transfer = Transfer(self.scene, *result.inputs(), result.forestPath, corrections)
        pictures = yield from self.engineSteps(transferJobs.draw, transfer.request, result.fingerprint)
        transfer.checkStillValid()
        if pictures is None:
            raise InputError(_("The scans, segments or forest have changed since this result was made. Apply again."))
        return addPictures(result, pictures)


def _listed(nodes: Nodes) -> list[slicer.vtkMRMLNode]:
    return [nodes] if isinstance(nodes, slicer.vtkMRMLNode | str | Path) else list(nodes or ())


def _forgetScans(scene: vtk.vtkObject, event: str) -> None:
    if worker.running:
        worker.post(memory.forget)
