"""Superimposing the target on the reference, and measuring what changed between them."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import qt
import slicer
from cbct_correspondence.change.output import CHANGE_NAMES, PAGE_NAME
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.labels import read_labels
from cbct_correspondence.files.template import open_template

from ..i18n import _
from ..logic.comparison import ROI, ChangeOptions, ComparisonResult, Region
from ..logic.editablePoints import isDelivered
from ..logic.preselection import offered
from ..logic.reference import scanUnder
from ..logic.steps import Steps
from .reviewSection import ReviewSection
from .section import Section, Watcher, showText, showVerdict
from .spotlight import Spotlight, fitThreeDView
from .storedWidgets import StoredWidgets, openInBrowser

if TYPE_CHECKING:
    from .panel import Panel

_REGION = "changeRegion"


class ChangeSection(Section):
    uiName = "Change"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.result: ComparisonResult | None = None
        self._regions: list[Region] = []
        self._watcher, self._spotlight = Watcher(panel.refreshSoon), Spotlight(self.logic.scene)
        ui = self.ui
        self._stored = StoredWidgets(
            self, ui.laterPointsSelector, ui.orientationSelector, ui.changeTemplateEdit, ui.measurementsEdit
        )
        self._stored.browse(ui.changeTemplateButton, ui.changeTemplateEdit)
        self._stored.browse(ui.measurementsButton, ui.measurementsEdit, _("Tables (*.csv)"))
        self.connect(ui.regionSelector, "currentIndexChanged(int)", self._chooseRegion)
        self.connect(ui.changeTableSelector, "currentIndexChanged(int)", self._showTable)
        self.onClick(ui.boxButton, self._addBox)
        self.onClick(ui.superimposeButton, lambda: self._start(self.logic.superimposeSteps))
        self.onClick(ui.measureButton, lambda: self._start(self.logic.changeSteps))
        self.onClick(ui.correctLaterButton, self._showLater)
        self.onClick(ui.saveChangeButton, self._chooseFolder)

    @property
    def region(self) -> Region | None:
        node = self.settings.node
        region = node.GetNodeReference(_REGION) or node.GetParameter(_REGION)
        return region if region in self._regions else None

    @region.setter
    def region(self, region: Region | None) -> None:
        node = self.settings.node
        node.SetParameter(_REGION, region if isinstance(region, str) else "")
        node.SetNodeReferenceID(_REGION, None if region is None or isinstance(region, str) else region.GetID())

    def exit(self) -> None:
        self._watcher.watch([], [])
        self._spotlight.restore()

    def refresh(self) -> None:
        ui, busy, later = self.ui, self.panel.runner.busy, self.settings.node.GetNodeReference("laterPointsSelector")
        if later and isDelivered(later) and scanUnder(later) is not self.settings.target:
            self._stored.store(ui.laterPointsSelector, None)
        self._stored.refresh()
        segmentation, events = self.settings.reference.segmentation, slicer.vtkSegmentation
        self._watcher.watch(
            [segmentation] if segmentation else [], [events.SegmentAdded, events.SegmentRemoved, events.SegmentModified]
        )
        self._regions = [*self._segmentNames(), *offered(self.logic.scene, ROI)]
        titles = [_("Choose...")]
        titles += [
            each if isinstance(each, str) else _("Box: {name}").format(name=each.GetName()) for each in self._regions
        ]
        if titles != [ui.regionSelector.itemText(row) for row in range(ui.regionSelector.count)]:
            ui.regionSelector.clear()
            ui.regionSelector.addItems(titles)
        ui.regionSelector.currentIndex = 0 if self.region is None else self._regions.index(self.region) + 1

        missing = self._whatIsMissing()
        ui.boxButton.enabled = self.settings.reference.volume is not None
        ui.superimposeButton.enabled = ui.measureButton.enabled = not (missing or busy)
        ui.changeInputsFrame.enabled = not busy
        showText(ui.changeHintLabel, missing)
        if self.result and not self.logic.scene.IsNodePresent(self.result.aligned):
            self.result = None
        ui.changeResultFrame.visible = bool(self.result and self.result.change)
        ui.changeVerdictLabel.visible = self.result is not None

    def save(self, folder: str) -> bool:
        taken = any(Path(folder, name).exists() for name in CHANGE_NAMES)
        question = _("Replace the results in {folder}?").format(folder=folder)
        if not self.result or (taken and not slicer.util.confirmYesNoDisplay(question)):
            return False
        with self.panel.runner.reporting(self.ui.slot), slicer.util.WaitCursor():
            self.result.save(folder, replace=taken)
            self.panel.runner.say(_("Saved the page and the tables in {folder}.").format(folder=folder))
            return True
        return False

    def _whatIsMissing(self) -> str | None:
        settings = self.settings
        if settings.reference.volume is None or settings.target in (None, settings.reference.volume):
            return _("Under Inputs, choose the first scan as the reference, and the later scan as the target.")
        if self.region is None:
            return _("Choose a stable region: a segment, or a box around the cranial base.")
        return None

    def _segmentNames(self) -> list[str]:
        if node := self.settings.reference.segmentation:
            segments = node.GetSegmentation()
            return [segments.GetNthSegment(index).GetName() for index in range(segments.GetNumberOfSegments())]
        try:
            path = self.ui.changeTemplateEdit.text and open_template(self.ui.changeTemplateEdit.text).segments
            return _namesIn(path, path.stat().st_mtime_ns) if path else []
        except InputError:  # The path may be half typed.
            return []

    def _chooseRegion(self, row: int) -> None:
        self.region = self._regions[row - 1] if row > 0 else None

    def _addBox(self) -> None:
        scene, scan, bounds = self.logic.scene, self.settings.reference.volume, np.zeros(6)
        scan.GetRASBounds(bounds)
        box = scene.AddNewNodeByClass(ROI, scene.GenerateUniqueName(_("Stable region")))
        box.SetCenter((bounds[::2] + bounds[1::2]) / 2)
        box.SetSize((bounds[1::2] - bounds[::2]) / 3)
        box.CreateDefaultDisplayNodes()
        box.GetDisplayNode().SetFillOpacity(0.1)
        self.region = box
        self.panel.section(ReviewSection).showOnly(scan)

    def _start(self, operation: Callable[..., Steps[ComparisonResult]]) -> None:
        ui, settings = self.ui, self.settings
        options = ChangeOptions(
            ui.laterPointsSelector.currentNode(),
            ui.orientationSelector.currentNode(),
            ui.measurementsEdit.text,
            ui.changeTemplateEdit.text,
            settings.forest,
        )
        if self.panel.mayRunEngine():
            steps = operation(settings.reference, settings.target, self.region, options)
            self.panel.runner.start(steps, self._present, ui.slot, [settings.reference.volume, settings.target])

    def _present(self, result: ComparisonResult) -> None:
        ui, earlier, self.result = self.ui, self.result, result
        self._spotlight.restore()
        for node in filter(None, [*earlier.surfaces, earlier.laterLandmarks]) if earlier else ():
            node.SetDisplayVisibility(False)
        showVerdict(ui.changeVerdictLabel, result.verdict, result.reason, result.change.notes if result.change else ())
        chosen = ui.laterPointsSelector.currentNode()
        if result.laterLandmarks:
            result.laterLandmarks.SetDisplayVisibility(False)  # They lie on the later scan, not on the aligned one.
            if chosen is None or isDelivered(chosen):
                self._stored.store(ui.laterPointsSelector, result.laterLandmarks)
        ui.correctLaterButton.visible = result.laterLandmarks is not None
        ui.changeTableSelector.blockSignals(True)
        ui.changeTableSelector.clear()
        ui.changeTableSelector.addItems([node.GetName().rpartition(", ")[2] for node in result.tables.values()])
        ui.changeTableSelector.blockSignals(False)

        self.panel.section(ReviewSection).showOnly(result.first)
        if manager := slicer.app.layoutManager():
            layouts = slicer.vtkMRMLLayoutNode
            manager.setLayout(layouts.SlicerLayoutFourUpTableView if result.tables else layouts.SlicerLayoutFourUpView)
            manager.viewport().layout().activate()
            slicer.util.setSliceViewerLayers(result.first, result.aligned, foregroundOpacity=0.5, fit=True)
            fitThreeDView(result.surfaces)
            self._showTable(0)
        self.panel.refreshSoon()

    def _showTable(self, row: int) -> None:
        if self.result and 0 <= row < len(self.result.tables):
            application = slicer.app.applicationLogic()
            application.GetSelectionNode().SetActiveTableID(list(self.result.tables.values())[row].GetID())
            application.PropagateTableSelection()

    def _showLater(self) -> None:
        if points := self.ui.laterPointsSelector.currentNode():
            slicer.util.setSliceViewerLayers(background=self.settings.target, foreground=None, fit=True)
            self._spotlight.showAlone([points])
            self.ui.slot.layout().addWidget(self.panel.runner.widget)
            self.panel.runner.say(_("This is the later scan. Drag the wrong points, then measure again."))

    def _chooseFolder(self) -> None:
        folder = qt.QFileDialog.getExistingDirectory(self.widget, _("Create or choose a folder for this patient"))
        if folder and self.save(folder):
            openInBrowser(Path(folder, PAGE_NAME))


@lru_cache(1)
def _namesIn(path: Path, version: int) -> list[str]:
    return [segment.name for segment in read_labels(path).segments]
