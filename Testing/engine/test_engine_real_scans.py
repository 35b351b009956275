"""The public scans, when they lie beside the project."""

import csv
from pathlib import Path

import cbct_correspondence as cc
import numpy as np
import pytest
import SimpleITK as sitk

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the public scans are not beside the project")


@pytest.mark.parametrize(
    ("reference", "target", "least_dice", "largest_error"),
    [
        ("heads/ct-neck", "heads/cbct-jaws", 0.93, 2.5),
        ("openkbp/pt_004", "openkbp/pt_055", 0.87, None),
        ("mice/129S1_SVLMJ", "mice/AKR_J", None, 0.3),
    ],
)
def test_another_subject_is_matched_with_no_help(reference, target, least_dice, largest_error):
    folders = DATA / reference, DATA / target
    labels = [sitk.ReadImage(folder / "labels.nii.gz") if least_dice else None for folder in folders]
    found = cc.match(*(sitk.ReadImage(folder / "image.nii.gz") for folder in folders), labels=labels[0])
    assert found.verdict == "good"
    if least_dice:
        ours, true = (sitk.GetArrayFromImage(image) == 1 for image in (found.transfer_labels(labels[0]), labels[1]))
        assert 2 * (ours & true).sum() / (ours.sum() + true.sum()) > least_dice
    if largest_error:
        tables = (csv.DictReader((folder / "landmarks.csv").read_text().splitlines()) for folder in folders)
        here, there = ({row["name"]: [float(row[axis]) for axis in "xyz"] for row in table} for table in tables)
        errors = [
            np.linalg.norm(found.transfer_points(here[name]) - there[name]) for name in here.keys() & there.keys()
        ]
        assert np.mean(errors) < largest_error
