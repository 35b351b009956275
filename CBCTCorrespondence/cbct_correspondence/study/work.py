"""Doing one case."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import SimpleITK as sitk

from ..change.baseline import Baseline
from ..change.frame import PlaneLandmarks, read_orientation
from ..change.names import NOWHERE, Names, Points, points_of
from ..change.output import write_change
from ..errors import InputError
from ..files.faults import naming
from ..files.images import read_scan
from ..files.landmarks import Landmarks, read_landmarks
from ..files.markups_json import control_point, point_list
from ..files.output import staged_folder
from ..forest import Forest
from ..pipeline import match, prepare
from ..progress import Progress, silent
from ..reference import Reference, read_reference
from ..report import files_listed_in
from ..transfer_job import transfer, write_transfer
from .folder import CASES, RECORD_NAME, SHAPES, THUMBNAIL_NAME, Corrections, Positions, Record, write_json
from .plan import CHANGE, Source, Task, digest_of
from .shapes import Shapes
from .thumbnails import change_thumbnail, transfer_thumbnail

T = TypeVar("T")


class Workshop:
    """Holds one template and one reference, prepared, for as long as the cases that come use them."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[object, Any]] = {}

    def read(self, role: str, source: Source, key: str, coordinates: str | None) -> Reference:
        def prepared() -> Reference:
            files = source.scan, source.labels or None, source.landmarks or None
            return read_reference(*files, series=source.series, coordinates=coordinates).prepared()

        return self._kept(role, (key, coordinates), prepared)

    def template(self, task: Task) -> Reference | None:
        source = task.settings.template
        return self.read("template", source, task.template_key, task.settings.coordinates) if source else None

    def reference(self, task: Task) -> Reference:
        return self.read("reference", task.case.reference, task.reference_key, task.settings.coordinates)

    def forest(self, task: Task) -> Forest:
        path = task.settings.forest
        return self._kept("forest", task.forest_key, lambda: Forest.load(path) if path else Forest.shipped())

    def run(
        self,
        task: Task,
        corrections: Corrections,
        study: Path,
        progress: Progress = silent,
        read: Callable[[], sitk.Image] | None = None,
    ) -> None:
        """Write the case's folder, whole or not at all. `read` gives its target, if that is being read already."""
        case, folder = task.case, study / CASES / task.case.name
        progress("Reading the scans", 0.0)
        target = read() if read else read_target(task)
        forest = self.forest(task)
        names = {SHAPES, *files_listed_in(folder)}
        inputs = [*asdict(case.reference).values(), *asdict(case.target).values(), *case.regions, case.orientation]
        sources = [name for name in inputs if name and isinstance(name, str)]
        with staged_folder(folder, replace=True, inputs=sources, names=[*sorted(names), RECORD_NAME]) as stage:
            job = self._change if task.settings.job == CHANGE else self._transfer
            found = job(task, target, forest, corrections, stage, progress)
            files = sorted(path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file())
            keys = {"inputs_key": task.inputs_key, "corrections_key": digest_of(corrections), "files": files}
            write_json(asdict(replace(found, **keys)), stage / RECORD_NAME)  # type: ignore[arg-type]

    def _transfer(
        self, task: Task, target: sitk.Image, forest: Forest, corrections: Corrections, stage: Path, progress: Progress
    ) -> Record:
        reference = self.reference(task)
        own = _as_constraints(reference.landmarks, _own_points(task, corrections, points_of(reference.landmarks)))
        name = task.case.target.scan
        result = transfer([reference], target, forest=forest, corrections=own, name=name, progress=progress)
        write_transfer(result, stage)
        points, segments = points_of(result.landmarks), result.labels.segments if result.labels else []
        (stage / THUMBNAIL_NAME).write_bytes(transfer_thumbnail(target, segments, points))
        cut = []
        if task.settings.shapes:
            shapes = self._kept("shapes", task.reference_key, lambda: Shapes.of(reference))
            cut = shapes.carried(result.correspondences[0]).write(points, stage, task.case.name)
        report = result.report
        error = _mean_error(report["landmarks"] or report["segments"])
        return Record("", "", report["verdict"], report["reason"], error, {"target": _stored(points)}, [], cut)

    def _change(
        self, task: Task, target: sitk.Image, forest: Forest, corrections: Corrections, stage: Path, progress: Progress
    ) -> Record:
        case, settings, template = task.case, task.settings, self.template(task)
        key = task.template_key, task.reference_key, settings.coordinates, forest
        baseline = self._kept("baseline", key, lambda: Baseline.of(self.reference(task), template, forest))
        baseline = baseline.with_points(_restored(corrections.get("reference", {})))
        with naming(case.target.scan):
            later = prepare(target)
        planes = PlaneLandmarks(settings.frankfort, settings.midsagittal)
        change = baseline.change(
            later,
            [baseline.region(name) for name in case.regions]
            or [segment for segment in baseline.segments if segment.mask.any()],
            forest,
            later_landmarks=_own_points(task, corrections, baseline.points),
            orientation=read_orientation(case.orientation) if case.orientation else planes,
            measurements=settings.measurements,
            progress=progress,
        )
        write_change(change, stage, case.patient)
        (stage / THUMBNAIL_NAME).write_bytes(change_thumbnail(change))
        cut = []
        if settings.shapes and template and baseline.template_match:
            shapes = self._kept("shapes", task.template_key, lambda: Shapes.of(template))
            first = shapes.carried(baseline.template_match)
            onwards = first.carried(match(baseline.scan, later, forest, labels=baseline.segments))
            for visit, carried, at in (("first", first, change.first_points), ("later", onwards, change.later_points)):
                cut += carried.write(at, stage, f"{case.name}-{visit}")
        error = _mean_error((change.tables.get("landmarks") or change.tables["segments"]).rows)
        points = {"reference": _stored(change.first_points), "target": _stored(change.later_points)}
        return Record("", "", change.verdict, change.reason, error, points, [], cut)

    def _kept(self, role: str, key: object, make: Callable[[], T]) -> T:
        if role not in self._held or self._held[role][0] != key:
            self._held.pop(role, None)  # Before the next one is read.
            self._held[role] = key, make()
        return self._held[role][1]


