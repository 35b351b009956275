"""Jobs on a study's folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cbct_correspondence as engine
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.images import read_scan
from cbct_correspondence.files.labels import read_labels
from cbct_correspondence.progress import Progress
from cbct_correspondence.segments import Segment
from cbct_correspondence.study.folder import Study
from cbct_correspondence.study.plan import CHANGE, Digests

from .values import Voxels


@dataclass(frozen=True, eq=False)
class CaseScans:
    """By role: the "target", and for change the "reference". The segments are a transfer's, on its target."""

    scans: dict[str, Voxels]
    segments: Sequence[Segment]


def run(progress: Progress, cases: str, output: str, reference: str | None, options: dict[str, Any]) -> None:
    engine.run_study(cases, output, reference, progress=progress, **options)


def review(progress: Progress, folder: Path, case: str, decision: str | None, corrections: dict[str, Any]) -> None:
    progress("Saving the review", 0)
    landmarks = {f"{role}_landmarks": points for role, points in corrections.items()}
    engine.review_case(folder, case, decision, progress=progress, **landmarks)


def read(progress: Progress, folder: Path, name: str) -> CaseScans:
    progress("Reading the scans", 0)
    study = Study.open(folder)
    planned = next(planned for planned in study.plan if planned.case.name == name)
    if Digests().task(planned.case, study.settings).scans_key != planned.scans_key:
        raise InputError(f"The scans of {name} have changed since it was done; run the study again first")
    sources = {"reference": planned.case.reference} if study.settings.job == CHANGE else {}
    scans = {
        role: Voxels.of(read_scan(source.scan_file, source.series))
        for role, source in (sources | {"target": planned.case.target}).items()
    }
    labels = next(study.folder_of(name).glob("labels.*"), None)
    return CaseScans(scans, read_labels(labels).segments if labels else [])
