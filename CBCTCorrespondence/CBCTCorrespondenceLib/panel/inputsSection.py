"""Choosing the references, what to carry from them, and the target."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import qt
import slicer

from ..i18n import _
from ..logic.preselection import chooseReference, offered
from ..logic.reference import ITEM_CLASSES, Reference, scanUnder
from .reviewSection import ReviewSection
from .section import Section, setRows, setTicks, ticked

if TYPE_CHECKING:
    from .panel import Panel

_NODE_CHANGED = "currentNodeChanged(vtkMRMLNode*)"


class InputsSection(Section):
    uiName = "Inputs"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._offered: list[slicer.vtkMRMLNode] = []
        ui = self.ui
        for selector in (ui.referenceSelector, ui.segmentationSelector, ui.targetSelector):
            selector.setMRMLScene(self.logic.scene)
        self.connect(ui.referenceSelector, _NODE_CHANGED, lambda node: chooseReference(self.settings, node))
        self.connect(ui.segmentationSelector, _NODE_CHANGED, lambda node: self._change(segmentation=node))
        self.connect(ui.targetSelector, _NODE_CHANGED, lambda node: setattr(self.settings, "target", node))
        self.connect(ui.itemList, "itemChanged(QListWidgetItem*)", lambda item: self._change(items=self._ticked()))
        self.onClick(ui.loadTemplateButton, self._chooseTemplate)
        self.onClick(ui.addReferenceButton, self._addReference)
        self.onClick(ui.removeReferenceButton, self._removeReference)

    def refresh(self) -> None:
        ui, settings = self.ui, self.settings
        reference, further = settings.reference, settings.furtherReferences
        ui.referenceSelector.setCurrentNode(reference.volume)
        ui.segmentationSelector.setCurrentNode(reference.segmentation)
        ui.targetSelector.setCurrentNode(settings.target)

        self._offered = offered(self.logic.scene, *ITEM_CLASSES)
        setTicks(ui.itemList, [(_title(node), node in reference.items) for node in self._offered])

        setRows(ui.referenceList, [", ".join(node.GetName() for node in each.nodes) for each in further])
        ui.furtherLabel.visible = ui.referenceList.visible = ui.removeReferenceButton.visible = bool(further)
        ui.addReferenceButton.enabled = reference.volume is not None
        ui.inputsBox.enabled = not self.panel.runner.busy

    def loadTemplate(self, folder: str) -> None:
        with self.panel.runner.reporting(self.ui.slot), slicer.util.WaitCursor():
            self.settings.reference = reference = self.logic.loadTemplate(folder)
            self.panel.section(ReviewSection).showOnly(reference.volume)
            self.panel.runner.say(None)

    def _chooseTemplate(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.widget, _("Choose a template's folder")):
            self.loadTemplate(folder)

    def _change(self, **fields: Any) -> None:
        self.settings.reference = replace(self.settings.reference, **fields)

    def _ticked(self) -> list[slicer.vtkMRMLNode]:
        return ticked(self.ui.itemList, self._offered)

    def _addReference(self) -> None:
        settings = self.settings
        settings.furtherReferences, settings.reference = settings.references, Reference(None)

    def _removeReference(self) -> None:
        further = self.settings.furtherReferences
        del further[self.ui.referenceList.currentRow]  # With none selected, the last.
        self.settings.furtherReferences = further


def _title(node: slicer.vtkMRMLNode) -> str:
    """Results have their originals' names; the scan tells them apart."""
    scan = scanUnder(node)
    return _("{name} (on {scan})").format(name=node.GetName(), scan=scan.GetName()) if scan else node.GetName()
