"""The synthetic pair to try."""

import slicer

from ..i18n import _
from ..worker import sampleJobs
from .delivery import Delivery, show
from .reference import Reference
from .segments import writeSegmentation
from .spaces import RAS_TO_LPS, ScanSpace
from .steps import Steps
from .volumes import setVoxels
from .workerProcess import worker


def demoSteps(scene: slicer.vtkMRMLScene, spacing: float = 1.0) -> Steps[tuple[Reference, slicer.vtkMRMLNode]]:
    """Needs nothing that Slicer lacks, so it works offline before anything is installed."""
    referenceScan, segments, landmarks, targetScan = yield from worker.run(sampleJobs.demoPair, spacing)
    with Delivery(scene, _("Synthetic pair")) as new:
        reference, target = slicer.vtkMRMLScalarVolumeNode(), slicer.vtkMRMLScalarVolumeNode()
        for node, scan, name in [
            (reference, referenceScan, _("Synthetic reference")),
            (target, targetScan, _("Synthetic target")),
        ]:
            setVoxels(node, scan, RAS_TO_LPS)
            show(new.add(node, scene.GenerateUniqueName(name)))
        space = ScanSpace.of(reference)

        segmentation = new.add(slicer.vtkMRMLSegmentationNode(), _("Jaws"), on=reference)
        writeSegmentation(segmentation, segments, space)
        show(segmentation)

        points = slicer.vtkMRMLMarkupsFiducialNode()
        for label, point in landmarks.items():
            points.AddControlPoint(space.pointsFromEngine(point), label)
        show(new.add(points, _("Landmarks"), on=reference))
    return Reference(reference, segmentation, [points]), target
