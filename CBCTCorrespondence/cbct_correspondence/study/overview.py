"""What is written over all cases: the summary, the page of thumbnails, the long table and the shapes."""

import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element

from ..change.markup import document, image, tag
from ..change.output import PAGE_NAME
from ..change.page import VALIDATION
from ..change.result import Table
from ..files.output import staged_folder
from ..files.spreadsheet import write_rows
from ..report import REPORT_NAME
from .folder import CASES, EXCLUDED, PENDING, PLAN_NAME, SHAPES, THUMBNAIL_NAME, Outcome, Study
from .plan import CHANGE, Settings

SUMMARY_NAME, OVERVIEW_NAME = "summary.csv", "index.html"
LONG_TABLES = {"change": "change.csv", "transfer": "landmarks.csv"}

_ORDER = "; pitch, roll, then yaw, about the centroid"
_POSITIVE = {
    "right_mm": "towards the patient's right",
    "anterior_mm": "anterior",
    "superior_mm": "superior",
    "pitch_deg": f"front up{_ORDER}",
    "roll_deg": f"right side down{_ORDER}",
    "yaw_deg": f"front to the patient's left{_ORDER}",
    "change": "after minus before",
}
_QUANTITIES = {"total_mm", *_POSITIVE, "volume_before_mm3", "volume_after_propagated_mm3", "before", "after"}
_CASE_COLUMNS = ["patient", "case", "verdict", "review"]
_CHANGE_COLUMNS = "region kind name quantity value unit expected_error_mm first_point later_point note frame positive"
_TRANSFER_COLUMNS = "landmark status l p s expected_error_mm"


def overview_names(*plans: Settings) -> list[str]:
    """What is written over all cases under any of these settings."""
    names = {LONG_TABLES[plan.job] for plan in plans} | {SHAPES for plan in plans if plan.shapes}
    return [*sorted(names), OVERVIEW_NAME, SUMMARY_NAME]


def write_overview(study: Study) -> None:
    """From the cases as they stand. The plan is saved with it."""
    outcomes, change = study.outcomes(), study.settings.job == CHANGE
    counted = [outcome for outcome in outcomes if outcome.counts]
    names = overview_names(Study.open(study.folder).settings, study.settings)
    with staged_folder(study.folder, replace=True, names=names) as stage:
        study.write_plan(stage / PLAN_NAME)
        write_rows(stage / SUMMARY_NAME, _summary(outcomes))
        (stage / OVERVIEW_NAME).write_text(_page(study, outcomes), encoding="utf-8")
        header = _CASE_COLUMNS + (_CHANGE_COLUMNS if change else _TRANSFER_COLUMNS).split()
        write_rows(stage / LONG_TABLES[study.settings.job], chain([header], _long_rows(study, counted)))
        if study.settings.shapes:
            _gather_shapes(study, counted, stage)


def tally(outcomes: Sequence[Outcome]) -> str:
    counts = Counter(EXCLUDED if outcome.review.decision == EXCLUDED else outcome.verdict for outcome in outcomes)
    parts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items()))
    return f"{len(outcomes)} case{'s' * (len(outcomes) != 1)}: {parts}."


def _corrected(outcome: Outcome) -> int:
    return sum(map(len, outcome.review.corrections.values()))


def _summary(outcomes: Sequence[Outcome]) -> Iterator[list[Any]]:
    figures = ["expected_error_mm", "missing_landmarks", "corrected_landmarks", "cut_shapes"]
    yield ["case", "patient", "status", "verdict", "reason", "review", "note", *figures, "scan"]
    for outcome in outcomes:
        case, record, review = outcome.case, outcome.record, outcome.review
        values: list[Any] = [""] * 4
        if record:
            missing = sum(point is None for point in record.points["target"].values())
            values = [_cell(record.expected_error_mm), missing, _corrected(outcome), len(record.cut_shapes)]
        judged = [record.verdict if record else "", outcome.reason, review.decision, review.note]
        yield [case.name, case.patient, outcome.status, *judged, *values, Path(case.target.scan).name]


