"""What a new user needs first: the packages, a word on references, and a pair to try."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import slicer

from ..i18n import _
from ..logic.folders import packagesFolder
from ..logic.packages import installMissing, missingPackages
from ..logic.reference import Reference
from ..logic.samples import demoSteps
from ..logic.steps import Steps, log
from ..logic.workerProcess import worker
from ..worker import sampleJobs
from ..worker.messages import WorkerError
from .reviewSection import ReviewSection
from .section import NOTICE, Section, tint

if TYPE_CHECKING:
    from .panel import Panel

SAMPLE_NAME = "CBCTDentalSurgery"

_Pair = tuple[Reference, slicer.vtkMRMLScalarVolumeNode]


class StartSection(Section):
    uiName = "Start"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._missing = missingPackages()
        self._mayInstall = False
        tint(self.ui.introductionLabel, NOTICE)
        self.onClick(self.ui.installButton, self._install)
        self.onClick(self.ui.sampleButton, lambda: self._load(self._sampleSteps()))
        self.onClick(self.ui.demoButton, lambda: self._load(self._demoSteps("")))

    def enter(self) -> None:
        self.logic.warmUp()

    def refresh(self) -> None:
        self._missing = self._missing and missingPackages()
        self.ui.installFrame.visible = bool(self._missing)
        self.ui.installLabel.text = self._installText()
        self.ui.introductionLabel.visible = all(len(each.nodes) == 1 for each in self.settings.references)
        for button in (self.ui.installButton, self.ui.sampleButton, self.ui.demoButton):
            button.enabled = not self.panel.runner.busy

    def mayInstall(self) -> bool:
        """Asks the user, once."""
        self._missing = missingPackages()
        if self._mayInstall or not self._missing:
            return True
        question = _("{what}\n\nInstall them now, into {folder}?")
        self._mayInstall = slicer.util.confirmOkCancelDisplay(
            question.format(what=self._installText(), folder=packagesFolder()), _("CBCT Correspondence")
        )
        return self._mayInstall

    def _installText(self) -> str:
        text = _(
            "The first run needs Python packages from the internet: {packages}. They go into the extension's own "
            "folder; Slicer's packages stay as they are."
        )
        return text.format(packages=", ".join(self._missing))

    def _install(self) -> None:
        def onInstalled(_result: None) -> None:
            self.logic.warmUp()
            self.panel.runner.say(_("The packages are installed."))

        self._mayInstall = True
        self.panel.runner.start(installMissing(), onInstalled, self.ui.slot)

    def _load(self, steps: Steps[tuple[_Pair, str]]) -> None:
        def onLoaded(loaded: tuple[_Pair, str]) -> None:
            (reference, target), message = loaded
            settings = self.settings
            settings.furtherReferences, settings.reference, settings.target = [], reference, target
            self.panel.section(ReviewSection).showOnly(reference.volume)
            self.panel.runner.say(message)
            self.panel.refresh()
            self.logic.warmUp()

        self.panel.runner.start(steps, onLoaded, self.ui.slot)

    def _demoSteps(self, preface: str) -> Steps[tuple[_Pair, str]]:
        pair = yield from demoSteps(self.logic.scene)
        message = _("These two heads are synthetic, not scans of anyone. Press Apply.")
        return pair, f"{preface} {message}".strip()

    def _sampleSteps(self) -> Steps[tuple[_Pair, str]]:
        import SampleData

        samples = SampleData.SampleDataLogic()
        source = samples.sourceForSampleName(SAMPLE_NAME)
        cache = Path(self.logic.scene.GetCacheManager().GetRemoteCacheDirectory())
        try:
            # SampleData would download on the main thread; it finds the files in its cache, and checks and loads them.
            cache.mkdir(parents=True, exist_ok=True)
            for url, name in zip(source.uris, source.fileNames, strict=True):
                if not (cache / name).is_file():
                    yield from worker.run(sampleJobs.download, samples.rewriteUrl(url), cache / name)
            volumes = samples.downloadFromSource(source, maximumAttemptsCount=1)
            if len(volumes) != 2:
                raise WorkerError(_("the downloaded files are damaged"))
        except (WorkerError, OSError) as error:
            log.info("The sample could not be downloaded: %s", error)
            return (yield from self._demoSteps(_("The sample could not be downloaded, so a pair was generated.")))
        message = _("The sample has no labels. Press Apply to match its scans, or first make a reference, below.")
        return (Reference(volumes[0]), volumes[1]), message
