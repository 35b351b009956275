"""Runs `CBCTCorrespondenceTest` and the panel's tests inside desktop Slicer, and exits with 1 if any fails.

Slicer --no-splash --testing --additional-module-paths "$PWD/CBCTCorrespondence" --python-script Testing/desktop/run.py
"""

import sys
import unittest
from pathlib import Path

import slicer

folder = Path(sys.argv[0]).resolve().parent
loader = unittest.TestLoader()
loader.testNamePatterns = [f"*{word}*" for word in sys.argv[1:]] or None
suite = loader.loadTestsFromName("CBCTCorrespondence.CBCTCorrespondenceTest")
# Not named test_*, which pytest would try to import without Slicer.
suite.addTests(loader.discover(str(folder), pattern="*_tests.py"))
outcome = unittest.TextTestRunner(sys.__stderr__, verbosity=2).run(suite)
slicer.util.exit(0 if outcome.wasSuccessful() and outcome.testsRun else 1)
