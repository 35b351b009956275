"""Where the extension's files are."""

import os
import sys
from pathlib import Path

MODULE_FOLDER = Path(__file__).resolve().parents[2]
RESOURCES = MODULE_FOLDER / "Resources"
WORKER_ENTRY = MODULE_FOLDER / "CBCTCorrespondenceLib" / "worker" / "__main__.py"
PACKAGES_VARIABLE = "CBCT_CORRESPONDENCE_PACKAGES"


def packagesFolder() -> Path:
    """The private folder for the packages that Slicer lacks. Only the worker imports from it."""
    parent = Path(os.environ.get(PACKAGES_VARIABLE) or MODULE_FOLDER / ".packages")
    return parent.absolute() / f"cbct-{sys.implementation.cache_tag}"
