"""The stable regions that scans are superimposed on. The user always names them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..files.faults import naming
from ..files.images import image_suffix
from ..files.labels import read_labels
from ..files.landmarks import landmark_suffix, read_landmarks
from ..grid import Grid, affine
from ..segments import Segment
from .names import listed, plain

_BOX_VOXELS = 64  # along each edge


def is_region_file(region: Path | str) -> bool:
    """Whether a region is named as a file, rather than as a segment."""
    return isinstance(region, Path) or bool(image_suffix(region) or landmark_suffix(region))


def find_region(region: Path | str, segments: Sequence[Segment]) -> Segment:
    """A mask's file, an ROI's file, or the name or value of one of the segments."""
    if is_region_file(region):
        return _read_region(Path(region))
    name = str(region)
    for fitting in (
        [segment for segment in segments if segment.name == name],
        [segment for segment in segments if plain(segment.name) == plain(name)],
        [segment for segment in segments if str(segment.value) == name],
    ):
        if len(fitting) > 1:
            raise InputError(f"{len(fitting)} segments are called {name!r}; rename the one that is the region")
        if fitting:
            return fitting[0]
    choice = f"the segments are {listed(segment.name for segment in segments)}" if segments else "there are no labels"
    raise InputError(f"the region {name!r} is neither a mask's file nor a segment: {choice}")


def box_region(centre: ArrayLike, axes: ArrayLike, size: ArrayLike, name: str) -> Segment:
    """A box, with its axes as columns and its full edge lengths."""
    if not np.all(np.asarray(size) > 0):
        raise InputError(f"the box {name!r} has no size")
    edges = np.asarray(axes, float) * size / _BOX_VOXELS
    grid = Grid((_BOX_VOXELS,) * 3, affine(edges, centre - edges.sum(1) * (_BOX_VOXELS - 1) / 2))
    return Segment(np.ones(grid.shape, bool), grid, name)


def _read_region(path: Path) -> Segment:
    if landmark_suffix(path):
        boxes = [box for box in read_landmarks(path).markups if box["type"] == "ROI" and {"center", "size"} <= set(box)]
        with naming(path):
            if len(boxes) != 1:
                raise InputError(f"holds {len(boxes)} ROI boxes; a region is one")
            axes = np.reshape(boxes[0].get("orientation", np.eye(3)), (3, 3))
            return box_region(np.array(boxes[0]["center"]), axes, boxes[0]["size"], path.name.split(".")[0])
    segments = [segment for segment in read_labels(path).segments if segment.mask.size]
    if len(segments) > 1:
        raise InputError(
            f"{path}: holds {len(segments)} segments ({listed(segment.name for segment in segments)}), which may have "
            "moved apart; give it as --labels, and name one of them with --region"
        )
    unnamed = segments[0].name == str(segments[0].value)
    return replace(segments[0], name=path.name[: -len(image_suffix(path))]) if unnamed else segments[0]
