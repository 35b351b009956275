"""A reference as users give it: a scan with files of labels and landmarks, or a template."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import SimpleITK as sitk

from .carried_landmarks import check_landmarks_lie_on
from .errors import InputError
from .files.faults import naming
from .files.images import read_scan
from .files.labels import Labels, read_labels
from .files.landmarks import Landmarks, read_landmarks
from .files.template import is_template, open_template
from .grid import Grid
from .segments import Segment, check_segments_lie_on

if TYPE_CHECKING:
    from . import PreparedScan


@dataclass(frozen=True, eq=False)
class Reference:
    """A scan and what is to be carried from it. `sources` are the files that it came from, the scan first."""

    scan: "sitk.Image | PreparedScan"
    labels: Labels | None
    landmarks: Landmarks | None
    sources: Sequence[Path]

    @property
    def segments(self) -> Sequence[Segment]:
        return self.labels.segments if self.labels else []

    def prepared(self) -> Self:
        """The same reference, with the work that does not depend on the target done."""
        from . import prepare

        with naming(self.sources[0]):
            return replace(self, scan=prepare(self.scan)) if isinstance(self.scan, sitk.Image) else self


def read_reference(
    path: Path | str,
    labels: Path | str | None = None,
    landmarks: Path | str | None = None,
    *,
    series: int | None = None,
    coordinates: str | None = None,
) -> Reference:
    """Read a scan or a template. `labels` and `landmarks` take the place of a template's own."""
    path, named_lists = Path(path), {}
    if is_template(path):
        template = open_template(path)
        path, labels, named_lists = template.scan, labels or template.segments, template.markups
    lists = {"": Path(landmarks)} if landmarks else named_lists
    given = {name: read_landmarks(file, coordinates) for name, file in lists.items()}
    if landmarks and not given[""].points:
        raise InputError(f"{landmarks}: holds no landmarks")
    found_labels = read_labels(labels) if labels else None
    scan = read_scan(path, series)

    if labels and found_labels:
        with naming(labels):
            check_segments_lie_on(found_labels.segments, Grid.of(scan))
    joined = given.get("") if landmarks else _joined(given)
    if joined:
        with naming(landmarks or path.parent):
            check_landmarks_lie_on(joined, Grid.of(scan))
    return Reference(scan, found_labels, joined, [path, *([Path(labels)] if labels else []), *lists.values()])


def _joined(lists: dict[str, Landmarks]) -> Landmarks | None:
    markups = [{"name": name} | markup for name, landmarks in lists.items() for markup in landmarks.markups]
    return Landmarks(markups) if markups else None
