"""Running a study, from its start or from where it stopped."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from dataclasses import replace as changed
from pathlib import Path
from typing import TYPE_CHECKING

from ..change.measurements import Measurement, with_standard
from ..change.regions import find_region, is_region_file
from ..errors import InputError
from ..files.itk_guards import decimal_points
from ..files.output import check_not_the_users, check_output, staged_file
from ..progress import Progress, silent
from .folder import (
    CASES,
    PLAN_NAME,
    SHAPES,
    Corrections,
    Planned,
    Study,
    is_current,
    read_record,
    read_review,
    remove_unfinished,
)
from .overview import overview_names, write_overview
from .plan import CHANGE, Case, Digests, Settings, Source, Task
from .planning import absolute, plan_study

if TYPE_CHECKING:
    from .work import Workshop

Job = tuple[Task, Corrections]
Location = Path | str


def run_study(
    cases: Location,
    output: Location,
    reference: Location | None = None,
    *,
    labels: Location | None = None,
    landmarks: Location | None = None,
    series: int | None = None,
    regions: Sequence[Location] = (),
    job: str | None = None,
    frankfort: Sequence[str] = (),
    midsagittal: Sequence[str] = (),
    measurements: Sequence[Measurement] = (),
    shapes: bool = False,
    forest: Location | None = None,
    coordinates: str | None = None,
    scheduler: str | None = None,
    replace: bool = False,
    progress: Progress = silent,
) -> Study:
    """Do each case that `output` does not hold yet, then write the tables over all. A bad case fails alone.

    Parameters
    ----------
    cases
        A folder of targets, or a CSV file.
    reference, labels, landmarks, series
        A scan with its files, or a template. If the CSV names first scans, it is carried to each of them.
    regions
        Names of segments, or files. With a template and no regions, each of its segments is one.
    job
        "transfer" or "change". By default change, if regions or later scans are named.
    scheduler
        The address of a Dask scheduler, whose workers see the same files under the same paths.
    replace
        Redo the cases whose scans or settings have changed. Reviews are always kept.
    """
    from .work import Workshop

    folder = Path(output).resolve()
    if job not in (None, "transfer", CHANGE):
        raise InputError(f"the job is 'transfer' or 'change', not {job!r}")
    with_standard(measurements)
    planned, settings = plan_study(
        Path(cases),
        folder,
        Source(absolute(reference), absolute(labels), absolute(landmarks), series),
        [absolute(region) if is_region_file(region) else str(region) for region in regions],
        Settings(job or "", None, absolute(forest), coordinates, frankfort, midsagittal, measurements, shapes),
    )
    resumed = (folder / PLAN_NAME).exists() and Study.open(folder)
    inputs = [path for path in (cases, reference, labels, landmarks) if path]
    inputs += [path for case in planned for path in (case.reference.scan, case.target.scan) if path]
    if not resumed:
        check_not_the_users(folder, [CASES, *[SHAPES] * shapes], "study")
    check_output(folder, overview_names(settings), replace=bool(resumed) or replace, inputs=inputs)

    plan, tasks = _survey(planned, settings, progress)
    _check_drawn_on_one_scan([labels, landmarks, *filter(is_region_file, regions)], tasks)
    jobs = _left_to_do(tasks, folder, replace)
    workshop = Workshop()
    if jobs:
        progress("Preparing the reference", 0.02)
        _check_what_is_shared(workshop, jobs[0][0], bool(reference), [str(region) for region in regions])
    if not resumed:
        with staged_file(folder / PLAN_NAME) as path:
            Study(folder, settings, list(plan.values())).write_plan(path)
    remove_unfinished(folder)
    (folder / CASES).mkdir(exist_ok=True)
    if scheduler and jobs:
        from .cluster import run_on_cluster

        endings = run_on_cluster(scheduler, jobs, folder, progress)
    else:
        endings = _run_here(workshop, jobs, folder, progress)
    for name, failure in endings:
        plan[name] = changed(plan[name], failure=failure)
    progress("Writing the tables", 0.99)
    study = Study(folder, settings, list(plan.values()))
    write_overview(study)
    return study


def attempt(
    workshop: "Workshop", job: Job, folder: Path, progress: Progress = silent, read: Callable | None = None
) -> str:
    """Do a case, and give why it failed, if it did. What `progress` raises cancels the study instead."""
    cancelled = False

    def watched(stage: str, done: float) -> None:
        nonlocal cancelled
        cancelled = True
        progress(stage, done)
        cancelled = False

    try:
        workshop.run(*job, folder, watched, read)
    except Exception as error:
        if cancelled:
            raise
        if isinstance(error, MemoryError):
            return "there is not enough memory for this case"
        return " ".join((str(error) if isinstance(error, InputError) else repr(error)).splitlines())
    return ""


def _survey(cases: Sequence[Case], settings: Settings, progress: Progress) -> tuple[dict[str, Planned], list[Task]]:
    """The plan, and the cases whose files can be read."""
    digests, plan, tasks = Digests(), {}, []
    for done, case in enumerate(cases):
        progress("Looking at the files", 0.02 * done / len(cases))
        try:
            tasks.append(task := digests.task(case, settings))
            plan[case.name] = Planned(case, task.scans_key, task.inputs_key)
        except InputError as error:
            plan[case.name] = Planned(case, failure=str(error))
    if not tasks:
        raise InputError(f"no case can be read; the first: {plan[cases[0].name].failure}")
    return plan, tasks


def _left_to_do(tasks: Sequence[Task], folder: Path, replace: bool) -> list[Job]:
    """With the cases of one reference together."""
    jobs = []
    for task in tasks:
        record = read_record(place := folder / CASES / task.case.name)
        corrections = read_review(folder, task.case.name, task.scans_key).corrections
        if record and record.inputs_key != task.inputs_key and not replace:
            raise InputError(
                f"{place}: was made from other files or settings; choose another output, or ask for --replace"
            )
        if not (record and is_current(record, task.inputs_key, corrections)):
            jobs.append((task, corrections))
    return sorted(jobs, key=lambda job: job[0].reference_key)


def _check_drawn_on_one_scan(files: Sequence[Location | None], tasks: Sequence[Task]) -> None:
    """Scans from one scanner share their coordinates, so another patient's labels would seem to lie on them."""
    for path in map(absolute, filter(None, files)):
        users = [task for task in tasks if path in (*astuple(task.case.reference), *task.case.regions)]
        if len({task.first_scan_key for task in users}) > 1:
            raise InputError(
                f"{path}: cannot lie on several different first scans; "
                "give each its own in a column of the CSV, or give a template and name its segments as regions"
            )


