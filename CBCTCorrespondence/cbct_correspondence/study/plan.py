"""What a study is to do. Paths are absolute strings, so that a plan can be stored, and sent to other machines."""

import glob
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from .. import __version__
from ..change.measurements import Measurement
from ..change.regions import is_region_file
from ..errors import InputError
from ..files.faults import naming
from ..files.template import is_template, open_template

TRANSFER, CHANGE = "transfer", "change"


@dataclass(frozen=True)
class Source:
    """A scan or a template, with what lies on it."""

    scan: str
    labels: str = ""
    landmarks: str = ""
    series: int | None = None

    @property
    def scan_file(self) -> Path:
        return open_template(self.scan).scan if is_template(self.scan) else Path(self.scan)

    def mapped(self, rename: Callable[[str], str]) -> Self:
        return replace(self, scan=rename(self.scan), labels=rename(self.labels), landmarks=rename(self.landmarks))


@dataclass(frozen=True)
class Case:
    """`name` is its folder's. For change, the reference is the first scan and the target the later one."""

    name: str
    patient: str
    reference: Source
    target: Source
    regions: Sequence[str] = ()
    orientation: str = ""

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        return replace(cls(**stored), reference=Source(**stored["reference"]), target=Source(**stored["target"]))


@dataclass(frozen=True)
class Settings:
    """What holds for all cases."""

    job: str
    template: Source | None = None
    forest: str = ""
    coordinates: str | None = None
    frankfort: Sequence[str] = ()
    midsagittal: Sequence[str] = ()
    measurements: Sequence[Measurement] = ()
    shapes: bool = False

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        template = stored["template"] and Source(**stored["template"])
        return replace(
            cls(**stored), template=template, measurements=[Measurement(**m) for m in stored["measurements"]]
        )


@dataclass(frozen=True)
class Task:
    """A case whose files are named by digests of their content, so that moving or copying them changes nothing."""

    case: Case
    settings: Settings
    forest_key: str
    template_key: str
    reference_key: str
    first_scan_key: str  # Without what lies on it
    scans_key: str  # A review holds for as long as this stays.
    inputs_key: str  # A result holds for as long as this and the corrections stay.


class Digests:
    """Reads each file once."""

    def __init__(self) -> None:
        self._known = {"": ""}

    def task(self, case: Case, settings: Settings) -> Task:
        if not (case.reference.scan and case.target.scan):
            raise InputError("its row lacks a scan")
        template = settings.template and settings.template.mapped(self._of)
        first, later = case.reference.mapped(self._of), case.target.mapped(self._of)
        regions = [self._of(name) + Path(name).name if is_region_file(name) else name for name in case.regions]
        unnamed = Case("", case.patient, first, later, regions, self._of(case.orientation))
        common = replace(settings, template=template, forest=self._of(settings.forest))
        # A landmark corrected on a target stays right whatever the reference is.
        scans = [(item.scan, item.series) for item in ((first, later) if settings.job == CHANGE else (later,))]
        inputs = [__version__, asdict(unnamed), asdict(common)]
        keys = common.forest, repr(template), repr(first), (first.scan, first.series), scans, inputs
        return Task(case, settings, *map(digest_of, keys))

    def _of(self, name: str) -> str:
        if name not in self._known:
            with naming(name):
                self._known[name] = digest_of(sorted(map(_content, _files(Path(name)))))
        return self._known[name]


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        inner = (file for file in path.rglob("*") if file.is_file())
        return [file for file in inner if not any(part.startswith(".") for part in file.relative_to(path).parts)]
    detached = path.suffix.lower() in (".mhd", ".nhdr")
    return [path, *(path.parent.glob(f"{glob.escape(path.stem)}.*raw*") if detached else ())]


def _content(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
