"""One grey scale for every scanner: air 0, soft tissue 1, dense bone 3."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .compute import kernel, over_range
from .errors import NoCommonAnatomyError

AIR, SOFT, DENSE_BONE, BRIGHTEST = 0.0, 1.0, 3.0, 4.0
TISSUE_THRESHOLD, BONE_THRESHOLD = 0.5, 1.6
_BINS = 200


@dataclass(frozen=True)
class GreyLevels:
    """A scan's own values."""

    air: float
    soft: float
    bone: float

    def calibrate(self, values: np.ndarray) -> None:
        """Convert in place. Metal is held at the brightness of enamel."""
        flat = values.reshape(-1)
        levels = (np.float32(level) for level in (self.air, self.soft, self.bone))
        over_range(_calibrate, len(flat), flat, *levels, least=200_000)


def grey_levels(values: np.ndarray) -> GreyLevels:
    """Find air, soft tissue and bone in a scan with voxels of about 2 mm.

    Air, padding and soft tissue fill even regions, while bone at this size is nearly all edge. So soft tissue is the
    brightest peak of the histogram that is mostly even, however much air, padding or metal there is.
    """
    grey, roughness = _sampled(values)
    lowest, top = np.percentile(grey, [0, 99.9])
    if top - lowest <= 1e-5 * max(abs(top), abs(lowest)):
        raise NoCommonAnatomyError("is blank")
    filled = grey <= lowest + 1e-5 * (top - lowest)
    seen = grey[~filled]
    bright = np.percentile(seen[seen >= np.minimum(seen, np.percentile(seen, 97)).mean(dtype=float)], 93)
    dark = lowest if filled.mean() < 0.01 else np.percentile(seen, 2)
    peaks, heights = _even_peaks(seen, roughness[~filled] < 0.06 * (bright - dark), lowest, bright)
    if not len(peaks):
        raise NoCommonAnatomyError("shows no soft tissue around bone")
    soft = peaks[-1]
    for _ in range(5):  # Fat and muscle can be two peaks: settle between them.
        near = seen[abs(seen - soft) <= 0.2 * min(soft - dark, bright - soft) + 0.02 * (bright - lowest)]
        soft = near.mean(dtype=float)
    darker = soft - peaks > 0.25 * (bright - soft)
    air = peaks[darker][heights[darker].argmax()] if darker.any() else lowest
    bone = np.percentile(grey[grey > (air + soft) / 2], 96)
    if not air < soft < bone:
        raise NoCommonAnatomyError("shows no soft tissue around bone")
    return GreyLevels(float(air), float(soft), float(bone))


def clipped_air(values: np.ndarray) -> float | None:
    """The one value that a scanner gave all air, if padding lies below it, in a scan with voxels of about 2 mm."""
    grey, roughness = _sampled(values)
    lowest, top = np.percentile(grey, [0, 99])
    tolerance = 1e-5 * (top - lowest)
    seen = grey > lowest + tolerance
    flat = seen & (roughness <= tolerance)
    if flat.sum() <= 0.02 * seen.sum():
        return None
    air = np.percentile(grey[flat], 10)
    above = (grey > air + tolerance) & ~flat
    # Soft tissue without noise is flat too, but then only the edges of bone lie above it.
    tissue = np.count_nonzero(above & (roughness < 0.06 * (top - air)))
    return float(air) if tissue > max(0.25 * above.sum(), 0.05 * seen.sum()) else None


def _sampled(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every eighth voxel's value, and its largest step to a neighbour."""
    inner = values[1:-1:2, 1:-1:2, 1:-1:2]
    neighbours = (values[2::2, 1:-1:2, 1:-1:2], values[1:-1:2, 2::2, 1:-1:2], values[1:-1:2, 1:-1:2, 2::2])
    return inner.ravel(), np.max([abs(other - inner) for other in neighbours], axis=0).ravel()


def _even_peaks(grey: np.ndarray, even: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """The grey values at which even voxels are both common and most of what there is, and how common."""
    everything, edges = np.histogram(grey, _BINS, (float(low), float(high)))
    of_even = np.histogram(grey[even], _BINS, (float(low), float(high)))[0]
    everything, of_even = (
        ndimage.gaussian_filter1d(c.astype(float), 2.5, mode="constant") for c in (everything, of_even)
    )
    peak = (of_even == ndimage.maximum_filter1d(of_even, 15)) & (of_even > 0.02 * of_even.max())
    peak[int(0.9 * _BINS) :] = False  # An 8-bit scan saturates evenly.
    share = of_even / np.maximum(everything, 1e-9)
    peak &= share >= 0.5 * share[peak].max(initial=0)
    return (edges[:-1] + edges[1:])[peak] / 2, of_even[peak]


@kernel
def _calibrate(start: int, stop: int, flat: np.ndarray, air: float, soft: float, bone: float) -> None:
    below, above = np.float32((SOFT - AIR) / (soft - air)), np.float32((DENSE_BONE - SOFT) / (bone - soft))
    part = flat[start:stop]
    for n in range(len(part)):
        excess = part[n] - soft
        grey = np.float32(SOFT) + excess * (above if excess > 0 else below)
        part[n] = min(max(grey, np.float32(AIR)), np.float32(BRIGHTEST))
