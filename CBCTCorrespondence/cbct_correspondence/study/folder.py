"""A study's folder: its plan, each case's record, and the reviews."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from ..errors import InputError
from ..files.output import staged_file
from .plan import Case, Settings, digest_of

VERSION = 1
PLAN_NAME, RECORD_NAME, THUMBNAIL_NAME = "study.json", "case.json", "thumbnail.jpg"
CASES, REVIEWS, SHAPES = "cases", "reviews", "shapes"
PENDING, ACCEPTED, EXCLUDED = "pending", "accepted", "excluded"

Positions = dict[str, list[float] | None]
Corrections = dict[str, Positions]
"""The points that the user moved, in LPS, on the "reference" and on the "target"."""


@dataclass(frozen=True)
class Review:
    """What the user made of a case, whose scans had this key."""

    scans_key: str
    decision: str = PENDING
    note: str = ""
    corrections: Corrections = field(default_factory=dict)


@dataclass(frozen=True)
class Record:
    """A finished case. It arrives in the case's folder after all of `files`."""

    inputs_key: str
    corrections_key: str
    verdict: str
    reason: str
    expected_error_mm: float | None
    points: Corrections  # All of them, as delivered
    files: list[str]
    cut_shapes: list[str]  # Files of meshes that reach beyond the scan


@dataclass(frozen=True)
class Planned:
    """A case as the last run left it: with the keys of its files, or with why it failed."""

    case: Case
    scans_key: str = ""
    inputs_key: str = ""
    failure: str = ""


@dataclass(frozen=True)
class Outcome:
    """How a case stands. Without a record it has failed, or is waiting for a run."""

    case: Case
    record: Record | None
    review: Review
    failure: str

    @property
    def status(self) -> str:
        return "done" if self.record else "failed" if self.failure else "waiting"

    @property
    def verdict(self) -> str:
        return self.record.verdict if self.record else self.status

    @property
    def reason(self) -> str:
        return self.record.reason if self.record else self.failure or "Run the study again to finish this case."

    @property
    def counts(self) -> bool:
        """Whether it goes into the tables."""
        return bool(self.record) and self.review.decision != EXCLUDED

    @property
    def urgency(self) -> tuple[bool, int, float]:
        """Sorts the doubtful cases first, and the excluded ones last."""
        rank = ["doubtful", "failed", "waiting", "good"].index(self.verdict)
        return self.review.decision == EXCLUDED, rank, -((self.record and self.record.expected_error_mm) or 0)


@dataclass(frozen=True)
class Study:
    """The folder of a study, and its plan."""

    folder: Path
    settings: Settings
    plan: list[Planned]

    @classmethod
    def open(cls, folder: Path | str) -> Self:
        path = Path(folder, PLAN_NAME)
        if not path.is_file():
            raise InputError(f"{folder}: is not the folder of a study: it has no {PLAN_NAME}")
        stored = _read(path)
        try:
            plan = [Planned(**item | {"case": Case.restored(item["case"])}) for item in stored["plan"]]
            return cls(Path(folder).absolute(), Settings.restored(stored["settings"]), plan)
        except (KeyError, TypeError):
            raise InputError(f"{path}: is damaged") from None

    def write_plan(self, path: Path) -> None:
        write_json({"settings": asdict(self.settings), "plan": list(map(asdict, self.plan))}, path)

    def folder_of(self, name: str) -> Path:
        return self.folder / CASES / name

    def outcome(self, planned: Planned) -> Outcome:
        review = read_review(self.folder, planned.case.name, planned.scans_key)
        record = None if planned.failure else read_record(self.folder_of(planned.case.name))
        current = record and is_current(record, planned.inputs_key, review.corrections)
        return Outcome(planned.case, record if current else None, review, planned.failure)

    def outcomes(self) -> list[Outcome]:
        return list(map(self.outcome, self.plan))


def is_current(record: Record, inputs_key: str, corrections: Corrections) -> bool:
    return (record.inputs_key, record.corrections_key) == (inputs_key, digest_of(corrections))


def read_record(folder: Path) -> Record | None:
    """None unless the case is finished and whole."""
    try:
        record = Record(**_read(folder / RECORD_NAME))
    except (OSError, InputError, TypeError):
        return None
    return record if all((folder / name).is_file() for name in record.files) else None


def read_review(study: Path, name: str, scans_key: str) -> Review:
    """Reviews are filed by the scans too: that of an earlier scan is kept, but not applied to a new one."""
    path = _review_path(study, name, scans_key)
    try:
        return Review(**_read(path)) if path.exists() else Review(scans_key)
    except TypeError:
        raise InputError(f"{path}: is damaged") from None


def write_review(study: Path, name: str, review: Review) -> None:
    with staged_file(_review_path(study, name, review.scans_key), replace=True) as path:
        write_json(asdict(review), path)


def write_json(content: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps({"version": VERSION, **content}, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def remove_unfinished(study: Path) -> None:
    """What a killed run left behind."""
    for pattern in (".unfinished-*", f"{CASES}/.unfinished-*", f"{CASES}/*/.unfinished-*"):
        for leftover in study.glob(pattern):
            shutil.rmtree(leftover, ignore_errors=True)


def _review_path(study: Path, name: str, scans_key: str) -> Path:
    return study / REVIEWS / f"{name}.{scans_key[:12] or 'unread'}.json"


def _read(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
        version = stored.pop("version")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path}: is damaged") from None
    if version != VERSION:
        raise InputError(f"{path}: has version {version!r}; this program reads version {VERSION}")
    return stored
