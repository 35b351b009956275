"""How far a transfer can be trusted. The report names no input file, as names may identify a patient."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .carried_landmarks import UNMOVED, CarriedLandmarks
from .files.landmarks import Landmarks
from .files.markups_json import ControlPoint, control_point
from .segments import Segment

if TYPE_CHECKING:
    from . import Correspondence

VERSION = 1
REPORT_NAME = "report.json"
Report = dict[str, Any]


def build_report(
    correspondences: Sequence["Correspondence"],
    segment_lists: Sequence[Sequence[Segment]],
    segments: Sequence[Segment],
    landmarks: CarriedLandmarks | None,
) -> Report:
    """`segment_lists` are the references' segments, and `segments` what became of them."""
    verdicts = [{"verdict": mapping.verdict, "reason": mapping.reason} for mapping in correspondences]
    return {
        "version": VERSION,
        **_overall(verdicts),
        "references": verdicts,
        "segments": _segment_entries(correspondences, segment_lists, segments),
        "landmarks": _landmark_entries(landmarks) if landmarks else [],
    }


def write_report(report: Report, path: Path) -> None:
    path.write_text(json.dumps(report, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def files_listed_in(folder: Path) -> list[str]:
    """The files and folders of an earlier result in `folder`, if there was one."""
    try:
        names = json.loads((folder / REPORT_NAME).read_bytes())["files"]
        return sorted({entry.name for entry in folder.iterdir()} & set(names) - {REPORT_NAME})
    except (OSError, ValueError, KeyError, TypeError):
        return []


def without_untouched(edited: Landmarks, folder: Path) -> Landmarks:
    """An edited result's points, with those unplaced that lie where the report in `folder` says that we put them.

    They followed an earlier correction, so a new match alone would take them for the user's.
    """
    try:
        entries = json.loads((folder / REPORT_NAME).read_bytes())["landmarks"]
        ours = {entry["label"]: entry["position_lps"] for entry in entries if entry["status"] == "transferred"}
    except (OSError, ValueError, KeyError, TypeError):
        return edited

    def checked(point: ControlPoint) -> ControlPoint:
        now, before = point["position"], ours.get(point["label"])
        return control_point(point["label"], None) if now and before and math.dist(now, before) < UNMOVED else point

    return Landmarks([part | {"controlPoints": list(map(checked, part["controlPoints"]))} for part in edited.markups])


def summary(report: Report) -> list[str]:
    """What a user must know before opening the results."""
    lines = [f"Verdict: {report['verdict']}. {report['reason']}"]
    for status in ("outside the target", "outside the reference"):
        if labels := [entry["label"] for entry in report["landmarks"] if entry["status"] == status]:
            lines.append(f"Marked as missing, {status}: {_some(labels)}")
    if cut := [entry["name"] for entry in report["segments"] if (entry["share_outside"] or 0) > 0.02]:
        lines.append(f"Cut by the edge of the target: {_some(cut)}")
    return lines


def _some(names: list[str]) -> str:
    shown = ", ".join("".join(filter(str.isprintable, name)) or "(unnamed)" for name in names[:10])
    return shown + (f" and {len(names) - 10} more" if len(names) > 10 else "")


def _overall(verdicts: list[dict[str, str]]) -> dict[str, str]:
    if len(verdicts) == 1:
        return verdicts[0]
    good = sum(entry["verdict"] == "good" for entry in verdicts)
    verdict = "good" if good > len(verdicts) / 2 else "doubtful"
    return {"verdict": verdict, "reason": f"{good} of {len(verdicts)} references match the target well."}


def _segment_entries(
    correspondences: Sequence["Correspondence"], segment_lists: Sequence[Sequence[Segment]], segments: Sequence[Segment]
) -> list[dict[str, Any]]:
    from .compute import in_parallel

    sources = [(mapping, part) for mapping, parts in zip(correspondences, segment_lists, strict=True) for part in parts]
    assessed = in_parallel(lambda pair: pair[0].assess_segment(pair[1]) if pair[1].mask.any() else None, sources)
    by_name = defaultdict(list)
    for (_, source), assessment in zip(sources, assessed, strict=True):
        by_name[source.name].append(assessment)
    entries = []
    for at, segment in enumerate(segments):
        found = list(filter(None, [assessed[at]] if len(sources) == len(segments) else by_name[segment.name]))
        entries.append(
            {
                "name": segment.name,
                "value": int(segment.value),
                "expected_error_mm": _median([item.expected_error_mm for item in found]),
                "share_outside": _median([item.share_outside for item in found]),
            }
        )
    return entries


def _landmark_entries(carried: CarriedLandmarks) -> list[dict[str, Any]]:
    return [
        {
            "label": point["label"],
            "status": status,
            "position_lps": [round(x, 3) for x in point["position"]] or None,
            "expected_error_mm": _figure(error),
        }
        for point, status, error in zip(
            carried.landmarks.points, carried.statuses, carried.expected_errors, strict=True
        )
    ]


def _median(values: list[float]) -> float | None:
    return _figure(float(np.median(values))) if values else None


def _figure(value: float) -> float | None:
    return round(float(value), 3) if math.isfinite(value) else None
