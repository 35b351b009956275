"""Accepting, correcting or excluding a case. The tables follow, and every later run keeps the review."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..change.names import Names, listed
from ..errors import InputError
from ..progress import Progress, silent
from .folder import ACCEPTED, EXCLUDED, PENDING, Outcome, Positions, Review, Study, write_review
from .overview import write_overview
from .plan import Digests

_UNMOVED = 0.005  # mm; files round to less


def review_case(
    folder: Path | str,
    case: str,
    decision: str | None = None,
    *,
    note: str | None = None,
    reference_landmarks: Mapping[str, ArrayLike] | None = None,
    target_landmarks: Mapping[str, ArrayLike] | None = None,
    reset: bool = False,
    progress: Progress = silent,
) -> Study:
    """Record a decision ("accepted", "excluded" or "pending"), a note, or corrected landmarks.

    The landmarks are LPS points by name, on the first scan and on the target. Those that differ from the case's are
    added to its corrections, and the case is done again with them. `reset` forgets the earlier review.
    """
    if decision not in (None, PENDING, ACCEPTED, EXCLUDED):
        raise InputError(f"a decision is {ACCEPTED!r}, {EXCLUDED!r} or {PENDING!r}, not {decision!r}")
    study = Study.open(folder)
    names = [planned.case.name for planned in study.plan]
    if (name := Names(names).find(case)) is None:
        raise InputError(f"{folder}: has no case {case!r}; its cases are {listed(names)}")
    planned = study.plan[names.index(name)]
    outcome = study.outcome(planned)
    if not outcome.record and (decision == ACCEPTED or reference_landmarks or target_landmarks):
        raise InputError(f"{name} has no result to accept or correct: {outcome.reason}")

    review = Review(planned.scans_key) if reset else outcome.review
    corrections = dict(review.corrections)
    for role, given in (("reference", reference_landmarks), ("target", target_landmarks)):
        if given and (moved := _moved(outcome, role, given)):
            corrections[role] = corrections.get(role, {}) | moved
    review = replace(
        review,
        decision=decision or review.decision,
        note=review.note if note is None else note,
        corrections=corrections,
    )
    if outcome.record and corrections != outcome.review.corrections:
        from .work import Workshop

        task = Digests().task(planned.case, study.settings)
        if task.inputs_key != planned.inputs_key:
            raise InputError(f"the files of {name} have changed since it was done; run the study again first")
        Workshop().run(task, corrections, study.folder, progress)
    write_review(study.folder, name, review)
    write_overview(study)
    return study


def _moved(outcome: Outcome, role: str, given: Mapping[str, ArrayLike]) -> Positions:
    assert outcome.record
    if role not in outcome.record.points:
        raise InputError("a transfer is corrected on its target, not on its reference")
    delivered, moved = outcome.record.points[role], Positions()
    partners = Names(delivered).partners(given)
    for label, position in given.items():
        point = np.asarray(position, float)
        if not np.isfinite(point).all():
            continue
        if (name := partners.get(label)) is None:
            raise InputError(f"the corrected point {label!r} is not among the landmarks of {outcome.case.name}")
        if (ours := delivered[name]) is None or np.linalg.norm(point - ours) > _UNMOVED:
            moved[name] = point.tolist()
    return moved
