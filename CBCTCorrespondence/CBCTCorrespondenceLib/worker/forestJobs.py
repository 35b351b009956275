"""Jobs that train and update forests."""

import re
from collections.abc import Sequence
from pathlib import Path

import cbct_correspondence as engine
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.faults import naming
from cbct_correspondence.files.output import staged_file
from cbct_correspondence.progress import Progress

from .lending import LentScan


def learn(
    progress: Progress, lent: Sequence[LentScan], paths: Sequence[Path], method: str, base: Path | None, output: Path
) -> None:
    """Train on the scene's scans and those in `paths`; with a `base`, update that forest instead."""
    scans = []
    for scan in lent:
        with naming(scan.name):
            scans.append(scan.image())
    try:
        if base:
            forest = engine.update(base, [*scans, *paths], progress=progress)
        else:
            forest = engine.train([*scans, *paths], method, progress=progress)
    except InputError as error:  # The engine knows an image only by its number.
        raise InputError(re.sub(r"^scan (\d+)(?=:)", lambda at: lent[int(at[1]) - 1].name, str(error))) from None
    progress("Saving the forest", 1)
    with staged_file(output, replace=True) as path:
        forest.save(path)
