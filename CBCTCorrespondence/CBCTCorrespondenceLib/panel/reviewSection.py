"""Judging a result: its verdict, the figures for each landmark and segment, and the views."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import slicer
from slicer import vtkMRMLMarkupsNode as Markups

from ..i18n import _
from ..logic.landmarks import DOUBTFUL_MM, Landmark
from ..logic.pictures import existingPictures
from ..logic.result import RECORD_VERSION, TransferResult
from ..logic.shapes import POINT_LIST, dropHiddenCurve
from ..worker.values import SegmentFigure, UnmatchedPlace
from .borrowedDisplay import giveBackAll
from .figureTable import FigureTable, Row
from .section import Section, Watcher, setRows, showText, showVerdict
from .sideBySide import LAYOUT_ID, Overlay, SideBySide

if TYPE_CHECKING:
    from .panel import Panel


class ReviewSection(Section):
    uiName = "Review"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.views = SideBySide(self.logic.scene)
        self._wantsViews, self._overlay = False, Overlay.NONE
        self._landmarks = FigureTable(self.ui.landmarkTable, _landmarkRow, mostVisible=7)
        self._segments = FigureTable(self.ui.segmentTable, _segmentRow, mostVisible=4)
        self._places: list[UnmatchedPlace] = []
        self._watcher = Watcher(panel.refreshSoon)
        ui, scene = self.ui, self.logic.scene
        ui.resultSelector.addAttribute("vtkMRMLTableNode", RECORD_VERSION, "1")
        ui.resultSelector.setMRMLScene(scene)
        self.connect(ui.resultSelector, "currentNodeChanged(vtkMRMLNode*)", self._select)
        self.connect(ui.sideBySideButton, "toggled(bool)", self.setSideBySide)
        self.connect(ui.overlaySelector, "currentIndexChanged(int)", lambda index: self._setOverlay(Overlay(index)))
        self.connect(ui.landmarkTable, "cellClicked(int,int)", self._jump)
        self.connect(ui.landmarkTable, "currentCellChanged(int,int,int,int)", self._jump)
        self.connect(ui.placeList, "currentRowChanged(int)", self._jumpToPlace)
        self.connect(
            ui.placeList, "itemClicked(QListWidgetItem*)", lambda item: self._jumpToPlace(ui.placeList.row(item))
        )
        self.onClick(ui.refineButton, self._refine)
        if manager := slicer.app.layoutManager():
            manager.connect("layoutChanged(int)", self._onLayoutChanged)
        panel.addObserver(scene, scene.StartCloseEvent, self._onSceneReplaced)
        panel.addObserver(scene, scene.EndImportEvent, self._onSceneReplaced)
        giveBackAll(scene)

    def present(self, result: TransferResult) -> None:
        """Take up a new result."""
        self._select(result.record)
        self._wantsViews = self.views.isOpen or self.settings.opensReview
        self.ui.reviewBox.collapsed = False
        self.views.showInOtherViews(result.target, next(iter(result.labelMaps), None))
        self.panel.refreshSoon()

    def showOnly(self, scan: slicer.vtkMRMLScalarVolumeNode) -> None:
        """Show a scan in the ordinary views, without the results that lie on other scans."""
        self.setSideBySide(False)
        for result in TransferResult.allIn(self.logic.scene):
            for node in result.outputs("vtkMRMLDisplayableNode") if result.target is not scan else ():
                node.SetDisplayVisibility(False)
        slicer.util.setSliceViewerLayers(background=scan, fit=True)

    def setSideBySide(self, wanted: bool) -> None:
        self._wantsViews = wanted
        if not wanted:
            self._overlay = Overlay.NONE
            self.views.close()

    def exit(self) -> None:
        self.views.close()
        self._watcher.watch([], [])

    def refresh(self) -> None:
        results = TransferResult.allIn(self.logic.scene)
        if results and self.settings.result is None:  # It came from the console, or the one under review was deleted.
            self.setSideBySide(False)
            self._select(results[-1].record)
        ui, result, busy = self.ui, self.settings.result, self.panel.runner.busy
        ui.resultSelector.setCurrentNode(result and result.record)
        ui.reviewBox.visible = bool(results)
        ui.resultFrame.visible = result is not None
        pointLists = result.outputs(POINT_LIST) if result else []
        for node in pointLists:  # Reopening the scene has brought it back.
            dropHiddenCurve(node)
        self._watcher.watch(
            pointLists, [Markups.PointModifiedEvent, Markups.PointAddedEvent, Markups.PointRemovedEvent]
        )
        hasScans = bool(result and result.target and result.references[0].volume and result.transform)
        hasScans &= slicer.app.layoutManager() is not None
        if not hasScans:
            self.setSideBySide(False)
        elif result and self._wantsViews and self.panel.isOpen:
            self.views.show(result, self._overlay if existingPictures(result) else Overlay.NONE)
        ui.sideBySideButton.enabled, ui.sideBySideButton.checked = hasScans, self._wantsViews
        if not busy and not (result and existingPictures(result)):
            self._overlay = Overlay.NONE
        ui.overlaySelector.enabled, ui.overlaySelector.currentIndex = hasScans and not busy, self._overlay
        pictures = existingPictures(result) if result else None
        self._places = pictures.places if pictures and self._overlay == Overlay.NO_COUNTERPART else []
        showText(ui.overlayLabel, _legend(self._overlay, bool(self._places)) if pictures else None)
        setRows(ui.placeList, [_placeTitle(place) for place in self._places])
        ui.placeList.visible = bool(self._places)
        if result is not None:
            showVerdict(ui.verdictLabel, result.verdict, result.reason)
            self._segments.show(result.segmentFigures)
            self._landmarks.show(landmarks := sorted(result.landmarks, key=_doubtfulFirst))
            ui.refineButton.visible = bool(landmarks)
            ui.refineButton.enabled = not busy and any(each.corrected and not each.fedBack for each in landmarks)

    def _select(self, record: slicer.vtkMRMLTableNode | None) -> None:
        self.settings.result = TransferResult(record) if record else None
        self._overlay = Overlay.NONE
        self.ui.landmarkTable.clearSelection()
        self.ui.landmarkTable.scrollToTop()  # The doubtful ones are there.

    def _jump(self, row: int, *_others: int) -> None:
        if row >= 0 and self.ui.sideBySideButton.enabled and (result := self.settings.result):
            self.setSideBySide(True)
            self.views.show(result, self._overlay)
            self.views.jumpTo(self._landmarks.entries[row])

    def _jumpToPlace(self, row: int) -> None:
        if row >= 0:
            self.views.jumpToPlace(self._places[row])

    def _setOverlay(self, overlay: Overlay) -> None:
        result = self.settings.result
        if result and overlay != Overlay.NONE and not existingPictures(result):
            if not self.panel.mayRunEngine():
                return
            self.panel.runner.start(self.logic.picturesSteps(result), lambda nodes: None, self.ui.slot, [result.record])
        self._overlay, self._wantsViews = overlay, True

    def _refine(self) -> None:
        result = self.settings.result
        if result and self.panel.mayRunEngine():
            self.panel.runner.start(self.logic.refineSteps(result), self.present, self.ui.slot, [result.record])

    def _onLayoutChanged(self, layout: int) -> None:
        if self.views.isOpen and layout != LAYOUT_ID:
            self.setSideBySide(False)
            self.panel.refreshSoon()

    def _onSceneReplaced(self, *_event: Any) -> None:
        self.setSideBySide(False)
        giveBackAll(self.logic.scene)


def _doubtfulFirst(landmark: Landmark) -> tuple[bool, float]:
    """A row stays where it is while its point is dragged."""
    return not landmark.missing, -(landmark.expectedErrorMm or 0)


def _landmarkRow(landmark: Landmark) -> Row:
    error = None if landmark.corrected else landmark.expectedErrorMm
    return [landmark.label, _mm(error), _state(landmark)], landmark.doubtful


def _segmentRow(figure: SegmentFigure) -> Row:
    outside = _("empty") if figure.shareOutside is None else f"{figure.shareOutside:.0%}"
    return [figure.name, _mm(figure.expectedErrorMm), outside], (figure.expectedErrorMm or 0) > DOUBTFUL_MM


def _mm(value: float | None) -> str:
    return "" if value is None else _("{value} mm").format(value=f"{value:.1f}")


def _state(landmark: Landmark) -> str:
    if landmark.corrected:
        return _("corrected")
    if landmark.position is None:
        return _("missing") if landmark.missing else _("not placed")
    return _("check") if landmark.doubtful else ""


def _placeTitle(place: UnmatchedPlace) -> str:
    text = _("{volume} mm³ only in the target") if place.onlyInTarget else _("{volume} mm³ only in the reference")
    return text.format(volume=f"{place.volumeMm3:.0f}" if place.volumeMm3 >= 10 else f"{place.volumeMm3:.2g}")


def _legend(overlay: Overlay, hasPlaces: bool) -> str | None:
    if overlay == Overlay.NO_COUNTERPART and not hasPlaces:
        return _("No bone or metal was found that only one of the scans has.")
    return {
        Overlay.SUPERVOXELS: _("Pieces of bone that were matched have the same colour on both sides."),
        Overlay.ERROR: _("Expected error: violet is 0 mm, teal {half:g} mm, yellow {full:g} mm or more.").format(
            half=DOUBTFUL_MM, full=2 * DOUBTFUL_MM
        ),
        Overlay.NO_COUNTERPART: _(
            "Magenta: bone or metal that only the target has, such as a plate. Cyan: where only the reference has "
            "some, such as an extracted tooth. A poor match shows here too."
        ),
    }.get(overlay)