def read_target(task: Task) -> sitk.Image:
    return read_scan(task.case.target.scan, task.case.target.series)


def _own_points(task: Task, corrections: Corrections, names: Collection[str]) -> Points:
    """The user's points on the target, spelt as in `names`: the case's own file, and over it the review's."""
    path = task.case.target.landmarks
    own = points_of(read_landmarks(path, task.settings.coordinates)) if path else {}
    return Names(names).respelt(own) | _restored(corrections.get("target", {}))


def _as_constraints(landmarks: Landmarks | None, own: Points) -> Landmarks | None:
    """With the reference's labels in its order, so that repeated ones pair as they should."""
    if not own:
        return None
    names = points_of(landmarks)
    if not landmarks or not names.keys() & own.keys():
        raise InputError("none of the target's own landmarks is named as one of the reference's")
    labels = [label for kind, label, _ in landmarks.keys if kind == "Fiducial"]
    positions = map(own.get, names)
    return Landmarks([point_list([control_point(*pair) for pair in zip(labels, positions, strict=True)])])


def _mean_error(rows: list[dict[str, Any]]) -> float | None:
    errors = [row["expected_error_mm"] for row in rows if row["expected_error_mm"] is not None]
    return round(float(np.mean(errors)), 3) if errors else None


def _stored(points: Mapping[str, np.ndarray]) -> Positions:
    return {name: point.tolist() if np.isfinite(point).all() else None for name, point in points.items()}


def _restored(positions: Positions) -> Points:
    return {name: np.array(point) if point else NOWHERE for name, point in positions.items()}
