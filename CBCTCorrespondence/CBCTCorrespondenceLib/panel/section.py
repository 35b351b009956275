"""What the sections of the panel have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import qt
import slicer

from ..i18n import _
from ..logic.folders import RESOURCES
from ..logic.settings import Settings

if TYPE_CHECKING:
    from .panel import Panel

GOOD, DOUBTFUL, FAILED, NOTICE = "#4032b450", "#50ffa500", "#48ff3c3c", "#303c8cff"


class Section:
    """Shows the settings in `refresh`, changes them in its slots, and starts long work with `panel.runner`."""

    uiName: str

    def __init__(self, panel: Panel) -> None:
        self.panel, self.logic = panel, panel.logic
        self.widget = slicer.util.loadUI(str(RESOURCES / "UI" / f"{self.uiName}.ui"))
        self.widget.setMRMLScene(self.logic.scene)
        self.ui = slicer.util.childWidgetVariables(self.widget)

    @property
    def settings(self) -> Settings:
        return Settings.of(self.logic.scene)

    def connect(self, widget: Any, signal: str, slot: Callable[..., None]) -> None:
        """Call the slot with the signal's arguments, unless the signal only echoes a change in the scene."""

        def ifByUser(*arguments: Any) -> None:
            if not self.panel.isFollowingScene:
                slot(*arguments)
                self.panel.refresh()

        widget.connect(signal, ifByUser)

    def onClick(self, button: Any, slot: Callable[[], None]) -> None:
        self.connect(button, "clicked()", lambda *_checked: slot())

    def refresh(self) -> None:
        """Show the present state."""

    def enter(self) -> None:
        """The user has opened the module."""

    def exit(self) -> None:
        """The user has left the module, or Slicer is quitting."""


class Watcher:
    """Calls back on events of a set of nodes that changes."""

    def __init__(self, callback: Callable[..., None]) -> None:
        self._callback = callback
        self._tags: dict[tuple[slicer.vtkMRMLNode, int], int] = {}

    def watch(self, nodes: Sequence[slicer.vtkMRMLNode], events: Sequence[int]) -> None:
        wanted = set(product(nodes, events))
        for node, event in self._tags.keys() - wanted:
            node.RemoveObserver(self._tags.pop((node, event)))
        for node, event in wanted - self._tags.keys():
            self._tags[node, event] = node.AddObserver(event, self._callback)


def showText(label: Any, text: str | None) -> None:
    label.text = text or ""
    label.visible = bool(text)


def tint(label: Any, color: str | None) -> None:
    """A wash that reads well in both the light and the dark theme."""
    label.styleSheet = f"QLabel {{ background: {color}; padding: 5px; border-radius: 3px }}" if color else ""


def showVerdict(label: Any, verdict: str, reason: str, notes: Sequence[str] = ()) -> None:
    text = _("Good. {reason}") if verdict == "good" else _("Doubtful. {reason}")
    label.text = "\n".join([text.format(reason=reason), *notes])
    tint(label, GOOD if verdict == "good" else DOUBTFUL)


def setRows(listWidget: Any, texts: list[str], mostVisible: int = 4) -> None:
    """Rows are kept where possible: one of them may be in the middle of handling a click."""
    if texts != [listWidget.item(row).text() for row in range(listWidget.count)]:
        while listWidget.count > len(texts):
            listWidget.takeItem(listWidget.count - 1)
        listWidget.addItems(texts[listWidget.count :])
        for row, text in enumerate(texts):
            listWidget.item(row).setText(text)
    rowHeight = max(listWidget.sizeHintForRow(0), listWidget.fontMetrics().height())
    listWidget.setFixedHeight(min(max(len(texts), 1), mostVisible) * rowHeight + 2 * listWidget.frameWidth + 2)


def setTicks(listWidget: Any, rows: Sequence[tuple[str, bool]]) -> None:
    setRows(listWidget, [text for text, _isTicked in rows])
    for row, (_text, isTicked) in enumerate(rows):
        listWidget.item(row).setCheckState(qt.Qt.Checked if isTicked else qt.Qt.Unchecked)


def ticked(listWidget: Any, nodes: Sequence[slicer.vtkMRMLNode]) -> list[slicer.vtkMRMLNode]:
    """Those of the list's nodes whose rows are ticked."""
    return [node for row, node in enumerate(nodes) if listWidget.item(row).checkState()]
