"""Accuracy, time and peak memory on the suites of make_cases.py, beside peers.

python Testing/benchmarks/suites.py CASES [SUITE ...] [--methods ours greedy] [--pictures DIR]
"""

import argparse
import json
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from multiprocessing import get_context
from os import getpid
from pathlib import Path
from typing import Any

import numpy as np
import ours
import peers
import psutil
from cases import Case, Result, folders_of
from cbct_correspondence import warm_up
from outlines import draw
from scoring import score, separation

OURS = {"ours": ours.default, "no-forest": ours.without_forest, "five-references": ours.five_references}
PEERS = {"greedy": peers.greedy, "greedy-quick": peers.greedy_quick, "elastix": peers.elastix}
RINGS = ("openkbp", "mice", "mice-any-pose")
TIMED_CASES = 3
Row = dict[str, Any]


def run_case(method: str, folder: Path) -> Result:
    return (OURS | PEERS)[method](Case(folder))


def run_suite(method: str, folders: list[Path], pictures: Path | None) -> Iterator[Row]:
    """In a process of its own, whose memory is watched from here."""
    with ProcessPoolExecutor(1, get_context("spawn"), warm_up if method in OURS else peers.silence) as pool:
        process = psutil.Process(pool.submit(getpid).result())
        for folder in folders:
            job, peak = pool.submit(run_case, method, folder), 0
            while not wait([job], 0.02).done:
                peak = max(peak, process.memory_info().rss)
            case, result = Case(folder), job.result()
            if pictures:
                draw(case, result, pictures / case.suite / f"{case.name}-{method}.png")
            facts = {"suite": case.suite, "case": case.name, "method": method, "verdict": result.verdict}
            yield facts | {"seconds": result.seconds, "gigabytes": peak / 1e9} | score(case, result)


def summary(rows: list[Row]) -> str:
    """Means over cases, with the worst case in brackets."""
    parts = []
    for value in sorted({value for row in rows for value in row["dice"]}):
        dice, surface = ([row[kind][value] for row in rows if value in row[kind]] for kind in ("dice", "surface"))
        distance = np.nanmean(surface) if np.isfinite(surface).any() else np.nan
        parts.append(f"label {value}: Dice {np.mean(dice):.3f} ({min(dice):.3f}), surface {distance:.2f} mm")
    if means := [np.mean(row["errors"]) for row in rows if row["errors"]]:
        parts.append(f"landmarks {np.mean(means):.3f} ({max(means):.3f}) mm")
    judged = [row for row in rows if row["expected"]]
    if judged:
        errors, expected = (np.concatenate([row[kind] for row in judged]) for kind in ("errors", "expected"))
        covered, auc = np.mean(errors < 2 * expected), separation(errors, expected)
        parts.append(f"expected {expected.mean():.2f} mm, {covered:.0%} within twice that, AUC {auc:.2f}")
    if verdicts := [row["verdict"] for row in rows if row["verdict"]]:
        parts.append(", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in sorted(set(verdicts))))
    seconds, peak = np.mean([row["seconds"] for row in rows]), max(row["gigabytes"] for row in rows)
    return "; ".join([*parts, f"{seconds:.2f} s, {peak:.2f} GB"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="default: all in CASES")
    parser.add_argument("--methods", nargs="+", choices=OURS | PEERS, default=["ours", "no-forest", "greedy"])
    parser.add_argument("--most", type=int, help="cases per suite at most")
    parser.add_argument("--peers-most", type=int, default=TIMED_CASES, help="the same for peers (default: %(default)s)")
    parser.add_argument("--each", action="store_true", help="print every case")
    parser.add_argument("--pictures", type=Path, help="draw each case's outlines into this folder")
    parser.add_argument("--json", type=Path, help="write every figure to this file")
    options = parser.parse_intermixed_args()
    everything: list[Row] = []
    for suite in options.suites or sorted(path.name for path in options.cases.iterdir() if folders_of(path)):
        folders, by_method = folders_of(options.cases / suite)[: options.most], {}
        if not folders:
            parser.error(f"no cases in {options.cases / suite}")
        for method in options.methods:
            if method == "five-references" and suite not in RINGS:
                continue
            rows = by_method[method] = []
            for row in run_suite(method, folders[: options.peers_most if method in PEERS else None], options.pictures):
                rows.append(row)
                if options.each:
                    print(f"    {row['case']}: {summary([row])}", flush=True)
            print(f"{suite}, {method}, {len(rows)} cases: {summary(rows)}", flush=True)
            everything += rows
        for peer in PEERS.keys() & by_method.keys() if "ours" in by_method else ():
            count = min(TIMED_CASES, len(by_method[peer]))
            theirs, own = (sum(row["seconds"] for row in by_method[method][:count]) for method in (peer, "ours"))
            print(f"{suite}, first {count} cases: {theirs / own:.1f} times as fast as {peer}")
            print(f"{suite}, ours, the same cases: {summary(by_method['ours'][: len(by_method[peer])])}", flush=True)
        if options.json:
            options.json.write_text(json.dumps(everything))


if __name__ == "__main__":
    main()
