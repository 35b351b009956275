"""The whole of a transfer between files. The shell runs it once, and a batch once for each target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import SimpleITK as sitk

from .carried_landmarks import apply_corrections, carry_landmarks, check_landmarks_lie_on
from .errors import InputError
from .files.faults import naming
from .files.images import read_scan, write_image, write_transform
from .files.itk_guards import decimal_points
from .files.labels import SEGMENTATION_SUFFIX, Labels, write_labels
from .files.landmarks import Landmarks, read_landmarks, write_landmarks
from .files.output import staged_folder
from .files.seg_nrrd import write_segmentation
from .grid import Grid
from .progress import Progress, silent
from .reference import Reference
from .report import REPORT_NAME, Report, build_report, files_listed_in, without_untouched, write_report
from .segments import Segment

if TYPE_CHECKING:
    from . import Correspondence, Forest, PreparedScan

TRANSFORM_NAME, ERROR_MAP_NAME, UNMATCHED_NAME = "transform.h5", "expected_error.nrrd", "no_counterpart.seg.nrrd"
_UNMATCHED = {1: ("Only in the target", (1.0, 0.1, 0.8)), 2: ("Only in the reference", (0.0, 0.9, 1.0))}
_MATCHING = 0.85  # of the job's time


@dataclass(frozen=True, eq=False)
class Transfer:
    """What was carried to the target, with one correspondence for each reference."""

    correspondences: Sequence["Correspondence"]
    labels: Labels | None
    landmarks: Landmarks | None
    report: Report


def transfer_files(
    references: Sequence[Reference],
    target: Path | str,
    output: Path | str,
    *,
    forest: "Forest | Path | None" = None,
    series: int | None = None,
    scan: sitk.Image | None = None,
    corrections: Path | str | None = None,
    coordinates: str | None = None,
    replace: bool = False,
    progress: Progress = silent,
) -> Transfer:
    """Carry the references' labels and landmarks to the scan at `target`, and write the results in `output`.

    A reference that serves several calls should be `prepared()`. `corrections` is a landmark file on the target.
    `scan` is the target's image, if that has been read already.
    """
    progress("Reading the scans", 0.0)
    scan, constraints = read_scan(target, series) if scan is None else scan, None
    if corrections:
        constraints = without_untouched(read_landmarks(corrections, coordinates), Path(corrections).parent)
        with naming(corrections):
            if not any(reference.landmarks for reference in references):
                raise InputError("corrections need the reference's landmarks, which they are paired with by label")
            check_landmarks_lie_on(constraints, Grid.of(scan), "target")
    inputs = [source for reference in references for source in reference.sources]
    inputs += [Path(path) for path in (target, corrections, forest) if isinstance(path, Path | str)]
    expected = {*_result_names(references, Grid.of(scan)), *files_listed_in(Path(output))} - {REPORT_NAME}
    with staged_folder(output, replace=replace, inputs=inputs, names=[*sorted(expected), REPORT_NAME]) as stage:
        result = transfer(references, scan, forest=forest, corrections=constraints, name=str(target), progress=progress)
        progress("Writing the results", 0.95)
        write_transfer(result, stage)
    return result


def transfer(
    references: Sequence[Reference],
    target: sitk.Image,
    *,
    forest: "Forest | Path | None" = None,
    corrections: Landmarks | None = None,
    name: str = "the target",
    progress: Progress = silent,
) -> Transfer:
    """The transfer itself, in memory. Several references are fused. `name` stands for the target in messages."""
    _check_segments_pair_up(references)
    correspondences = _match_all(references, target, forest, name, progress)
    progress("Carrying labels and landmarks", _MATCHING)
    sets, corrected = [reference.landmarks for reference in references], None
    if corrections:
        correspondences, corrected = apply_corrections(correspondences, sets, corrections)
    carried = carry_landmarks(correspondences, sets, corrected) if any(sets) else None
    labels = _carry_labels(correspondences, references)
    segment_lists = [reference.segments for reference in references]
    report = build_report(correspondences, segment_lists, labels.segments if labels else [], carried)
    return Transfer(correspondences, labels, carried.landmarks if carried else None, report)


def write_transfer(result: Transfer, folder: Path) -> None:
    """Write a transfer's files in a staged folder. The transform and the two maps are the first reference's."""
    from .compute import together

    first, before = result.correspondences[0], set(folder.iterdir())

    def write_unmatched() -> None:
        unmatched = first.no_counterpart()
        marks, grid = sitk.GetArrayViewFromImage(unmatched), Grid.of(unmatched)
        kinds = [Segment(marks == value, grid, name, value, color) for value, (name, color) in _UNMATCHED.items()]
        write_segmentation(kinds, grid, folder / UNMATCHED_NAME)

    def write_carried() -> None:
        if labels := result.labels:
            write_labels(labels, first.target_grid, folder / f"labels{labels.suffix_on(first.target_grid)}")
        if landmarks := result.landmarks:
            write_landmarks(landmarks, folder / f"landmarks{landmarks.suffix}")

    with decimal_points():  # The locale is the whole process's.
        together(
            write_unmatched,
            write_carried,
            lambda: write_transform(first.to_transform(), folder / TRANSFORM_NAME),
            lambda: write_image(first.error_map(), folder / ERROR_MAP_NAME),
        )
    files = sorted(path.name for path in set(folder.iterdir()) - before)
    write_report(result.report | {"files": files}, folder / REPORT_NAME)


def _result_names(references: Sequence[Reference], target: Grid) -> list[str]:
    labels = [f"labels{reference.labels.suffix_on(target)}" for reference in references if reference.labels]
    landmarks = [f"landmarks{reference.landmarks.suffix}" for reference in references if reference.landmarks]
    return [*labels[:1], *landmarks[:1], TRANSFORM_NAME, ERROR_MAP_NAME, UNMATCHED_NAME, REPORT_NAME]


def _check_segments_pair_up(references: Sequence[Reference]) -> None:
    """Refuse what would leave segments unfused, or give two structures one value in a label image."""
    labelled = [reference for reference in references if reference.labels]
    names: dict[int, str] = {}
    for reference in labelled:
        first = labelled[0].labels
        assert first
        shared = {segment.name for segment in reference.segments} & {segment.name for segment in first.segments}
        clash = any(names.setdefault(segment.value, segment.name) != segment.name for segment in reference.segments)
        if not shared or (clash and first.suffix != SEGMENTATION_SUFFIX):
            raise InputError(
                f"{reference.sources[0]}: its segments are not named like the first reference's; "
                "they are paired by name, which in a label image is the value"
            )


def _match_all(
    references: Sequence[Reference], target: sitk.Image, forest: "Forest | Path | None", name: str, progress: Progress
) -> list["Correspondence"]:
    from . import Forest, match, prepare
    from .compute import together

    def prepared_target() -> "PreparedScan":
        with naming(name):
            return prepare(target)

    if isinstance(forest, Path):
        forest = Forest.load(forest)
    progress("Preparing the scans", 0.05)
    first, prepared = together(references[0].prepared, prepared_target)
    correspondences = []
    for at, reference in enumerate([first, *references[1:]]):

        def report(stage: str, done: float, at: int = at) -> None:
            progress(stage, 0.1 + (_MATCHING - 0.1) * (at + done) / len(references))

        scan = reference.prepared().scan
        with naming(f"{reference.sources[0]} and {name}"):
            correspondences.append(match(scan, prepared, forest, labels=reference.segments or None, progress=report))
    return correspondences


def _carry_labels(correspondences: Sequence["Correspondence"], references: Sequence[Reference]) -> Labels | None:
    sources = [(mapping, item.labels) for mapping, item in zip(correspondences, references, strict=True) if item.labels]
    if not sources:
        return None
    mapping, labels = sources[0]
    if len(sources) == 1:
        return replace(labels, segments=mapping.transfer_segments(labels.segments))
    from . import fuse_segments

    return replace(
        labels, segments=fuse_segments([pair[0] for pair in sources], [pair[1].segments for pair in sources])
    )
