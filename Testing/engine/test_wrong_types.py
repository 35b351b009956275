"""What people pass to the Python functions in place of an image."""

from pathlib import Path

import cbct_correspondence as cc
import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence.grid import Grid
from cbct_correspondence.segments import check_segments_lie_on
from cbct_correspondence.synthetic import synthetic_pair

IMAGE = sitk.Image([40] * 3, sitk.sitkInt16) + 1
HEAD = synthetic_pair(spacing=4.0)[0].image
wrong = pytest.mark.parametrize("given", ["scan.nii.gz", Path("scan.nii.gz"), np.ones((8, 8, 8))], ids=type)


@wrong
@pytest.mark.parametrize(
    ("call", "role"),
    [
        (cc.prepare, "scan"),
        (lambda given: cc.match(given, IMAGE), "reference"),
        (lambda given: cc.match(IMAGE, given), "target"),
        (lambda given: cc.match_supervoxels(IMAGE, given), "target"),
        (lambda given: cc.superimpose(given, IMAGE, IMAGE), "scan"),
        (cc.segments_of, "labels"),
        (lambda given: cc.match(HEAD, HEAD, labels=given), "labels"),
        (lambda given: cc.superimpose(HEAD, HEAD, given), "labels"),
        (lambda given: cc.measure_change(HEAD, HEAD, IMAGE, labels=given), "labels"),
        (lambda given: cc.measure_change(HEAD, HEAD, given, labels=IMAGE), "labels"),
    ],
)
def test_a_path_or_an_array_is_refused_with_what_is_needed_instead(given, call, role):
    with pytest.raises(cc.InputError, match=f"the {role}:? must be a SimpleITK image, not {type(given).__name__}"):
        call(given)


@wrong
def test_nor_is_either_taken_for_segments(given):
    for segments in (given, [given]):
        with pytest.raises(cc.InputError, match="must be a list of Segment"):
            check_segments_lie_on(segments, Grid.of(IMAGE))


def test_training_takes_paths_but_no_arrays():
    for scans in (np.ones((8, 8, 8)), [np.ones((8, 8, 8))]):
        with pytest.raises(cc.InputError, match="scan 1: must be a SimpleITK image"):
            cc.train(scans)
