"""Jobs that train and update forests."""

import re
from collections.abc import Sequence
from pathlib import Path

import cbct_correspondence as engine
import SimpleITK as sitk
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.output import staged_file
from cbct_correspondence.progress import Progress

from .values import Voxels

_received: list[tuple[str, sitk.Image]] = []


def receive(progress: Progress, position: int, scan: Voxels) -> None:
    """The scene's scans come one at a time: a single message would hold them all twice over."""
    _received[position:] = [(scan.name, scan.grid.image(scan.array))]


def learn(progress: Progress, count: int, paths: Sequence[Path], method: str, base: Path | None, output: Path) -> None:
    """Train on the `count` scans just received and those in `paths`; with a `base`, update that forest instead."""
    received, _received[:] = _received[:count], []
    scans = [*(image for _name, image in received), *paths]
    try:
        if base:
            forest = engine.update(base, scans, progress=progress)
        else:
            forest = engine.train(scans, method, progress=progress)
    except InputError as error:  # The engine knows an image only by its number.
        raise InputError(re.sub(r"^scan (\d+)(?=:)", lambda at: received[int(at[1]) - 1][0], str(error))) from None
    progress("Saving the forest", 1)
    with staged_file(output, replace=True) as path:
        forest.save(path)
