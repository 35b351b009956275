"""Each stage's time on one core, beside the time that reading its data once from memory would take.

NUMBA_NUM_THREADS=1 python Testing/benchmarks/stages.py CASES
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from timeit import repeat
from typing import Any

import cbct_correspondence as cc
import numpy as np
import SimpleITK as sitk
from cases import Case, folders_of
from cbct_correspondence import correspondence, scan
from cbct_correspondence.dense import fitting, patches, reference
from cbct_correspondence.forest import Forest
from cbct_correspondence.motion import Motion

_VOXEL = 4  # Bytes of the other scan for each voxel of a patch
# Each function, and the bytes that one call must read or write, from its result and its arguments.
STAGES: list[tuple[str, Any, str, Callable[..., int]]] = [
    ("Working volumes", scan, "pyramid_of", lambda _, image, __: sitk.GetArrayViewFromImage(image).nbytes),
    ("Supervoxels", scan, "slic", lambda _, volume, __: volume.values.nbytes),
    ("Descending the forest", Forest, "leaves", lambda _, __, features: features.nbytes),
    ("Cutting patches", reference, "cut_patches", lambda cut, *_: cut.rows.nbytes),
    (
        "Comparing patches",
        fitting,
        "compare",
        lambda _, cut, *__: cut.rows.nbytes + _VOXEL * patches.SIDE**3 * len(cut),
    ),
    ("Inverting the field", Motion, "backward", lambda found, motion, *_: motion.field.nbytes + found.nbytes),
    ("Solving for the field", fitting, "field_step", lambda step, springs, *_: springs.nbytes + step.nbytes),
    ("Carrying labels", correspondence, "carry", lambda carried, segment, *_: segment.mask.nbytes + carried[0].nbytes),
]
seconds: dict[str, float] = defaultdict(float)
read: dict[str, int] = defaultdict(int)


def watch(stage: str, owner: Any, name: str, size: Callable[..., int]) -> None:
    function = getattr(owner, name)

    def watched(*arguments: Any) -> Any:
        began, inner = perf_counter(), sum(seconds.values())
        result = function(*arguments)
        seconds[stage] += perf_counter() - began - (sum(seconds.values()) - inner)
        read[stage] += size(result, *arguments)
        return result

    setattr(owner, name, watched)


def main(cases: list[Case]) -> None:
    block = np.ones(2**28, np.float32)
    speed = block.nbytes / min(repeat(block.max, number=1, repeat=3))
    inputs = [(case.reference.image, case.target.image, case.reference.labels) for case in cases]
    cc.warm_up()
    for stage in STAGES:
        watch(*stage)
    began = perf_counter()
    for first, second, labels in inputs:
        cc.match(first, second, labels=labels).transfer_labels(labels)
    rest = perf_counter() - began - sum(seconds.values())
    print(f"Memory is read at {speed / 1e9:.0f} GB/s")
    for name, *_ in STAGES:
        print(
            f"{name}: {1e3 * seconds[name] / len(cases):.0f} ms; reading {1e3 * read[name] / speed / len(cases):.2f} ms"
        )
    print(f"All else: {1e3 * rest / len(cases):.0f} ms")


if __name__ == "__main__":
    main([Case(folder) for folder in folders_of(Path(sys.argv[1], "warp"))[:3]])
