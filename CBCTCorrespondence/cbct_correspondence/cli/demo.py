"""`demo`: a whole transfer between generated heads, scored against their known truth."""

import argparse
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from . import options
from .terminal import progress_bar

if TYPE_CHECKING:
    from ..synthetic import SyntheticHead

_PICTURE = "demo.png"
_FILES = (".nrrd", "_labels.seg.nrrd", "_landmarks.mrk.json")
_COLORS = {1: (0.95, 0.65, 0.35), 2: (0.45, 0.72, 0.95)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", metavar="DIR", type=Path, help="the folder for the heads and the results (default: a new one here)"
    )
    options.add_replace(parser)
    parser.add_argument("--seed", type=_seed, default=0, help="which pair of heads to generate (default: 0)")


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from ..files.images import read_scan, write_picture
    from ..files.output import staged_folder
    from ..grid import Grid
    from ..reference import read_reference
    from ..report import REPORT_NAME, summary
    from ..segments import paint
    from ..synthetic import SEGMENT_NAMES, SyntheticHead, synthetic_pair
    from ..synthetic.picture import draw_transfer
    from ..transfer_job import transfer, write_transfer

    output = arguments.output or _unused_folder()
    print("These two heads are synthetic: generated shapes, not scans of anyone. Real scans are harder.", flush=True)
    with (
        staged_folder(output, replace=arguments.replace, names=["synthetic", _PICTURE, REPORT_NAME]) as stage,
        progress_bar(announce_compiling=True) as progress,
    ):
        progress("Generating the heads", 0.0)
        reference, truth = synthetic_pair(arguments.seed)
        reference_files, target_files = (
            _save(reference, stage / "synthetic/reference"),
            _save(truth, stage / "synthetic/target"),
        )
        result = transfer([read_reference(*reference_files)], read_scan(target_files[0]), progress=progress)
        assert result.labels and result.landmarks
        progress("Writing the results", 0.95)
        write_transfer(result, stage)
        grid = Grid.of(truth.image)
        labels = paint(result.labels.segments, grid, np.dtype(np.uint8))
        points = dict(zip(result.landmarks.labels, result.landmarks.positions, strict=True))
        carried = SyntheticHead(truth.image, grid.image(labels), points)
        write_picture(draw_transfer(reference, carried, _COLORS), stage / _PICTURE)

    for value, name in SEGMENT_NAMES.items():
        print(f"{name} Dice: {carried.dice(truth, value):.3f}")
    errors = carried.landmark_errors(truth)
    print(f"Landmark error: mean {errors.mean():.2f} mm, worst {errors.max():.2f} mm, over {len(errors)} landmarks")
    print(*summary(result.report), sep="\n")
    print(f"The picture is {output / _PICTURE}: the reference above, and below it the target with what was carried.")
    print(f"The heads and the results are in {output}")


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("a whole number from 0 up is needed")
    return int(text)


def _unused_folder() -> Path:
    names = (Path("cbct-demo" + f"-{number}" * (number > 1)) for number in count(1))
    return next(folder for folder in names if not folder.exists())


def _save(head: "SyntheticHead", stem: Path) -> tuple[Path, Path, Path]:
    from ..files.images import write_image
    from ..files.landmarks import Landmarks, write_landmarks
    from ..files.seg_nrrd import write_segmentation
    from ..grid import Grid
    from ..segments import segments_of
    from ..synthetic import SEGMENT_NAMES

    stem.parent.mkdir(exist_ok=True)
    scan, labels, landmarks = (stem.with_name(stem.name + ending) for ending in _FILES)
    segments = [replace(s, name=SEGMENT_NAMES[s.value], color=_COLORS[s.value]) for s in segments_of(head.labels)]
    write_image(head.image, scan)
    write_segmentation(segments, Grid.of(head.labels), labels)
    write_landmarks(Landmarks.of(head.landmarks), landmarks)
    return scan, labels, landmarks