def _check_what_is_shared(workshop: "Workshop", task: Task, has_reference: bool, regions: Sequence[str]) -> None:
    """A fault that would fail every case stops the study before it starts."""
    workshop.forest(task)
    if not has_reference:
        return
    shared = workshop.template(task) or workshop.reference(task)
    if not task.case.reference.labels or not task.settings.template:
        for region in regions:
            find_region(region, shared.segments)
        if task.settings.job == CHANGE and not (task.case.regions or shared.segments):
            raise InputError(f"{shared.sources[0]}: has no segments to serve as regions")
    if task.settings.template and any(map(is_region_file, regions)):
        raise InputError("with a template, name its segments as regions: one mask cannot lie on every first scan")
    if task.settings.shapes and not (shared.segments or shared.landmarks):
        raise InputError("shapes need labels or landmarks on the reference")


def _run_here(workshop: "Workshop", jobs: Sequence[Job], folder: Path, progress: Progress) -> Iterator[tuple[str, str]]:
    """Unpacking a scan keeps only one core busy, so each target is read during the case before it."""
    from .work import read_target

    with decimal_points(), ThreadPoolExecutor(1) as reader:  # The locale is the whole process's.
        readings = deque(reader.submit(read_target, task) for task, _ in jobs[:1])
        for at, job in enumerate(jobs):

            def report(stage: str, done: float, at: int = at) -> None:
                progress(f"Case {at + 1} of {len(jobs)}: {stage.lower()}", 0.02 + 0.97 * (at + done) / len(jobs))

            readings.extend(reader.submit(read_target, task) for task, _ in jobs[at + 1 : at + 2])
            # Under a name, a reading that failed would keep its scan in memory through its own traceback.
            yield job[0].case.name, attempt(workshop, job, folder, report, lambda: readings.popleft().result())
