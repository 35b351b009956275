"""A transfer's result. It is all in the scene, so it is saved and reopened with it."""

import json
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np
import slicer
import vtk
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.spreadsheet import as_text

from ..i18n import _
from ..worker.values import Outcome, SegmentFigure
from .landmarks import Key, Landmark, landmarksOf
from .reference import Reference, linked, storedReferences
from .shapes import POINT_LIST
from .spaces import transformBetween

RECORD_VERSION = "CBCTCorrespondence.resultVersion"
_FACTS = "CBCTCorrespondence.result"


@dataclass(frozen=True)
class TransferResult:
    """A view of the result's record: the table of expected errors, which also refers to its inputs and outputs."""

    record: slicer.vtkMRMLTableNode

    @classmethod
    def allIn(cls, scene: slicer.vtkMRMLScene) -> list[Self]:
        """Oldest first."""
        tables = nodesOf(scene, "vtkMRMLTableNode")
        return [cls(table) for table in tables if table.GetAttribute(RECORD_VERSION) == "1"]

    @property
    def target(self) -> slicer.vtkMRMLScalarVolumeNode | None:
        return self.record.GetNodeReference("target")

    @property
    def references(self) -> list[Reference]:
        return storedReferences(self.record)

    @property
    def folder(self) -> int:
        """The subject hierarchy item that holds the outputs."""
        hierarchy = self.record.GetScene().GetSubjectHierarchyNode()
        return hierarchy.GetItemParent(hierarchy.GetItemByDataNode(self.record))

    def outputs(self, className: str = "vtkMRMLNode") -> list[slicer.vtkMRMLNode]:
        return [node for node in linked(self.record, "outputs") if node.IsA(className)]

    @property
    def segmentation(self) -> slicer.vtkMRMLSegmentationNode | slicer.vtkMRMLLabelMapVolumeNode | None:
        """The carried segmentation or, without one, the first carried label map."""
        return next(iter(self.outputs("vtkMRMLSegmentationNode") + self.labelMaps), None)

    @property
    def markups(self) -> list[slicer.vtkMRMLMarkupsNode]:
        return self.outputs("vtkMRMLMarkupsNode")

    @property
    def models(self) -> list[slicer.vtkMRMLModelNode]:
        return self.outputs("vtkMRMLModelNode")

    @property
    def labelMaps(self) -> list[slicer.vtkMRMLLabelMapVolumeNode]:
        return self.outputs("vtkMRMLLabelMapVolumeNode")

    @property
    def transform(self) -> slicer.vtkMRMLTransformNode | None:
        """Put the (first) reference directly under it to move it onto the target."""
        return self.record.GetNodeReference("transform")

    @property
    def verdict(self) -> str:
        """Either "good" or "doubtful"."""
        return self._fact("verdict")

    @property
    def reason(self) -> str:
        return self._fact("reason")

    @property
    def segmentFigures(self) -> list[SegmentFigure]:
        return [SegmentFigure(*figure) for figure in self._fact("segments")]

    @property
    def landmarks(self) -> list[Landmark]:
        return [landmark for node in self.outputs(POINT_LIST) for landmark in landmarksOf(node)]

    @property
    def forestPath(self) -> str | None:
        return self._fact("forest")

    @property
    def fingerprint(self) -> str:
        return self._fact("fingerprint")

    def corrections(self, onlyFedBack: bool = False) -> dict[Key, np.ndarray]:
        """Where the user has put landmarks, in the target's own coordinates."""
        chosen = [each for each in self.landmarks if (each.fedBack if onlyFedBack else each.corrected)]
        return {
            each.key: np.array(transformBetween(each.node, self.target).TransformPoint(each.position))
            for each in chosen
        }

    def inputs(self) -> tuple[list[Reference], slicer.vtkMRMLScalarVolumeNode]:
        """For computing more from the same inputs."""
        if self.target is None or any(reference.volume is None for reference in self.references):
            raise InputError(_("A scan that this result came from is no longer in the scene"))
        return self.references, self.target

    def write(self, outcome: Outcome, forestPath: str | None) -> None:
        """Complete the record, once its inputs and outputs are linked."""
        facts = {
            "verdict": outcome.verdict,
            "reason": outcome.reason,
            "segments": [astuple(figure) for figure in outcome.segmentFigures],
            "forest": forestPath,
            "fingerprint": outcome.fingerprint,
        }
        self.record.SetAttribute(_FACTS, json.dumps(facts))
        self.record.SetAndObserveTable(self._table())
        self.record.SetLocked(True)
        self.record.SetAttribute(RECORD_VERSION, "1")

    def _fact(self, name: str) -> Any:
        return json.loads(self.record.GetAttribute(_FACTS))[name]

    def _table(self) -> vtk.vtkTable:
        """Slicer may save it as a CSV file, so no name in it can act as a formula."""
        segment, landmark = _("segment"), _("landmark")
        rows = [(segment, *astuple(figure)) for figure in self.segmentFigures]
        rows += [
            (landmark, each.label, each.expectedErrorMm, float(each.missing))
            for each in self.landmarks
            if each.missing or each.position is not None
        ]
        table = vtk.vtkTable()
        for index, title in enumerate([_("Kind"), _("Name"), _("Expected error (mm)"), _("Share outside the target")]):
            column = vtk.vtkStringArray(name=title)
            for value in (row[index] for row in rows):
                column.InsertNextValue(f"{value:.2f}" if isinstance(value, float) else as_text(value or ""))
            table.AddColumn(column)
        return table


def nodesOf(scene: slicer.vtkMRMLScene, className: str) -> list[slicer.vtkMRMLNode]:
    return [scene.GetNthNodeByClass(index, className) for index in range(scene.GetNumberOfNodesByClass(className))]
