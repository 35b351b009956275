"""The one case of a study that is in the scene for review."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import slicer
from cbct_correspondence.change.names import NOWHERE, Points
from cbct_correspondence.study.folder import Outcome, Study

from ..i18n import _
from ..worker import studyJobs
from .delivery import Delivery, remove, show
from .editablePoints import addPoints, ownPoints
from .pictures import PICTURE
from .reference import link, linked
from .segments import writeSegmentation
from .settings import Settings
from .spaces import RAS_TO_LPS, ScanSpace
from .steps import Steps
from .volumes import setVoxels
from .workerProcess import worker

_CASE, _ROLES = "studyCase", ("reference", "target")


@dataclass(frozen=True)
class StudyCase:
    """A view of the module's parameter node. Its nodes are marked as only for looking at, so none becomes an input."""

    holder: slicer.vtkMRMLScriptedModuleNode
    folder: Path
    name: str

    @classmethod
    def of(cls, scene: slicer.vtkMRMLScene) -> Self | None:
        holder = Settings.of(scene).node
        if not holder.GetParameter(_CASE):
            return None
        folder, name = json.loads(holder.GetParameter(_CASE))
        return cls(holder, Path(folder), name)

    def nodes(self, role: str, className: str = "vtkMRMLNode") -> list[slicer.vtkMRMLNode]:
        """What lies on the "reference", which is the first scan, or on the "target"."""
        return [node for node in linked(self.holder, f"{_CASE}.{role}") if node.IsA(className)]

    def scan(self, role: str) -> slicer.vtkMRMLScalarVolumeNode | None:
        return next(iter(self.nodes(role, "vtkMRMLScalarVolumeNode")), None)

    def points(self, role: str) -> slicer.vtkMRMLMarkupsFiducialNode | None:
        return next(iter(self.nodes(role, "vtkMRMLMarkupsFiducialNode")), None)

    def corrections(self) -> dict[str, Points]:
        """The points that have been moved since the case was loaded, in their scan's own LPS."""
        found = {}
        for role in _ROLES:
            scan, points = self.scan(role), self.points(role)
            if scan and points:
                space = ScanSpace.of(scan)
                moved = ownPoints(points, space).items()
                found[role] = {name: space.pointsFromEngine(point) @ RAS_TO_LPS[:3, :3] for name, point in moved}
        return {role: moved for role, moved in found.items() if moved}

    def remove(self) -> None:
        scene = self.holder.GetScene()
        hierarchy, nodes = scene.GetSubjectHierarchyNode(), [node for role in _ROLES for node in self.nodes(role)]
        folders = {hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node)) for node in nodes}
        remove(scene, nodes)
        for folder in folders - {hierarchy.GetSceneItemID()}:
            if not hierarchy.GetNumberOfItemChildren(folder):
                hierarchy.RemoveItem(folder)
        self.holder.SetParameter(_CASE, "")


def loadSteps(scene: slicer.vtkMRMLScene, study: Study, outcome: Outcome) -> Steps[StudyCase]:
    """The case takes the place of the one that is in the scene. One that failed has nothing to show."""
    name, record = outcome.case.name, outcome.record
    loaded = (yield from worker.run(studyJobs.read, study.folder, name)) if record else None
    if previous := StudyCase.of(scene):
        previous.remove()
    holder = Settings.of(scene).node
    if record and loaded:
        with Delivery(scene, _("Case {name}").format(name=name)) as new:
            for role, voxels in loaded.scans.items():
                title = _("{name}, first scan") if role == "reference" else _("{name}, target")
                start, volume = len(new.nodes), slicer.vtkMRMLScalarVolumeNode()
                setVoxels(volume, voxels, RAS_TO_LPS)
                show(new.add(volume, title.format(name=name)))
                space = ScanSpace.of(volume)
                points = {label: np.array(at) if at else NOWHERE for label, at in record.points[role].items()}
                addPoints(new, _("{scan}, landmarks").format(scan=volume.GetName()), points, space)
                if role == "reference":
                    _addSurfaces(new, study.folder_of(name))
                elif loaded.segments:
                    node = new.add(slicer.vtkMRMLSegmentationNode(), _("{name}, segments").format(name=name), on=volume)
                    writeSegmentation(node, loaded.segments, space)
                    show(node)
                for node in new.nodes[start:]:
                    node.SetAttribute(PICTURE, "1")
                link(holder, f"{_CASE}.{role}", new.nodes[start:])
    holder.SetParameter(_CASE, json.dumps([str(study.folder), name]))
    return StudyCase(holder, study.folder, name)


def _addSurfaces(new: Delivery, folder: Path) -> None:
    """The outlines of the first scan's segments, which are the same for every region."""
    for path in sorted(next(folder.glob("regions/*")).glob("*.vtk")):
        node, storage = slicer.vtkMRMLModelNode(), slicer.vtkMRMLModelStorageNode()
        storage.SetFileName(str(path))
        storage.ReadData(new.add(node, path.stem))
        show(node)
        node.GetDisplayNode().SetScalarVisibility(False)
        node.GetDisplayNode().SetColor(0.95, 0.85, 0.4)
        node.GetDisplayNode().SetVisibility2D(True)