def _long_rows(study: Study, outcomes: Sequence[Outcome]) -> Iterator[list[Any]]:
    """One case's report is in memory at a time."""
    for outcome in outcomes:
        report = json.loads((study.folder_of(outcome.case.name) / REPORT_NAME).read_bytes())
        for row in _change_rows(report) if study.settings.job == CHANGE else _transfer_rows(report):
            yield [outcome.case.patient, outcome.case.name, outcome.verdict, outcome.review.decision, *map(_cell, row)]


def _transfer_rows(report: dict[str, Any]) -> Iterator[list[Any]]:
    for entry in report["landmarks"]:
        yield [entry["label"], entry["status"], *(entry["position_lps"] or [None] * 3), entry["expected_error_mm"]]


def _change_rows(report: dict[str, Any]) -> Iterator[list[Any]]:
    for name, stored in report["tables"].items():
        table, kind = Table(stored["rows"], report["frame"], stored["signs"]), name.removesuffix("s")
        for row in table.rows:
            for key in (key for key in row if key in _QUANTITIES):
                stem, _, unit = key.rpartition("_")
                yield [
                    *(row["region"], kind, row[kind], table.heading(stem or key), row[key], row.get("unit", unit)),
                    row.get("expected_error_mm") if unit == "mm" else None,
                    *map(row.get, ("first_point", "later_point", "note")),
                    *(table.frame, _POSITIVE.get(key)),
                ]


def _cell(value: Any) -> Any:
    return "" if value is None else value


def _gather_shapes(study: Study, outcomes: Sequence[Outcome], stage: Path) -> None:
    """A folder for each structure, and for each segment the list of its whole meshes that SlicerSALT takes."""
    whole = defaultdict(list)
    for outcome in outcomes:
        assert outcome.record
        for name in (name for name in outcome.record.files if name.startswith(f"{SHAPES}/")):
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(study.folder_of(outcome.case.name) / name, stage / name)
            if name.endswith(".vtk") and name not in outcome.record.cut_shapes:
                is_later = study.settings.job == CHANGE and name.endswith("-later.vtk")
                whole[Path(name).parent].append([(study.folder / name).as_posix(), int(is_later)])
    for folder, rows in whole.items():
        write_rows(stage / f"{folder}.csv", [["VTK Files", "Group"], *rows])


def _page(study: Study, outcomes: Sequence[Outcome]) -> str:
    change = study.settings.job == CHANGE
    cards = (_card(study, outcome) for outcome in sorted(outcomes, key=lambda outcome: outcome.urgency))
    return document(
        "Study of change" if change else "Study of transfers",
        [
            tag("p", tally(outcomes), " The doubtful ones come first."),
            tag("p", VALIDATION if change else "This is research software, not a medical device.", kind="small"),
            tag("div", *cards, kind="cases"),
        ],
    )


def _card(study: Study, outcome: Outcome) -> Element:
    name, record, review = outcome.case.name, outcome.record, outcome.review
    linked = record and study.settings.job == CHANGE
    error = record and record.expected_error_mm
    facts = [
        f"Expected error {error:.2f} mm." if error else "",
        f"{review.decision.capitalize()}." * (review.decision != PENDING),
        f"Landmarks corrected: {_corrected(outcome)}." * bool(_corrected(outcome)),
        review.note,
    ]
    return tag(
        "figure",
        tag("h3", tag("a", name, href=quote(f"{CASES}/{name}/{PAGE_NAME}")) if linked else name),
        image((study.folder_of(name) / THUMBNAIL_NAME).read_bytes(), name) if record else None,
        tag("figcaption", tag("strong", f"{outcome.verdict.capitalize()}. "), " ".join([outcome.reason, *facts])),
        kind=EXCLUDED if review.decision == EXCLUDED else outcome.verdict,
    )
