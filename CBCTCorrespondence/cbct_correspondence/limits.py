"""The largest inputs that are accepted. Each lies well above what clinics bring."""

from .errors import InputError

MAX_VOXELS = 1300**3
"""Of one image. A 0.2 mm scan of a whole head has about 1000 cubed."""

MAX_SEGMENTS = 1000
"""Of one label image or segmentation."""

MAX_SEGMENT_VOXELS = 4 * MAX_VOXELS
"""In the boxes around all segments, or in all layers of a segmentation."""

MAX_POINTS = 1_000_000
"""Of one set of landmarks."""

MAX_LANDMARK_FILE_BYTES = 1 << 30
"""Slicer writes about 600 bytes a point."""


def check_limit(count: int, limit: int, what: str) -> None:
    """Refuse `count` of `what` (a plural noun) if that is over the limit."""
    if count > limit:
        raise InputError(f"{count:,} {what} are more than the limit of {limit:,}")
