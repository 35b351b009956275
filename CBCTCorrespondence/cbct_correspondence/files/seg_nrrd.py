"""Slicer's segmentation files: layers of label values, with each segment described in the header."""

import colorsys
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..grid import Grid
from ..limits import MAX_SEGMENT_VOXELS, MAX_SEGMENTS, check_limit
from ..segments import Segment, box_on, segments_in
from .images import read_voxels, write_image


def describes_segments(header: sitk.ImageFileReader) -> bool:
    return header.HasMetaDataKey("Segment0_ID")


def read_segmentation(header: sitk.ImageFileReader) -> list[Segment]:
    """The segments behind a header that describes some, empty ones included. The caller names the file."""
    indices = list(takewhile(lambda index: header.HasMetaDataKey(f"Segment{index}_ID"), count()))
    check_limit(len(indices), MAX_SEGMENTS, "segments")
    check_limit(math.prod(header.GetSize()) * header.GetNumberOfComponents(), MAX_SEGMENT_VOXELS, "voxels in layers")
    image = read_voxels(header)
    grid = Grid.of(image)
    voxels = sitk.GetArrayViewFromImage(image).reshape(*grid.shape, -1)
    layers = [{part.value: part for part in segments_in(layer, grid)} for layer in np.moveaxis(voxels, -1, 0)]
    empty = Segment(np.zeros((0, 0, 0), bool), grid.crop((slice(0, 0),) * 3))

    def described(index: int) -> Segment:
        def field(name: str, default: str = "") -> str:
            key = f"Segment{index}_{name}"
            return header.GetMetaData(key).encode(errors="replace").decode() if header.HasMetaDataKey(key) else default

        # Before Slicer 4.11 each segment had a layer to itself, and neither of these fields.
        layer = layers[int(field("Layer", str(index)))]
        value = int(field("LabelValue") or next(iter(layer), 1))
        color = None
        if field("Color"):
            red, green, blue = map(float, field("Color").split())
            color = (red, green, blue)
        tags = dict(tag.split(":", 1) for tag in field("Tags").split("|") if ":" in tag)
        return replace(layer.get(value, empty), name=field("Name", field("ID")), value=value, color=color, tags=tags)

    try:
        return _with_distinct_values([described(index) for index in indices])
    except (ValueError, IndexError):
        raise InputError("has a damaged header: a segment's layer, value or colour is impossible") from None


def write_segmentation(segments: Sequence[Segment], grid: Grid, path: Path | str) -> None:
    """Write segments whose grids are crops of `grid`, in as few layers as their overlaps allow."""
    segments = _with_distinct_values(segments)
    dtype = np.min_scalar_type(max((segment.value for segment in segments), default=1))
    layers = [np.zeros(grid.shape, dtype)]
    fields = {
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    for index, segment in enumerate(segments):
        box = box_on(grid, segment)
        free = next((at for at, layer in enumerate(layers) if not layer[box][segment.mask].any()), len(layers))
        if free == len(layers):
            layers.append(np.zeros(grid.shape, dtype))
        layers[free][box][segment.mask] = segment.value
        description = {
            "ID": f"Segment_{index + 1}",
            "Name": segment.name or str(segment.value),
            "Layer": str(free),
            "LabelValue": str(segment.value),
            "Extent": " ".join(f"{part.start} {part.stop - 1}" for part in box[::-1]),
            "Color": " ".join(f"{part:.6g}" for part in segment.color or _default_color(index)),
            "Tags": "".join(f"{key}:{value}|" for key, value in segment.tags.items()) or "|",
        }
        fields |= {f"Segment{index}_{key}": value for key, value in description.items()}
    image = grid.image(np.stack(layers, axis=-1) if len(layers) > 1 else layers[0])
    for key, value in fields.items():
        image.SetMetaData(key, value)
    write_image(image, path)


def _with_distinct_values(segments: Sequence[Segment]) -> list[Segment]:
    if len({segment.value for segment in segments if 0 < segment.value < 2**15}) == len(segments):
        return list(segments)
    return [replace(segment, value=value) for value, segment in enumerate(segments, 1)]


def _default_color(index: int) -> tuple[float, float, float]:
    return colorsys.hsv_to_rgb((0.08 + 0.48 * index) % 1, 0.55, 0.95)
