"""Our time on one core against all, in turns, so that a machine whose speed drifts treats both alike.

python Testing/benchmarks/cores.py CASES [SUITE ...]
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from cases import folders_of
from cbct_correspondence import warm_up
from suites import TIMED_CASES, run_case

ROUNDS = 14


def engine_on(cores: int) -> ProcessPoolExecutor:
    os.environ["NUMBA_NUM_THREADS"] = str(cores)
    pool = ProcessPoolExecutor(1, get_context("spawn"))
    pool.submit(warm_up).result()
    return pool


def seconds(pool: ProcessPoolExecutor, folder: Path) -> float:
    return pool.submit(run_case, "ours", folder).result().seconds


def main(cases: Path, suites: list[str]) -> None:
    with engine_on(1) as one, engine_on(os.cpu_count() or 1) as every:
        for suite in suites:
            folders, times = folders_of(cases / suite)[:TIMED_CASES], np.zeros((ROUNDS, 2))
            for number, folder in product(range(ROUNDS), folders):
                for at in (number % 2, 1 - number % 2):
                    times[number, at] += seconds((one, every)[at], folder) / len(folders)
            (slow, fast), rounds = times.mean(0), times[:, 0] / times[:, 1]
            spread = f"rounds from {rounds.min():.2f} to {rounds.max():.2f}"
            print(f"{suite}: {slow:.2f} s on one core, {fast:.2f} s on all: {slow / fast:.2f} times; {spread}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["warp"])
