"""Driving the panel as a user does."""

import sys
import tempfile
import time
import unittest
from pathlib import Path

import numpy as np
import slicer
from CBCTCorrespondenceLib.logic.settings import Settings
from CBCTCorrespondenceLib.panel.reviewSection import ReviewSection

_PATIENCE_SECONDS = 900  # for installing and compiling on a slow machine


class PanelCase(unittest.TestCase):
    def setUp(self):
        # An exception in a slot or an observer only goes to this hook.
        self.unseen = []
        self.addCleanup(setattr, sys, "excepthook", sys.excepthook)
        sys.excepthook = lambda kind, error, traceback: self.unseen.append(error)
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self.scene = slicer.mrmlScene
        self.scene.Clear()
        slicer.util.selectModule("CBCTCorrespondence")
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView)
        self.panel = slicer.util.getModuleWidget("CBCTCorrespondence").panel
        self.review = self.panel.section(ReviewSection)
        self.settings.opensReview = False
        self.settle()

    def tearDown(self):
        self.scene.Clear()
        self.settle()
        if self.unseen:
            raise self.unseen[0]

    @property
    def settings(self):
        return Settings.of(self.scene)

    @property
    def status(self):
        return self.panel.runner.ui.statusLabel.text

    def widget(self, name):
        panel = slicer.util.getModuleWidget("CBCTCorrespondence").panel  # A reload leaves the old widgets, hidden.
        found = (slicer.util.findChildren(section.widget, name=name) for section in panel.sections.values())
        return next(widget for widgets in found for widget in widgets)

    def click(self, name):
        self.assertTrue(self.widget(name).enabled, f"{name} is disabled")
        self.widget(name).click()

    def settle(self):
        for _round in range(3):
            slicer.app.processEvents()

    def waitUntil(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            self.assertLess(time.monotonic(), deadline, self.status)
            slicer.app.processEvents()
            time.sleep(0.002)

    def waitForRun(self):
        self.waitUntil(lambda: not self.panel.runner.busy)
        self.settle()

    def loadPair(self):
        self.reference, self.target = self.panel.logic.loadDemo(2.0)
        self.settle()

    def apply(self):
        before = self.settings.result
        self.click("applyButton")
        self.waitForRun()
        self.assertNotEqual(self.settings.result, before, self.status)
        return self.settings.result

    def assertNear(self, actual, expected, within):
        np.testing.assert_allclose(actual, expected, atol=within, rtol=0)
