"""Widgets whose values are kept in the module's parameter node, and so are saved with the scene."""

from collections.abc import Callable
from typing import Any

import qt

from .section import Section


class StoredWidgets:
    """Line edits, check boxes and node selectors, each stored under its own name."""

    def __init__(self, section: Section, *widgets: Any) -> None:
        self._section, self._widgets = section, widgets
        for widget in widgets:
            if widget.inherits("qMRMLNodeComboBox"):
                widget.setMRMLScene(section.logic.scene)
                signal = "currentNodeChanged(vtkMRMLNode*)"
            else:
                signal = "toggled(bool)" if widget.inherits("QCheckBox") else "textChanged(QString)"
            section.connect(widget, signal, lambda value, widget=widget: self.store(widget, value))

    def store(self, widget: Any, value: Any) -> None:
        node = self._section.settings.node
        if widget.inherits("qMRMLNodeComboBox"):
            node.SetNodeReferenceID(widget.objectName, value and value.GetID())
        else:
            node.SetParameter(widget.objectName, str(value or ""))

    def refresh(self) -> None:
        node = self._section.settings.node
        for widget in self._widgets:
            text = node.GetParameter(widget.objectName)
            if widget.inherits("qMRMLNodeComboBox"):
                widget.setCurrentNode(node.GetNodeReference(widget.objectName))
            elif widget.inherits("QCheckBox"):
                widget.checked = bool(text)
            elif widget.text != text:
                widget.text = text

    def browse(self, button: Any, edit: Any, fileFilter: str | None = None) -> None:
        """Let the button choose the edit's file or, without a filter, its folder."""
        dialog: Callable[..., str] = (
            qt.QFileDialog.getOpenFileName if fileFilter else qt.QFileDialog.getExistingDirectory
        )

        def choose() -> None:
            if path := dialog(self._section.widget, button.toolTip, edit.text, *filter(None, [fileFilter])):
                self.store(edit, path)

        self._section.onClick(button, choose)


def openInBrowser(path: object) -> None:
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
