"""Label images and segmentations, read as segments and written back in the format that they came in."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..grid import Grid
from ..segments import Segment, paint, segments_of
from .faults import naming
from .images import image_suffix, read_header, read_voxels, suffix_that_holds, write_image
from .seg_nrrd import describes_segments, read_segmentation, write_segmentation

SEGMENTATION_SUFFIX = ".seg.nrrd"


@dataclass(frozen=True, eq=False)
class Labels:
    """Segments, with the format and the pixel type of their file."""

    segments: Sequence[Segment]
    suffix: str = SEGMENTATION_SUFFIX
    dtype: np.dtype | type = np.uint8

    def suffix_on(self, grid: Grid) -> str:
        """The ending of the file that holds these labels on `grid`."""
        return suffix_that_holds(grid, self.suffix)


def read_labels(path: Path | str) -> Labels:
    path = Path(path)
    with naming(path):
        header = read_header(path)
        if describes_segments(header):
            labels = Labels(read_segmentation(header))
        elif header.GetNumberOfComponents() > 1:
            raise InputError("is a colour or 4D image; labels have one whole number in each voxel")
        else:
            image = read_voxels(header)
            labels = Labels(segments_of(image), image_suffix(path), sitk.GetArrayViewFromImage(image).dtype)
        if not any(segment.mask.size for segment in labels.segments):
            raise InputError("holds no labels: every voxel is zero")
    return labels


def write_labels(labels: Labels, grid: Grid, path: Path) -> None:
    """Write labels whose segments lie on crops of `grid`, in the format that `path` names."""
    if image_suffix(path) == SEGMENTATION_SUFFIX:
        write_segmentation(labels.segments, grid, path)
        return
    dtype = np.dtype(labels.dtype)
    if dtype.kind != "f":  # Another reference may have brought larger values.
        values = [segment.value for segment in labels.segments]
        dtype = dtype if all(np.iinfo(dtype).min <= v <= np.iinfo(dtype).max for v in values) else np.dtype(np.int64)
    write_image(grid.image(paint(labels.segments, grid, dtype)), path)
