"""The panel: its sections, and what keeps them in step with the scene."""

from typing import Any, TypeVar, cast

import qt
import slicer
import vtk
from slicer.util import VTKObservationMixin

from ..i18n import _
from ..logic.facade import CBCTCorrespondenceLogic
from ..logic.preselection import offered, preselect
from ..logic.settings import Settings
from ..logic.workerProcess import worker
from .applySection import ApplySection
from .changeSection import ChangeSection
from .inputsSection import InputsSection
from .reviewSection import ReviewSection
from .runner import Runner
from .section import Section
from .startSection import StartSection
from .studySection import StudySection
from .templateSection import TemplateSection
from .trainingSection import TrainingSection

SECTIONS: list[type[Section]] = [
    StartSection,
    InputsSection,
    ApplySection,
    ReviewSection,
    TemplateSection,
    ChangeSection,
    StudySection,
    TrainingSection,
]

S = TypeVar("S", bound=Section)


class Panel(VTKObservationMixin):
    def __init__(self, layout: Any) -> None:
        super().__init__()
        self.logic = CBCTCorrespondenceLogic()
        self.isOpen = False
        self._refreshing, self._removals = False, 0
        self._added = offered(self.logic.scene, "vtkMRMLDisplayableNode")
        self._soon = qt.QTimer()
        self._soon.setSingleShot(True)
        self._soon.connect("timeout()", self._followScene)
        self.runner = Runner(self.refresh)
        self.sections = {kind: kind(self) for kind in SECTIONS}
        for section in self.sections.values():
            layout.addWidget(section.widget)
        layout.addStretch(1)

        scene = self.logic.scene
        if Settings.of(scene).references:  # They came with a saved scene.
            self._added = []
        self.addObserver(scene, scene.NodeAddedEvent, self._onNodeAdded)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._beforeRemoval, priority=100.0)
        self.addObserver(scene, scene.NodeRemovedEvent, self._afterRemoval, priority=-100.0)
        self.addObserver(scene, scene.StartCloseEvent, self._onClose)
        self.addObserver(scene, scene.EndImportEvent, self._onImported)
        self.addObserver(scene, scene.EndBatchProcessEvent, self.refreshSoon)

    @property
    def isFollowingScene(self) -> bool:
        """Whether widgets are changing by themselves. A selector whose node is deleted picks its neighbour."""
        return self._refreshing or self._removals > 0 or self.logic.scene.IsBatchProcessing()

    def section(self, kind: type[S]) -> S:
        return cast(S, self.sections[kind])

    def mayRunEngine(self) -> bool:
        """To be asked before any operation that would install what is missing."""
        return self.section(StartSection).mayInstall()

    def enter(self) -> None:
        self.isOpen = True
        self._followScene()
        for section in self.sections.values():
            section.enter()

    def exit(self) -> None:
        self.isOpen = False
        for section in self.sections.values():
            section.exit()

    def cleanup(self) -> None:
        self.runner.cancel(None)
        self.exit()
        self.removeObservers()
        self._soon.stop()
        worker.stop()

    def refresh(self, *_event: Any) -> None:
        if self.isFollowingScene:
            return self.refreshSoon()
        self._refreshing = True
        try:
            node = Settings.of(self.logic.scene).node
            if not self.hasObserver(node, vtk.vtkCommand.AnyEvent, self.refreshSoon):
                self.addObserver(node, vtk.vtkCommand.AnyEvent, self.refreshSoon)
            for section in self.sections.values():
                section.refresh()
        finally:
            self._refreshing = False

    def refreshSoon(self, *_event: Any) -> None:
        """Once, however many events ask for it."""
        if self.isOpen and not self._soon.active:
            self._soon.start(0)

    def _followScene(self) -> None:
        scene = self.logic.scene
        if scene.IsBatchProcessing():
            return
        added, self._added = [node for node in self._added if scene.IsNodePresent(node)], []
        if added:
            preselect(Settings.of(scene), added)
        self.refresh()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeAdded(self, scene: slicer.vtkMRMLScene, event: str, node: slicer.vtkMRMLNode) -> None:
        if node.IsA("vtkMRMLDisplayableNode") and not node.GetHideFromEditors():
            self._added.append(node)
            self.refreshSoon()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _beforeRemoval(self, scene: slicer.vtkMRMLScene, event: str, node: slicer.vtkMRMLNode) -> None:
        self._removals += 1
        if node in self._added:
            self._added.remove(node)
        if node in self.runner.inputs:
            self.runner.cancel(_("Stopped, because {name} was deleted.").format(name=node.GetName()))

    def _afterRemoval(self, *_event: Any) -> None:
        self._removals = max(self._removals - 1, 0)
        self.refreshSoon()

    def _onClose(self, *_event: Any) -> None:
        self.runner.say(None)
        self.runner.cancel(_("Stopped, because the scene was closed."))

    def _onImported(self, *_event: Any) -> None:
        if Settings.of(self.logic.scene).references:
            self._added = []
