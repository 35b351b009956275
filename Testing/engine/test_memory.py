"""What must be released at once, since the garbage collector may not come for many cases."""

import gc
import threading
from weakref import finalize

import numpy as np
import pytest
from cbct_correspondence.compute import in_parallel
from cbct_correspondence.errors import InputError


def refuse(voxels):
    raise InputError("is blank")


def test_failed_work_lets_go_of_its_input():
    voxels, released = np.zeros(3), threading.Event()
    finalize(voxels, released.set)
    gc.disable()
    try:
        with pytest.raises(InputError):
            in_parallel(refuse, [voxels] * 3)
        del voxels
        assert released.wait(10)
    finally:
        gc.enable()
