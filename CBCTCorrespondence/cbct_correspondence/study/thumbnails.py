"""Three small pictures in a row, to judge a case by at a glance."""

import colorsys
import io
from collections.abc import Mapping, Sequence

import numpy as np
import SimpleITK as sitk
from PIL import Image

from ..carrying import sample_points
from ..change.drawing import View, jpeg, outline, sampled
from ..change.names import placed
from ..change.result import Change
from ..grid import Grid, affine
from ..segments import Segment

_PIXELS = 200
_SCANNER = np.diag([-1.0, -1.0, 1.0])
_LAYERS = 64
_LANDMARK = (255, 50, 50)


def transfer_thumbnail(scan: sitk.Image, segments: Sequence[Segment], points: Mapping[str, np.ndarray]) -> bytes:
    """The scan from the side with the landmarks, then two slices with the segments' outlines, or two more sides."""
    voxels, grid = sitk.GetArrayViewFromImage(scan), Grid.of(scan)
    dark, bright = np.nanpercentile(voxels[::4, ::4, ::4], [25, 99.7])
    inside = np.vstack([np.empty((0, 3)), *(sample_points(segment, 500) for segment in segments)])
    panels = []
    for side in ("right", "front", "below"):
        view = View.of(grid.corners(), side, _SCANNER, _PIXELS)
        sliced = side != "right" and len(inside)
        if sliced:
            plane = view.through(np.median(inside, axis=0)).plane()
            grey = sampled(voxels, grid, plane, dark)
        else:
            grey = _brightest(scan, view, dark)
        pixels = np.repeat(np.nan_to_num(230 * (grey - dark) / (bright - dark))[..., None], 3, axis=2)
        for number, segment in enumerate(segments if sliced else ()):
            colour = segment.color or colorsys.hsv_to_rgb((0.12 + 0.38 * number) % 1, 0.8, 1)
            pixels[outline(segment, plane) if segment.mask.size else slice(0)] = 255 * np.array(colour)
        if not sliced:
            for column, row, _ in np.rint(view.project(np.reshape([*placed(points).values()], (-1, 3)))).astype(int):
                pixels[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = _LANDMARK
        panels.append(pixels)
    return jpeg(np.hstack(panels))


def _brightest(scan: sitk.Image, view: View, outside: float) -> np.ndarray:
    """Along each line of sight."""
    steps = view.axes.T * view.width / (_PIXELS, -_PIXELS, _LAYERS - 1)
    slab = Grid((_LAYERS, _PIXELS, _PIXELS), affine(steps, view.plane()[0, 0] - view.axes[2] * view.width / 2))
    onto = slab.image(np.zeros(slab.shape, np.uint8))
    layers = sitk.Resample(scan, onto, defaultPixelValue=float(outside), outputPixelType=sitk.sitkFloat32)
    return np.fmax.reduce(sitk.GetArrayViewFromImage(layers))


def change_thumbnail(change: Change) -> bytes:
    """From the page's own pictures, of a doubtful region if there is one."""
    region = min(change.regions, key=lambda region: region.superimposition.verdict == "good")
    pictures = [*region.overlays[:2], *region.renderings, *region.overlays[2:]][:3]
    small = (Image.open(io.BytesIO(picture.jpeg)).resize((_PIXELS, _PIXELS)) for picture in pictures)
    return jpeg(np.hstack(list(map(np.asarray, small))))
