"""Writing a change as files."""

from collections.abc import Sequence
from pathlib import Path

from ..files.images import write_transform
from ..files.landmarks import write_landmarks
from ..files.output import check_not_the_users, staged_folder
from ..report import REPORT_NAME, VERSION, files_listed_in, write_report
from .mesh import write_mesh
from .names import file_names, landmarks_of
from .page import change_page
from .result import Change, write_columns

PAGE_NAME, TRANSFORM_NAME = "change.html", "transform.tfm"
FIRST_LANDMARKS, LATER_LANDMARKS = "first_landmarks.mrk.json", "later_landmarks.mrk.json"
_REGIONS = "regions"
CHANGE_NAMES = (
    *("landmarks.csv", "segments.csv", "measurements.csv"),
    *(_REGIONS, FIRST_LANDMARKS, LATER_LANDMARKS, PAGE_NAME, REPORT_NAME),
)


def save_change(
    change: Change, folder: Path | str, patient: str = "", *, replace: bool = False, inputs: Sequence[Path] = ()
) -> None:
    """Write the tables, the page, and each region's transform and surfaces: all of them or none."""
    earlier = files_listed_in(Path(folder))
    if _REGIONS not in earlier:
        check_not_the_users(folder, [_REGIONS], "result of change")
    with staged_folder(folder, replace=replace, inputs=inputs, names=[*earlier, REPORT_NAME]) as stage:
        write_change(change, stage, patient)


def write_change(change: Change, folder: Path, patient: str = "") -> None:
    """The same in a folder that is already staged."""
    for name, table in change.tables.items():
        write_columns(table.columns(), folder / f"{name}.csv")
    stems = file_names(region.superimposition.region for region in change.regions)
    for stem, region in zip(stems, change.regions, strict=True):
        (place := folder / _REGIONS / stem).mkdir(parents=True)
        write_transform(region.superimposition.to_transform(), place / TRANSFORM_NAME)
        for name, surface in zip(file_names(region.surfaces), region.surfaces.values(), strict=True):
            write_mesh(surface, place / f"{name}.vtk")
    if change.first_points:
        write_landmarks(landmarks_of(change.first_points), folder / FIRST_LANDMARKS)
        write_landmarks(landmarks_of(change.later_points), folder / LATER_LANDMARKS)
    (folder / PAGE_NAME).write_text(change_page(change, patient), encoding="utf-8")
    report = {
        "version": VERSION,
        "verdict": change.verdict,
        "reason": change.reason,
        "notes": change.notes,
        "frame": change.frame.name,
        "first_lps_to_frame": change.frame.matrix.tolist(),
        "regions": [region.superimposition.summary() for region in change.regions],
        "tables": {name: {"signs": table.signs, "rows": table.rows} for name, table in change.tables.items()},
        "files": sorted(path.name for path in folder.iterdir()),
    }
    write_report(report, folder / REPORT_NAME)
