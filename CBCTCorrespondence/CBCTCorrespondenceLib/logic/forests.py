"""What a forest file holds, and making one from scans."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import slicer
from cbct_correspondence.archive import read_archive
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.faults import naming
from cbct_correspondence.files.output import check_output
from cbct_correspondence.methods import FORMAT_VERSION, MIXED_METRIC, OBLIQUE, SHIPPED_PATH, VARIANTS

from ..i18n import _
from ..worker import forestJobs
from .packages import installMissing
from .reference import checkScan
from .spaces import ScanSpace
from .steps import Steps
from .volumes import lend
from .workerProcess import worker

Scan: TypeAlias = slicer.vtkMRMLScalarVolumeNode | str | os.PathLike[str]


@dataclass(frozen=True)
class ForestFacts:
    path: Path
    method: str
    treeCount: int
    scanCount: int
    updatable: bool

    @property
    def description(self) -> str:
        kind = {OBLIQUE: _("Oblique forest"), MIXED_METRIC: _("Mixed-metric forest")}[self.method]
        return _("{kind}; trees: {trees}; scans: {scans}").format(kind=kind, trees=self.treeCount, scans=self.scanCount)

    @property
    def whyNotUpdatable(self) -> str | None:
        if self.method == MIXED_METRIC:
            return _("A mixed-metric forest cannot be updated. Train it again, on all of its scans.")
        if not self.updatable:
            return _("This forest was saved without what an update needs, to keep it small. Train your own.")
        return None


def factsOf(forest: str | Path | None = None) -> ForestFacts:
    """Of a file, or of the shipped forest. `Forest.load` would need numba, which Slicer's own process lacks."""
    path = Path(forest or SHIPPED_PATH).absolute()
    if not os.path.isfile(path):
        raise InputError(_("{path}: no such forest file").format(path=forest))
    return _readFacts(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _readFacts(path: Path, modified: int) -> ForestFacts:
    with read_archive(path, "forest", FORMAT_VERSION) as (header, arrays):
        method, scanCount = VARIANTS[header["variant"]], int(header["scan_count"])
        return ForestFacts(path, method, len(arrays["roots"]), scanCount, "moments" in arrays)


def learnSteps(
    scene: slicer.vtkMRMLScene,
    scans: Sequence[Scan],
    output: str | Path,
    *,
    method: str = OBLIQUE,
    base: ForestFacts | None = None,
    replace: bool = False,
) -> Steps[ForestFacts]:
    """Train a forest, or update `base`. The file is written last, so a cancelled run leaves nothing."""
    output, scans = Path(output).absolute(), list(dict.fromkeys(scans))
    paths = [Path(scan).absolute() for scan in scans if isinstance(scan, str | os.PathLike)]
    volumes = [scan for scan in scans if not isinstance(scan, str | os.PathLike)]
    if base and base.whyNotUpdatable:
        raise InputError(base.whyNotUpdatable)
    _checkOutput(output, replace, [*paths, *([base.path] if base else [])])
    yield from installMissing()
    for volume in volumes:
        checkScan(scene, volume, _("Each scan"))
    lent = [lend(ScanSpace.of(volume)) for volume in volumes]
    yield from worker.run(forestJobs.learn, lent, paths, method, base and base.path, output)
    return factsOf(output)


def _checkOutput(output: Path, replace: bool, inputs: Sequence[Path]) -> None:
    """Before the long part."""
    if output.suffix.lower() != ".npz" or output.is_dir():
        raise InputError(_("{path}: a forest needs a file whose name ends in .npz").format(path=output))
    check_output(output.parent, [output.name], replace=True, inputs=inputs)
    if output.exists() and not replace:
        raise InputError(_("{path}: exists already; choose another name, or pass replace=True").format(path=output))
    with naming(output.parent), tempfile.TemporaryFile(dir=next(filter(Path.exists, output.parents))):
        pass
