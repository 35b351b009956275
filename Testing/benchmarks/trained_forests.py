"""Forests as users train them: `python Testing/benchmarks/trained_forests.py CASES [PART ...]`."""

import argparse
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, wait
from itertools import chain, cycle, islice
from multiprocessing import get_context
from os import getpid
from pathlib import Path

import cbct_correspondence as cc
import numpy as np
import psutil
import SimpleITK as sitk
from cases import Case, Result, folders_of
from cbct_correspondence.forest import Forest
from cbct_correspondence.grid import apply_affine
from cbct_correspondence.matching import LeafIndex
from cbct_correspondence.poses import PoseSearch, similarity
from cbct_correspondence.working import scale_for
from scoring import score

_RIGHT_POSE_MM = 20


def patients(cases: Path) -> None:
    """Mandible Dice of the whole pipeline. Each third of openkbp is tested, round a ring of its own four scans."""
    sides, dice = [Case(folder).reference for folder in folders_of(cases / "openkbp")], defaultdict(list)
    for first in range(0, len(sides), 4):
        tested = sides[first : first + 4]
        others = [side.image for side in sides if side not in tested]
        oblique = cc.train(others)
        forests = {
            "oblique, 8 scans": oblique,
            "mixed-metric, 8 scans": cc.train(others, "mixed-metric"),
            "oblique, 4 scans and an update with 4": cc.update(cc.train(others[:4]), others[4:]),
            "oblique, 8 scans and an update with the 4 tested": cc.update(oblique, [side.image for side in tested]),
        }
        scans = [cc.prepare(side.image) for side in tested]
        for at in range(len(tested)):
            labels, truth = tested[at - 1].labels, sitk.GetArrayFromImage(tested[at].labels) > 0
            for name, forest in forests.items():
                carried = cc.match(scans[at - 1], scans[at], forest, labels=labels).transfer_labels(labels)
                found = sitk.GetArrayFromImage(carried) > 0
                dice[name].append(2 * (found & truth).sum() / (found.sum() + truth.sum()))
    for name, values in dice.items():
        print(f"{name}: mandible Dice {np.mean(values):.3f}, worst {min(values):.3f}")


def heads(cases: Path) -> None:
    """The whole pipeline on the heads, with the shipped forest and with one that has seen none of them."""
    forests, rows = _shipped_and_unseen(cases), defaultdict(list)
    for case in map(Case, folders_of(cases / "heads")):
        scans, labels = (cc.prepare(case.reference.image), cc.prepare(case.target.image)), case.reference.labels
        for name, forest in forests.items():
            found = cc.match(*scans, forest, labels=labels)
            points = found.transfer_points(case.reference.positions(case.shared_landmarks))
            scores = score(case, Result(0, sitk.GetArrayFromImage(found.transfer_labels(labels)), points))
            rows[name].append((scores["dice"][1], np.mean(scores["errors"])))
    for name, values in rows.items():
        dice, errors = np.transpose(values)
        print(f"{name}: mandible Dice {dice.mean():.3f}, worst {dice.min():.3f}; landmarks {errors.mean():.2f} mm")


def poses(cases: Path) -> None:
    """The support of the right pose against the best wrong one. Run this before replacing the shipped forest."""
    forests = _shipped_and_unseen(cases)
    for suite in ("heads", "awkward", "mice-any-pose"):
        found = [_supports(Case(folder), list(forests.values())) for folder in folders_of(cases / suite)]
        for name, (right, wrong) in zip(forests, np.transpose(found, (1, 2, 0)), strict=True):
            ratios = f"ratio median {np.median(right / wrong):.1f}, least {min(right / wrong):.1f}"
            print(f"{suite}, {name}: right {right.mean():.2f}, wrong at most {wrong.max():.2f}; {ratios}")


def cost(cases: Path) -> None:
    """Time and memory, on the deformed copies of warp, which are taken in turn."""
    files = [folder / "target.nii.gz" for folder in folders_of(cases / "warp")]
    for method, count in (("oblique", 50), ("mixed-metric", 150)):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            process = psutil.Process(pool.submit(getpid).result())
            job, peak = pool.submit(_cpu_seconds, list(islice(cycle(files), count)), method), 0
            while not wait([job], 0.05).done:
                peak = max(peak, process.memory_info().rss)
        print(f"{method}, {count} scans: {job.result():.0f} s of CPU, {peak / 1e9:.1f} GB")


def _cpu_seconds(files: list[Path], method: str) -> float:
    cc.train(files, method)
    return time.process_time()


def _shipped_and_unseen(cases: Path) -> dict[str, Forest]:
    unseen = cc.train(folder / "reference.nii.gz" for folder in folders_of(cases / "openkbp"))
    return {"shipped": Forest.shipped(), "trained on openkbp alone": unseen}


def _supports(case: Case, forests: list[Forest]) -> list[tuple[float, float]]:
    sides = [(cc.PreparedScan(side.image), side) for side in (case.reference, case.target)]
    scale = scale_for(*(scan.grid for scan, _ in sides))
    described = [(scan.describer(forests[0].settings, scale), side) for scan, side in sides]
    (seeker, start), (other, end) = sorted(described, key=lambda pair: len(pair[0].covered))
    here, there = (side.positions(case.shared_landmarks) for side in (start, end))
    probes = seeker.supervoxels.centres[seeker.covered]
    truth, supports = apply_affine(similarity(here, there, np.ones(len(here))), probes), []
    for forest in forests:
        leaves, centres = forest.leaves(other.features(other.covered)), other.supervoxels.centres[other.covered]
        search, best = PoseSearch(forest, seeker, LeafIndex.of(leaves, forest.leaf_count, centres)), [0.0, 1e-3]
        for pose in chain.from_iterable(search.rounds()):
            wrong = int(
                np.linalg.norm(apply_affine(pose.matrix, probes) - truth, axis=1).mean() > _RIGHT_POSE_MM * scale
            )
            best[wrong] = max(best[wrong], pose.support)
        supports.append((best[0], best[1]))
    return supports


def main() -> None:
    parts = {part.__name__: part for part in (patients, heads, poses, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="PART", help=", ".join(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.cases)


if __name__ == "__main__":
    main()
