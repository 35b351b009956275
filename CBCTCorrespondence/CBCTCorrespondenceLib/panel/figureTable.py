"""A table of the review. Only the rows near those in view are filled, so a long one costs no more than a short one."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import qt

from .section import DOUBTFUL

T = TypeVar("T")
Row = tuple[list[str], bool]
"""The texts, and whether to mark them as doubtful."""

_FILLED_ROWS = 50


class FigureTable(Generic[T]):
    def __init__(self, widget: Any, rowOf: Callable[[T], Row], mostVisible: int) -> None:
        self.entries: Sequence[T] = ()
        self._widget, self._rowOf, self._mostVisible = widget, rowOf, mostVisible
        self._filled: dict[int, Row] = {}
        widget.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
        widget.verticalScrollBar().connect("valueChanged(int)", self._fill)

    def show(self, entries: Sequence[T]) -> None:
        widget, self.entries = self._widget, entries
        if len(entries) != widget.rowCount:
            self._filled.clear()
        widget.visible, widget.rowCount = bool(entries), len(entries)
        rows = min(len(entries), self._mostVisible) * widget.rowHeight(0)
        widget.setFixedHeight(widget.horizontalHeader().sizeHint.height() + rows + 2 * widget.frameWidth)
        self._fill()

    def _fill(self, *_position: int) -> None:
        """Only rows that differ are touched, since this runs for each step of a drag."""
        first = max(self._widget.rowAt(0), 0)
        for number, entry in enumerate(self.entries[first : first + _FILLED_ROWS], first):
            if (row := self._rowOf(entry)) != self._filled.get(number):
                texts, doubtful = self._filled[number] = row
                for column, text in enumerate(texts):
                    item = qt.QTableWidgetItem(text)
                    if doubtful:
                        item.setBackground(qt.QBrush(qt.QColor(DOUBTFUL)))
                    self._widget.setItem(number, column, item)
