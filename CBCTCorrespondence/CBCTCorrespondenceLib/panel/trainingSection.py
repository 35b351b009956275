"""Training a forest on the user's own scans, or updating the chosen one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import qt
import slicer
from cbct_correspondence.errors import InputError
from cbct_correspondence.methods import MIXED_METRIC, OBLIQUE

from ..i18n import _
from ..logic.forests import ForestFacts, Scan, factsOf, learnSteps
from ..logic.preselection import scansIn
from ..logic.reference import link, linked
from .section import GOOD, Section, setTicks, showText, ticked
from .storedWidgets import StoredWidgets

if TYPE_CHECKING:
    from .panel import Panel

_METHODS = (OBLIQUE, MIXED_METRIC)  # in the order of the selector
_SCANS, _METHOD = "trainingScans", "trainingMethod"


class TrainingSection(Section):
    uiName = "Training"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._offered: list[slicer.vtkMRMLNode] = []
        ui = self.ui
        self._stored = StoredWidgets(self, ui.trainingFolderEdit)
        self._stored.browse(ui.trainingFolderButton, ui.trainingFolderEdit)
        self.connect(ui.trainingScanList, "itemChanged(QListWidgetItem*)", lambda item: self._storeTicks())
        self.connect(
            ui.methodSelector,
            "currentIndexChanged(int)",
            lambda at: self.settings.node.SetParameter(_METHOD, _METHODS[at]),
        )
        self.onClick(ui.trainButton, lambda: self._askWhereToSave(update=False))
        self.onClick(ui.updateButton, lambda: self._askWhereToSave(update=True))

    @property
    def _volumes(self) -> list[slicer.vtkMRMLNode]:
        return linked(self.settings.node, _SCANS)

    @property
    def _scans(self) -> list[Scan]:
        return [*self._volumes, *filter(None, [self.ui.trainingFolderEdit.text.strip()])]

    @property
    def _method(self) -> str:
        return self.settings.node.GetParameter(_METHOD) or OBLIQUE

    def refresh(self) -> None:
        ui, busy = self.ui, self.panel.runner.busy
        self._stored.refresh()
        self._offered, chosen = scansIn(self.logic.scene), self._volumes
        setTicks(ui.trainingScanList, [(node.GetName(), node in chosen) for node in self._offered])
        ui.trainingScansLabel.visible = ui.trainingScanList.visible = bool(self._offered)
        ui.methodSelector.currentIndex = _METHODS.index(self._method)
        ui.trainingFrame.enabled = not busy

        missing = None if self._scans else _("Tick scans of the scene, or choose a folder.")
        showText(ui.trainingHintLabel, missing)
        try:
            facts = factsOf(self.settings.forest)
            name = facts.path.name if self.settings.forest else _("the shipped one")
            chosenForest = _("Chosen under Advanced: {name}. {facts}.").format(name=name, facts=facts.description)
            obstacle = facts.whyNotUpdatable
        except InputError as error:
            chosenForest, obstacle = None, str(error)
        showText(ui.updateLabel, " ".join(filter(None, [chosenForest, obstacle])))
        ui.trainButton.enabled, ui.updateButton.enabled = not missing, not (missing or obstacle)

    def learn(self, output: str, update: bool) -> None:
        """Replaces `output`: the file dialog has asked."""
        runner = self.panel.runner
        with runner.reporting(self.ui.slot):
            base = factsOf(self.settings.forest) if update else None
            steps = learnSteps(self.logic.scene, self._scans, output, method=self._method, base=base, replace=True)
            runner.start(steps, self._choose, self.ui.slot, self._volumes)

    def _askWhereToSave(self, update: bool) -> None:
        if not self.panel.mayRunEngine():
            return
        folder = str(Path(self.settings.forest).parent) if self.settings.forest else ""
        dialog = qt.QFileDialog(self.widget, _("Save the new forest as"), folder, _("Forests (*.npz)"))
        dialog.acceptMode, dialog.defaultSuffix = qt.QFileDialog.AcceptSave, "npz"
        if dialog.exec_():
            self.learn(dialog.selectedFiles()[0], update)
        dialog.deleteLater()

    def _choose(self, facts: ForestFacts) -> None:
        self.settings.forest = str(facts.path)
        message = _("Saved {path}. Apply now uses this forest; to go back to the shipped one, clear it under Advanced.")
        self.panel.runner.say(message.format(path=facts.path), GOOD)

    def _storeTicks(self) -> None:
        link(self.settings.node, _SCANS, ticked(self.ui.trainingScanList, self._offered))
