"""Scans stay in Slicer until the worker asks for them, and then come in slabs.

So the worker holds each scan once, and none is sent that it has already.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import SimpleITK as sitk
from cbct_correspondence.errors import InputError
from cbct_correspondence.grid import Grid

from .memory import digest
from .messages import unpack
from .server import ask

SLAB_VOXELS = 4_000_000
_numbers = count()

lent: WeakValueDictionary[int, "LentScan"] = WeakValueDictionary()
"""In Slicer, the scans that the worker may ask about."""


class LentScan:
    """In Slicer it answers questions. Its copy in the worker has no array, and asks them."""

    def __init__(self, array: np.ndarray, grid: Grid, name: str, editTime: Callable[[], int]) -> None:
        self._array, self._number, self.grid, self.name = array, next(_numbers), grid, name
        self._editTime, self._lentAt = editTime, editTime()
        lent[self._number] = self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_array": None, "_editTime": None}

    @property
    def wasEdited(self) -> bool:
        """If so, its slabs may fit neither each other nor the key under which the worker would keep them."""
        return self._editTime() != self._lentAt

    def answer(self, planes: slice | None) -> np.ndarray | str:
        return self._array[planes] if planes else digest(self._array, self.grid)

    @cached_property
    def key(self) -> str:
        """A digest of all voxels, since a script can edit them without Slicer's noticing."""
        return unpack(ask(self._number, None).result())

    def image(self) -> sitk.Image:
        depth, height, width = self.grid.shape
        step = max(SLAB_VOXELS // (height * width), 1)
        coming = ask(self._number, slice(0, step))
        for start in range(0, depth, step):
            voxels = unpack(coming.result())
            if start + step < depth:
                coming = ask(self._number, slice(start + step, start + 2 * step))
            slab = Grid(voxels.shape, self.grid.to_world).image(voxels)
            if start == 0:
                image = sitk.Image((width, height, depth), slab.GetPixelID())
                image.SetSpacing(slab.GetSpacing())
                image.SetOrigin(slab.GetOrigin())
                image.SetDirection(slab.GetDirection())
            image[:, :, start : start + step] = slab
        if digest(sitk.GetArrayViewFromImage(image), self.grid) != self.key:  # By a script that did not tell Slicer
            raise InputError("was edited during the run")
        return image
