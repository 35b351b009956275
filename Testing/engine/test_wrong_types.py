"""What people pass to the Python functions in place of an image."""

from pathlib import Path

import cbct_correspondence as cc
import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence.grid import Grid
from cbct_correspondence.segments import as_segments, check_segments_lie_on

IMAGE = sitk.Image([40] * 3, sitk.sitkInt16) + 1
pytestmark = pytest.mark.parametrize("given", ["scan.nii.gz", Path("scan.nii.gz"), np.ones((8, 8, 8))], ids=type)


@pytest.mark.parametrize(
    ("call", "role"),
    [
        (cc.prepare, "scan"),
        (lambda given: cc.match(given, IMAGE), "reference"),
        (lambda given: cc.match(IMAGE, given), "target"),
        (lambda given: cc.match_supervoxels(IMAGE, given), "target"),
        (lambda given: cc.superimpose(given, IMAGE, IMAGE), "scan"),
        (cc.segments_of, "labels"),
        (as_segments, "labels"),
    ],
)
def test_a_path_or_an_array_is_refused_with_what_is_needed_instead(given, call, role):
    with pytest.raises(cc.InputError, match=f"the {role}:? must be a SimpleITK image, not {type(given).__name__}"):
        call(given)


def test_nor_is_either_taken_for_segments(given):
    for segments in (given, [given]):
        with pytest.raises(cc.InputError, match="must be a list of Segment"):
            check_segments_lie_on(segments, Grid.of(IMAGE))
