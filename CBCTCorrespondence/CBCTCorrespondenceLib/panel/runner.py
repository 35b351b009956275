"""Advancing one long operation at a time, with its stage, progress and Cancel."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import qt
import slicer
from cbct_correspondence.errors import InputError

from ..i18n import _
from ..logic.folders import RESOURCES
from ..logic.steps import Steps, T, log
from ..worker.messages import Step, WorkerError
from .section import FAILED, showText, tint


class Runner:
    """Its widget moves into the `slot` of whichever section has started something."""

    def __init__(self, onChange: Callable[[], None]) -> None:
        self.widget = slicer.util.loadUI(str(RESOURCES / "UI" / "Progress.ui"))
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self.ui.cancelButton.connect("clicked()", lambda: self.cancel(_("Cancelled.")))
        self.inputs: Sequence[slicer.vtkMRMLNode] = ()
        self._onChange = onChange
        self._steps: Steps[Any] | None = None
        self._onDone: Callable[[Any], None] = lambda result: None
        self._timer = qt.QTimer()
        self._timer.interval = 0  # The steps themselves wait, and only then can voxels go to the worker.
        self._timer.connect("timeout()", self._advance)
        self._scrollTimer = qt.QTimer(self.widget)  # It must go with the widget when Slicer quits.
        self._scrollTimer.setSingleShot(True)
        self._scrollTimer.interval = 100  # once the panel is laid out anew
        self._scrollTimer.connect("timeout()", self._scrollIntoView)
        self.say(None)

    @property
    def busy(self) -> bool:
        return self._steps is not None

    def start(
        self, steps: Steps[T], onDone: Callable[[T], None], slot: Any, inputs: Sequence[slicer.vtkMRMLNode] = ()
    ) -> None:
        """Deleting one of the `inputs` cancels the operation."""
        if self.busy:
            return
        self._steps, self._onDone, self.inputs = steps, onDone, inputs
        self._moveTo(slot)
        self._show(Step(_("Starting")))
        self._timer.start()
        self._onChange()

    def cancel(self, message: str | None) -> None:
        if self._steps is not None and not self._steps.gi_running:  # type: ignore[attr-defined]
            self._steps.close()
            self._end()
            self.say(message)

    def say(self, message: str | None, color: str | None = None) -> None:
        self._shown: Step | None = None
        showText(self.ui.statusLabel, message)
        tint(self.ui.statusLabel, color)
        self.ui.progressBar.visible = self.ui.cancelButton.visible = self.busy

    @contextmanager
    def reporting(self, slot: Any = None) -> Iterator[None]:
        """Show a failure in the block as a message."""
        if slot is not None:
            self._moveTo(slot)
        try:
            yield
        except (InputError, WorkerError, OSError) as error:
            log.warning(error)
            self.say(str(error), FAILED)
        except Exception as error:
            log.exception("Unexpected failure")
            self.say(f"{type(error).__name__}: {error}", FAILED)

    def _moveTo(self, slot: Any) -> None:
        slot.layout().addWidget(self.widget)
        self._scrollTimer.start()

    def _scrollIntoView(self) -> None:
        """Progress or a failure below the edge of the panel would look like a hang."""
        area = self.widget.parent()
        while area and not area.inherits("QScrollArea"):
            area = area.parent()
        if area and self.ui.statusLabel.visible:
            area.ensureWidgetVisible(self.widget, 0, 0)

    def _advance(self) -> None:
        if self._steps is None or self._steps.gi_running:  # type: ignore[attr-defined]
            return
        with self.reporting(), slicer.util.RenderBlocker():  # Or the views would draw for each node of a result.
            try:
                self._show(next(self._steps))
            except StopIteration as ending:
                self._end()
                self._onDone(ending.value)
                slicer.app.pauseRender()  # They draw once, after the refresh that the result has asked for.
                qt.QTimer.singleShot(0, lambda: slicer.app.resumeRender())
            except Exception:
                self._end()
                raise

    def _show(self, step: Step) -> None:
        if step == self._shown:
            return
        self.say(step.stage)
        self.ui.progressBar.maximum = 0 if step.done is None else 100
        self.ui.progressBar.value = round(100 * (step.done or 0))
        self._shown = step

    def _end(self) -> None:
        self._timer.stop()
        self._steps, self.inputs = None, ()
        self.say(None)
        self._scrollTimer.start()
        self._onChange()
