"""The advanced settings, and Apply."""

from __future__ import annotations

from typing import TYPE_CHECKING

import qt
from cbct_correspondence.errors import InputError

from ..i18n import _
from ..logic.forests import factsOf
from .reviewSection import ReviewSection
from .section import DOUBTFUL, Section, showText, tint

if TYPE_CHECKING:
    from .panel import Panel


class ApplySection(Section):
    uiName = "Apply"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self.connect(ui.forestEdit, "textChanged(QString)", lambda path: setattr(self.settings, "forest", path))
        self.connect(ui.opensReviewCheckBox, "toggled(bool)", lambda on: setattr(self.settings, "opensReview", on))
        self.onClick(ui.forestButton, self._chooseForest)
        self.onClick(ui.applyButton, self._apply)

    def refresh(self) -> None:
        ui, settings, busy = self.ui, self.settings, self.panel.runner.busy
        if ui.forestEdit.text != settings.forest:
            ui.forestEdit.text = settings.forest
        try:
            ui.forestFactsLabel.text = factsOf(settings.forest).description
        except InputError as error:
            ui.forestFactsLabel.text = str(error)
        ui.advancedBox.text = _("Advanced (your own forest is chosen)") if settings.forest else _("Advanced")
        ui.opensReviewCheckBox.checked = settings.opensReview
        missing = settings.whatIsMissing()
        ui.applyButton.enabled = not (missing or busy)
        ui.applyButton.toolTip = missing or _("Add the carried things to the scene, in a new folder.")
        showText(ui.hintLabel, None if busy else missing or settings.whatIsOdd())
        tint(ui.hintLabel, None if missing else DOUBTFUL)

    def _chooseForest(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(self.widget, _("Choose a forest"), "", _("Forests (*.npz)")):
            self.settings.forest = path

    def _apply(self) -> None:
        settings = self.settings
        if self.panel.mayRunEngine():
            steps = self.logic.transferSteps(settings.references, settings.target, settings.forest or None)
            inputs = [node for each in settings.references for node in each.nodes]
            review = self.panel.section(ReviewSection)
            self.panel.runner.start(steps, review.present, self.ui.slot, [settings.target, *inputs])
            if settings.opensReview:
                review.views.prepare()
