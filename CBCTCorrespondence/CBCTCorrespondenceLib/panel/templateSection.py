"""Making the first reference: segments, the checklist of landmarks, and saving them as a template."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import qt
import slicer
from cbct_correspondence.files.template import is_template
from slicer import vtkMRMLMarkupsNode as Markups

from ..i18n import _
from ..logic.cephalometry import addChecklist
from ..logic.reference import SCAN_ROLE
from ..logic.shapes import POINT_LIST
from .reviewSection import ReviewSection
from .section import Section, Watcher, setRows, showText

if TYPE_CHECKING:
    from .panel import Panel


class TemplateSection(Section):
    uiName = "Template"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._watcher = Watcher(panel.refreshSoon)
        self.onClick(self.ui.segmentButton, self._segment)
        self.onClick(self.ui.checklistButton, self._startChecklist)
        self.onClick(self.ui.saveTemplateButton, self._chooseFolder)
        self.connect(
            self.ui.checklist,
            "itemClicked(QListWidgetItem*)",
            lambda item: self._place(self._checklist, self.ui.checklist.row(item)),
        )

    @property
    def _checklist(self) -> Markups | None:
        """The checklist, while it is among the things to carry."""
        node = self.settings.node.GetNodeReference("checklist")
        return node if node in self.settings.reference.itemsOf(POINT_LIST) else None

    def refresh(self) -> None:
        ui, reference, node = self.ui, self.settings.reference, self._checklist
        ready = reference.volume is not None and not self.panel.runner.busy
        ui.segmentButton.enabled = ui.checklistButton.enabled = ready
        ui.saveTemplateButton.enabled = ready and len(reference.nodes) > 1
        ui.noScanLabel.visible = reference.volume is None
        ui.checklist.visible = node is not None
        self._watcher.watch([node] if node else [], [Markups.PointModifiedEvent, Markups.PointRemovedEvent])

        placing = self._beingPlaced(node) if node else None
        showText(ui.placingLabel, node.GetNthControlPointDescription(placing) if node and placing is not None else None)
        if node:
            setRows(
                ui.checklist, [_row(node, index) for index in range(node.GetNumberOfControlPoints())], mostVisible=8
            )
        if placing is not None:
            ui.checklist.setCurrentRow(placing)

    def exit(self) -> None:
        self._watcher.watch([], [])

    def saveTemplate(self, folder: str) -> None:
        question = _("Replace the template in {folder}?").format(folder=folder)
        overwrite = is_template(Path(folder))
        if overwrite and not slicer.util.confirmYesNoDisplay(question):
            return
        with self.panel.runner.reporting(self.ui.slot), slicer.util.WaitCursor():
            self.logic.saveTemplate(self.settings.reference, folder, replace=overwrite)
            self.panel.runner.say(_("Saved the template in {folder}.").format(folder=folder))

    def _chooseFolder(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.widget, _("Create or choose a folder for the template")):
            self.saveTemplate(folder)

    def _segment(self) -> None:
        reference, scene = self.settings.reference, self.logic.scene
        segmentation = reference.segmentation
        if segmentation is None:
            segmentation = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", scene.GenerateUniqueName(_("Segments")))
            segmentation.SetAndObserveTransformNodeID(reference.volume.GetTransformNodeID())
            segmentation.SetNodeReferenceID(SCAN_ROLE, reference.volume.GetID())
            segmentation.CreateDefaultDisplayNodes()
            self.settings.reference = replace(reference, segmentation=segmentation)
        self.panel.section(ReviewSection).showOnly(reference.volume)
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(segmentation)
        editor.setSourceVolumeNode(reference.volume)

    def _startChecklist(self) -> None:
        node, reference = self._checklist, self.settings.reference
        if node is None:
            node = addChecklist(self.logic.scene, reference.volume)
            self.settings.node.SetNodeReferenceID("checklist", node.GetID())
            self.settings.reference = replace(reference, items=[*reference.items, node])
        self.panel.section(ReviewSection).showOnly(reference.volume)
        statuses = [node.GetNthControlPointPositionStatus(index) for index in range(node.GetNumberOfControlPoints())]
        if Markups.PositionUndefined in statuses:
            self._place(node, statuses.index(Markups.PositionUndefined))

    def _place(self, node: Markups, index: int) -> None:
        """Slicer's place mode goes on from this point through the unplaced ones. A placed point is only shown."""
        application = slicer.app.applicationLogic()
        interaction, selection = application.GetInteractionNode(), application.GetSelectionNode()
        interaction.SwitchToViewTransformMode()
        if node.GetNthControlPointPositionStatus(index) == Markups.PositionDefined:
            slicer.modules.markups.logic().JumpSlicesToNthPointInMarkup(node.GetID(), index, False)
            return
        node.SetControlPointPlacementStartIndex(index)
        selection.SetReferenceActivePlaceNodeClassName(node.GetClassName())
        selection.SetActivePlaceNodeID(node.GetID())
        interaction.SwitchToPersistentPlaceMode()

    def _beingPlaced(self, node: Markups) -> int | None:
        application = slicer.app.applicationLogic()
        interaction = application.GetInteractionNode()
        isActive = application.GetSelectionNode().GetActivePlaceNodeID() == node.GetID()
        if not isActive or interaction.GetCurrentInteractionMode() != interaction.Place:
            return None
        count, start = node.GetNumberOfControlPoints(), max(node.GetControlPointPlacementStartIndex(), 0)
        waiting = [
            index % count
            for index in range(start, start + count)
            if node.GetNthControlPointPositionStatus(index % count)
            in (Markups.PositionUndefined, Markups.PositionPreview)
        ]
        return next(iter(waiting), None)


def _row(node: Markups, index: int) -> str:
    mark = "✓" if node.GetNthControlPointPositionStatus(index) == Markups.PositionDefined else "○"
    return f"{mark}  {node.GetNthControlPointLabel(index)}   {node.GetNthControlPointDescription(index)}"
