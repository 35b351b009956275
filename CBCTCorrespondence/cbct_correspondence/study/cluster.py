"""Running a study's cases on a Dask cluster. Workers read the scans and write the results themselves."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import InputError
from ..progress import Progress
from .folder import CASES, is_current, read_record, remove_unfinished
from .running import Job, attempt
from .work import Workshop

_workshop, _one_at_a_time = Workshop(), threading.Lock()  # A case uses all of a worker's cores.


def run_on_cluster(address: str, jobs: Sequence[Job], folder: Path, progress: Progress) -> Iterator[tuple[str, str]]:
    """Each case's name as it ends, with why it failed if it did. Dask gives a lost worker's case to another."""
    try:
        import distributed
    except ImportError:
        raise InputError("a cluster needs Dask: pip install 'cbct-correspondence[cluster]'") from None
    try:
        client = distributed.Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"{address}: no Dask scheduler answers there") from None
    with client:
        names = {
            client.submit(_work, job, folder, pure=False, priority=-at): job[0].case.name for at, job in enumerate(jobs)
        }
        progress("Waiting for the cluster", 0.02)
        for done, future in enumerate(distributed.as_completed(names, loop=client.loop), 1):
            try:
                failure = future.result()
            except distributed.KilledWorker:
                failure = "each worker that took this case died; is there enough memory?"
            except Exception as error:
                raise InputError(f"{address}: the cluster failed ({error!r}); run the study again to resume") from None
            # The worker's word is not enough: it may have written to a disk of its own.
            if not failure and not read_record(folder / CASES / names[future]):
                failure = f"the worker's results are not in {folder}; the cluster must share that folder"
            yield names[future], failure
            progress(f"{done} of {len(jobs)} cases done", 0.02 + 0.97 * done / len(jobs))
    remove_unfinished(folder)


def _work(job: Job, folder: Path) -> str:
    task, corrections = job
    with _one_at_a_time:
        record = read_record(folder / CASES / task.case.name)  # Dask repeats the finished tasks of a lost worker too.
        return "" if record and is_current(record, task.inputs_key, corrections) else attempt(_workshop, job, folder)
