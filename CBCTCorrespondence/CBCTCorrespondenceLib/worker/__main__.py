"""The worker's entry. Its argument is the extension's private folder of packages."""

import os
import sys
from pathlib import Path

# The private packages go before Slicer's own, in this process only.
sys.path[:1] = [sys.argv[1], str(Path(__file__).parents[2])]
# Slicer's ITK plugins do not fit the ITK inside SimpleITK.
os.environ.pop("ITK_AUTOLOAD_PATH", None)

from CBCTCorrespondenceLib.worker.server import serve  # noqa: E402

serve()
