"""The pictures of a superimposition and of the change seen after it."""

from collections.abc import Sequence

import numpy as np

from ..calibration import DENSE_BONE
from ..grid import apply_affine
from ..segments import Segment
from .drawing import View, jpeg, outline, shaded
from .frame import Frame
from .mesh import Mesh
from .result import DIVERGING_COLORS, SIGNED, Picture, Superimposition
from .rigid import MatchedPair

_PIXELS = 480
_UNKNOWN, _REGION = (130, 130, 130), (255, 220, 0)
_SLICES = {"right": "Sagittal, face to the right", "front": "Coronal, from the front", "below": "Axial, from below"}
_COMPONENTS = {
    "right": ("front", "Left (blue) and right (red)"),
    "anterior": ("right", "Posterior (blue) and anterior (red)"),
    "superior": ("right", "Inferior (blue) and superior (red)"),
}


def overlays(pair: MatchedPair, on: Superimposition, region: Segment, frame: Frame) -> list[Picture]:
    """Slices through the region, with the first scan in magenta and the later one in green: grey where they agree."""
    points, volume = on.fit.points, pair.here[2]
    middle = points[np.linalg.norm(points - points.mean(0), axis=1).argmin()]
    head = volume.grid.world(np.argwhere(volume.values > DENSE_BONE * 0.6)[:, ::-1])
    pictures = []
    for side, caption in _SLICES.items():
        plane = View.of(np.vstack([head, points]), side, frame.axes, _PIXELS).through(middle).plane()
        first, later = pair.here[1].at(plane), pair.there[1].at(apply_affine(on.matrix, plane))
        pixels = np.nan_to_num(np.stack([first, later, first], axis=-1)) * (230 / DENSE_BONE)
        pixels[outline(region, plane)] = _REGION
        pictures.append(Picture(jpeg(pixels), caption))
    return pictures


def colour_limit(surfaces: Sequence[Mesh], scale: float) -> float:
    """A round number that holds nearly all displacements, but never so small that noise looks like change."""
    sizes = np.concatenate([[0], *(np.nan_to_num(abs(surface.values[SIGNED])) for surface in surfaces)])
    return float(max(np.ceil(np.percentile(sizes, 99) / scale), 2) * scale)


def renderings(surfaces: Sequence[Mesh], frame: Frame, limit: float) -> list[Picture]:
    """The signed displacement from three sides, then each of its directions."""
    if not surfaces:
        return []
    vertices = np.vstack([surface.vertices for surface in surfaces])
    wanted = [
        (SIGNED, side, f"Inward (blue) and outward (red), from the {side}") for side in ("right", "front", "left")
    ]
    for name in surfaces[0].values:
        if component := _COMPONENTS.get(name.split("_")[0]):
            wanted.append((name, component[0], component[1] + ("" if frame.oriented else ", scanner axes")))
    pictures = []
    for name, side, caption in wanted:
        colours = [_colours(surface.values[name] / limit) for surface in surfaces]
        pixels = shaded(surfaces, colours, View.of(vertices, side, frame.axes, _PIXELS))
        pictures.append(Picture(jpeg(pixels), caption))
    return pictures


def _colours(shares: np.ndarray) -> np.ndarray:
    stops = np.linspace(-1, 1, len(DIVERGING_COLORS))
    colours = np.column_stack([np.interp(shares, stops, channel) for channel in DIVERGING_COLORS.T])
    return np.where(np.isnan(colours), _UNKNOWN, colours)
