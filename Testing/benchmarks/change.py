"""Superimposition and change against the known motions of the follow-up and treatment suites.

python Testing/benchmarks/change.py CASES
"""

import argparse
import json
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cbct_correspondence as cc
import numpy as np
import SimpleITK as sitk
from cases import Case, folders_of
from cbct_correspondence.change.result import Change
from cbct_correspondence.grid import apply_affine
from cbct_correspondence.segments import Segment
from scipy.spatial.transform import Rotation

VALUES = {"mandible": 1, "skull": 2} | dict(
    zip(("body", "midface", "le_fort", "chin", "right_ramus", "left_ramus", "cranial_base"), range(1, 8), strict=True)
)
DIRECTIONS = ("right_mm", "anterior_mm", "superior_mm")
Figures = dict[str, list[float]]


def voxels_of(segment: Segment) -> np.ndarray:
    return segment.grid.world(np.argwhere(segment.mask)[:, ::-1])


def score_superimposition(case: Case, region: Segment, truth: np.ndarray, figures: Figures) -> None:
    wall, processor = time.perf_counter(), time.process_time()
    found = cc.superimpose(case.reference.image, case.target.image, region)
    figures["superimpose: seconds"].append(time.perf_counter() - wall)
    figures["superimpose: processor seconds"].append(time.process_time() - processor)
    misses = np.linalg.norm(apply_affine(found.matrix - truth, voxels_of(region)), axis=1)
    figures["superimpose: a region's mean error, mm"].append(misses.mean())
    figures["superimpose: a region's worst error, mm"].append(misses.max())
    figures["superimpose: called good"].append(found.verdict == "good")
    far = case.reference.positions(case.shared_landmarks)
    misses, expected = np.linalg.norm(apply_affine(found.matrix - truth, far), axis=1), found.fit.expected_error(far)
    figures["superimpose: error at the landmarks, mm"] += list(misses)
    figures["superimpose: expected there, mm"] += list(expected)
    figures["superimpose: under twice the expected"] += list(misses < 2 * expected)


def score_change(case: Case, change: Change, truths: dict[str, np.ndarray], stable: str, figures: Figures) -> None:
    frame, back = change.frame, np.linalg.inv(truths[stable])
    for row in change.tables["segments"].rows:
        if row["segment"] not in truths or row["segment"] == stable:
            continue
        motion = frame.matrix @ back @ truths[str(row["segment"])] @ np.linalg.inv(frame.matrix)
        centre = np.array([row[f"centre_{key}"] for key in DIRECTIONS], float)
        shift = np.array([row[key] for key in DIRECTIONS], float) - (apply_affine(motion, centre) - centre)
        turn = Rotation.from_euler("xyz", [row[f"{key}_deg"] for key in ("pitch", "roll", "yaw")], degrees=True)
        figures["segment: translation error, mm"].append(np.linalg.norm(shift))
        figures["segment: rotation error, degrees"].append(
            np.degrees((turn.inv() * Rotation.from_matrix(motion[:3, :3])).magnitude())
        )
        figures["segment: called rigid"].append(row["rigid"] == "yes")
        volumes = np.array([row["volume_before_mm3"], row["volume_after_propagated_mm3"]], float)
        figures["segment: volume error, %"].append(100 * abs(volumes[1] / volumes[0] - 1))
    for row in change.tables["landmarks"].rows:
        if (name := str(row["landmark"])) in case.target.landmarks:
            true = frame.axes @ (apply_affine(back, case.target.landmarks[name]) - case.reference.landmarks[name])
            miss = np.linalg.norm(np.array([row[key] for key in DIRECTIONS], float) - true)
            figures["landmark: displacement error, mm"].append(miss)
            figures["landmark: under twice the expected"].append(miss < 2 * np.array(row["expected_error_mm"], float))


def score_copy(case: Case, seed: int, figures: Figures) -> None:
    """The reference against itself, turned by 8 degrees, shifted, and with noise of 4% of soft tissue."""
    random, image = np.random.default_rng(seed), case.reference.image
    axis, centre = random.normal(size=3), image.TransformContinuousIndexToPhysicalPoint(np.divide(image.GetSize(), 2))
    pose = sitk.VersorRigid3DTransform(axis.tolist(), np.radians(8), random.uniform(-4, 4, 3).tolist(), centre)
    air = float(sitk.GetArrayViewFromImage(image).min())
    voxels = sitk.GetArrayFromImage(sitk.Resample(image, pose, sitk.sitkLinear, air, sitk.sitkFloat32)) - air
    voxels += 0.04 * np.median(voxels[voxels > voxels.mean()]) * random.standard_normal(voxels.shape, np.float32)
    copy = sitk.GetImageFromArray(voxels)
    copy.CopyInformation(image)
    segments = cc.segments_of(case.reference.labels)
    change = cc.measure_change(image, copy, segments[-1], labels=segments, landmarks=case.reference.landmarks)
    for name in ("landmarks", "segments"):
        figures[f"moved copy: {name}, mm"] += [np.array(row["total_mm"], float) for row in change.tables[name].rows]
    for surface in change.regions[0].surfaces.values():
        figures["moved copy: surfaces, mm"] += list(surface.values["total_mm"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="the output of make_cases.py")
    parser.add_argument("--most", type=int, help="cases per suite at most")
    options = parser.parse_args()
    cc.warm_up()
    for suite in ("follow-up", "treatment"):
        figures: Figures = defaultdict(list)
        for seed, folder in enumerate(folders_of(options.cases / suite)[: options.most]):
            case, stored = Case(folder), json.loads((folder / "truth.json").read_text())["reference_to_target_lps"]
            truths = {name: np.array(matrix) for name, matrix in stored.items()}
            names = {VALUES[name]: name for name in truths}
            segments = [replace(s, name=names.get(s.value, s.name)) for s in cc.segments_of(case.reference.labels)]
            parts = {segment.name: segment for segment in segments}
            for name, truth in truths.items():
                score_superimposition(case, parts[name], truth, figures)
            stable, started = "skull" if "skull" in truths else "cranial_base", time.process_time()
            scans = case.reference.image, case.target.image
            change = cc.measure_change(*scans, parts[stable], labels=segments, landmarks=case.reference.landmarks)
            figures["change: processor seconds"].append(time.process_time() - started)
            score_change(case, change, truths, stable, figures)
            score_copy(case, seed, figures)
            if suite == "treatment":  # In each of its cases the whole mandible was cut or grew.
                jaw = sum((case.reference.labels == value for value in (4, 5, 6)), case.reference.labels == 1)
                figures["whole mandible: flagged"].append(not cc.superimpose(*scans, jaw).fit.rigid)
        print(f"{suite:46}{'mean':>8}{'largest':>9}{'count':>9}")
        for name, values in figures.items():
            print(f"  {name:44}{np.nanmean(values):8.3f}{np.nanmax(values):9.3f}{np.isfinite(values).sum():9}")


if __name__ == "__main__":
    main()
