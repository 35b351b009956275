"""Running a study, and stepping through its cases to accept, correct or exclude each."""

from __future__ import annotations

from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import slicer
from cbct_correspondence.change.measurements import read_measurements
from cbct_correspondence.change.output import PAGE_NAME
from cbct_correspondence.errors import InputError
from cbct_correspondence.study.folder import ACCEPTED, EXCLUDED, PENDING, Outcome, Study
from cbct_correspondence.study.overview import OVERVIEW_NAME

from ..i18n import _
from ..logic import studyCase
from ..logic.shapes import labelsOf
from ..logic.steps import Steps
from ..logic.studyCase import StudyCase
from ..worker import studyJobs
from .reviewSection import ReviewSection
from .section import DOUBTFUL, FAILED, GOOD, Section, setRows, showText, tint
from .spotlight import OVERLAYS, Spotlight, fitThreeDView
from .storedWidgets import StoredWidgets, openInBrowser

if TYPE_CHECKING:
    from .panel import Panel

_ROLES = ("target", "reference")  # in the order of the selector


class StudySection(Section):
    uiName = "Study"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._study: Study | None = None
        self._outcomes: list[Outcome] = []
        self._openedFolder: str | None = None
        self._spotlight = Spotlight(self.logic.scene)
        ui = self.ui
        edits = ui.casesEdit, ui.studyTemplateEdit, ui.regionsEdit, ui.studyMeasurementsEdit, ui.outputEdit
        self._stored = StoredWidgets(self, *edits, ui.shapesCheckBox, ui.redoCheckBox)
        self._stored.browse(ui.casesFolderButton, ui.casesEdit)
        self._stored.browse(ui.casesFileButton, ui.casesEdit, _("Tables (*.csv)"))
        self._stored.browse(ui.studyTemplateButton, ui.studyTemplateEdit)
        self._stored.browse(ui.studyMeasurementsButton, ui.studyMeasurementsEdit, _("Tables (*.csv)"))
        self._stored.browse(ui.outputButton, ui.outputEdit)
        self.onClick(ui.runStudyButton, self._run)
        self.onClick(ui.overviewButton, lambda: openInBrowser(Path(ui.outputEdit.text, OVERVIEW_NAME)))
        self.onClick(ui.casePageButton, self._openPage)
        self.connect(ui.caseList, "currentRowChanged(int)", self._goTo)
        self.onClick(ui.previousCaseButton, lambda: self._goTo(self._row - 1))
        self.onClick(ui.nextCaseButton, lambda: self._goTo(self._row + 1))
        self.onClick(ui.acceptButton, lambda: self._goTo(self._row + 1, ACCEPTED))
        self.onClick(ui.excludeButton, lambda: self._goTo(self._row + 1, EXCLUDED))
        self.connect(ui.visitSelector, "currentIndexChanged(int)", lambda _row: self._showCase())
        self.connect(ui.casePointList, "currentRowChanged(int)", self._jump)

    @property
    def case(self) -> StudyCase | None:
        """The one in the scene, if it is of the study that is open."""
        case = StudyCase.of(self.logic.scene)
        return case if case and self._study and case.folder == self._study.folder else None

    @property
    def _row(self) -> int:
        names, case = [outcome.case.name for outcome in self._outcomes], self.case
        return names.index(case.name) if case and case.name in names else -1

    @property
    def _role(self) -> str:
        case = self.case
        return _ROLES[self.ui.visitSelector.currentIndex] if case and case.scan("reference") else "target"

    def enter(self) -> None:
        self._openedFolder = None  # The shell may have worked on it meanwhile.
        self.panel.refreshSoon()

    def exit(self) -> None:
        self._spotlight.restore()

    def refresh(self) -> None:
        ui, busy = self.ui, self.panel.runner.busy
        self._stored.refresh()
        if ui.outputEdit.text != self._openedFolder and not busy:
            self._open(ui.outputEdit.text)
        ready = bool(ui.casesEdit.text and ui.outputEdit.text)
        ui.runStudyButton.enabled, ui.studyInputsFrame.enabled = ready and not busy, not busy
        showText(
            ui.studyHintLabel, None if ready or self._study else _("Choose the cases, and a folder for the results.")
        )
        ui.casesFrame.visible, ui.casesFrame.enabled = bool(self._outcomes), not busy
        setRows(ui.caseList, [_title(outcome) for outcome in self._outcomes], mostVisible=6)
        row, case = self._row, self.case
        if not busy:
            ui.caseList.currentRow = row
        ui.previousCaseButton.enabled, ui.nextCaseButton.enabled = row > 0, row + 1 < len(self._outcomes)
        outcome = self._outcomes[row] if row >= 0 else None
        ui.acceptButton.enabled, ui.excludeButton.enabled = bool(outcome and outcome.record), bool(outcome)
        showText(ui.caseLabel, outcome.reason if outcome else None)
        tint(ui.caseLabel, {"good": GOOD, "doubtful": DOUBTFUL}.get(outcome.verdict, FAILED) if outcome else None)
        ui.visitSelector.visible = ui.casePageButton.visible = bool(case and case.scan("reference"))
        points = case and case.points(self._role)
        labels = labelsOf(points) if points else []
        setRows(ui.casePointList, labels, mostVisible=5)
        ui.casePointList.visible = bool(labels)

    def _open(self, folder: str) -> None:
        self._openedFolder, self._study, self._outcomes = folder, None, []
        with suppress(InputError, OSError):  # It need not be a study yet.
            if folder:
                self._study = Study.open(folder)
                self._outcomes = sorted(self._study.outcomes(), key=lambda outcome: outcome.urgency)

    def _run(self) -> None:
        if self.panel.mayRunEngine():
            self.panel.runner.start(self._runSteps(), self._onRun, self.ui.slot)

    def _runSteps(self) -> Steps[None]:
        ui = self.ui
        options = {
            "regions": [name.strip() for name in ui.regionsEdit.text.split(";") if name.strip()],
            "measurements": read_measurements(path) if (path := ui.studyMeasurementsEdit.text) else [],
            "shapes": ui.shapesCheckBox.checked,
            "replace": ui.redoCheckBox.checked,
            "forest": self.settings.forest or None,
        }
        yield from self._saveSteps(None)
        if case := self.case:
            case.remove()
        self._openedFolder = None
        paths = ui.casesEdit.text, ui.outputEdit.text, ui.studyTemplateEdit.text or None
        yield from self.logic.engineSteps(studyJobs.run, *paths, options)

    def _onRun(self, _nothing: None) -> None:
        self._open(self.ui.outputEdit.text)
        failed = sum(not outcome.record for outcome in self._outcomes)
        message = _("Cases done: {done}. Failed: {failed}. Click a case to review it.")
        self.panel.runner.say(
            message.format(done=len(self._outcomes) - failed, failed=failed), FAILED if failed else None
        )
        self.panel.refreshSoon()

    def _goTo(self, row: int, decision: str | None = None) -> None:
        case = StudyCase.of(self.logic.scene)
        if row >= 0 and (not (decision or (case and case.corrections())) or self.panel.mayRunEngine()):
            steps = self._reviewSteps(min(row, len(self._outcomes) - 1), decision)
            self.panel.runner.start(steps, lambda _nothing: self._showCase(), self.ui.reviewSlot)

    def _saveSteps(self, decision: str | None) -> Steps[None]:
        """Dragged points are never dropped: leaving a case saves them, with or without a decision."""
        case = StudyCase.of(self.logic.scene)
        if case and (decision or case.corrections()):
            yield from self.logic.engineSteps(studyJobs.review, case.folder, case.name, decision, case.corrections())
            if self._study:  # The rows keep their order while the user goes through them.
                fresh = {outcome.case.name: outcome for outcome in self._study.outcomes()}
                self._outcomes = [fresh[outcome.case.name] for outcome in self._outcomes]

    def _reviewSteps(self, row: int, decision: str | None) -> Steps[None]:
        yield from self._saveSteps(decision)
        if self._study:
            yield from studyCase.loadSteps(self.logic.scene, self._study, self._outcomes[row])

    def _showCase(self) -> None:
        """One scan at a time, with only what lies on it."""
        case, role = self.case, self._role
        if case and (scan := case.scan(role)):
            self.panel.section(ReviewSection).showOnly(scan)
            slicer.util.setSliceViewerLayers(foreground=None, label=None)
            overlays = {each: [node for kind in OVERLAYS for node in case.nodes(each, kind)] for each in _ROLES}
            for node in chain(*overlays.values()):
                node.SetDisplayVisibility(False)
            self._spotlight.showAlone(overlays[role])
            fitThreeDView(overlays[role])
        self.panel.refreshSoon()

    def _jump(self, row: int) -> None:
        if row >= 0 and (case := self.case) and (points := case.points(self._role)):
            slicer.modules.markups.logic().JumpSlicesToNthPointInMarkup(points.GetID(), row, True)

    def _openPage(self) -> None:
        if self._study and (case := self.case):
            openInBrowser(self._study.folder_of(case.name) / PAGE_NAME)


def _title(outcome: Outcome) -> str:
    words = {
        "good": _("good"),
        "doubtful": _("doubtful"),
        "failed": _("failed"),
        "waiting": _("not done yet"),
        ACCEPTED: _("accepted"),
        EXCLUDED: _("excluded"),
        PENDING: "",
    }
    states = (
        words[outcome.verdict],
        _("corrected") if outcome.review.corrections else "",
        words[outcome.review.decision],
    )
    return f"{outcome.case.name}: {', '.join(filter(None, states))}"
