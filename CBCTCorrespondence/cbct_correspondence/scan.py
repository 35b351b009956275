"""A scan with everything that is computed from it alone."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import SimpleITK as sitk

from .errors import InputError, not_an_image
from .features import Describer, FeatureSettings
from .grid import Grid
from .supervoxels import slic
from .working import Pyramid, check_scan, pyramid_of, scale_for

_SUPERVOXEL_LEVEL = 2


class PreparedScan:
    """A scan that keeps the work done on it, so that matching it again repeats none."""

    def __init__(self, image: sitk.Image) -> None:
        if not isinstance(image, sitk.Image):
            raise InputError(not_an_image(image))
        check_scan(image)
        self.grid = Grid.of(image)
        # SimpleITK copies on write: this costs nothing, and later edits of the caller's image do not reach it.
        self._image: sitk.Image | None = sitk.Image(image)
        self._kept: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def kept(self, key: Hashable, compute: Callable[[], Any], version: Hashable = None) -> Any:
        """The result of `compute`, which runs only for a new key, or a version other than the key's last."""
        with self._lock:
            if key not in self._kept or self._kept[key][0] != version:
                self._kept[key] = version, compute()
            return self._kept[key][1]

    def pyramid(self, scale: float | None = None) -> Pyramid:
        """The working volumes, by default at the scale that suits this scan alone."""
        side = scale or scale_for(self.grid)
        return self.kept(("pyramid", side), lambda: self._read(side))

    def _read(self, scale: float) -> Pyramid:
        assert self._image is not None
        pyramid = pyramid_of(self._image, scale)
        if scale_for(self.grid) == 1:  # Only a tiny scan's scale depends on the other of a pair.
            self._image = None
        return pyramid

    def describer(self, settings: FeatureSettings, scale: float | None = None) -> Describer:
        pyramid = self.pyramid(scale)
        spacing = settings.supervoxel_spacing * pyramid.scale
        regions = self.kept(("supervoxels", pyramid.scale, spacing), lambda: slic(pyramid[_SUPERVOXEL_LEVEL], spacing))
        return self.kept((settings, pyramid.scale), lambda: Describer(pyramid, regions, settings))
