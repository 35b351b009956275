"""`transfer`: labels and landmarks from one reference, or several, to a target."""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from . import options
from .scans import read_scans
from .terminal import progress_bar

if TYPE_CHECKING:
    from ..reference import Reference


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reference", metavar="REFERENCE", type=Path, help="an image file, a DICOM folder or a template")
    parser.add_argument("target", metavar="TARGET", type=Path, help="an image file or a DICOM folder")
    options.add_labels_and_landmarks(parser)
    options.add_output(parser)
    parser.add_argument(
        "--also",
        metavar=("REFERENCE", "FILE"),
        type=Path,
        nargs="+",
        action="append",
        default=[],
        help="a further reference to fuse: a template, or a scan followed by its labels and landmarks; may be repeated",
    )
    parser.add_argument(
        "--corrections", metavar="FILE", type=Path, help="landmarks that you corrected on the target, as constraints"
    )
    options.add_forest(parser)
    options.add_series(parser, "reference", "target")


def run(arguments: argparse.Namespace) -> None:
    from ..report import summary
    from ..transfer_job import transfer_files

    with progress_bar(announce_compiling=True) as progress:
        progress("Reading the scans", 0.0)
        further = (partial(_further_reference, paths, arguments.coordinates) for paths in arguments.also)
        references, target = read_scans(arguments, *further)
        result = transfer_files(
            references,
            arguments.target,
            arguments.output,
            forest=arguments.forest,
            scan=target,
            corrections=arguments.corrections,
            coordinates=arguments.coordinates,
            replace=arguments.replace,
            progress=progress,
        )
    print(*summary(result.report), sep="\n")
    if result.labels and result.labels.suffix_on(result.correspondences[0].target_grid) != result.labels.suffix:
        print(f"The labels are in labels.nrrd, since {result.labels.suffix} cannot hold the target's grid.")
    if arguments.also:
        print("The transform and the two maps are the first reference's alone; only labels and landmarks are fused.")
    print(f"The results are in {arguments.output}")


def _further_reference(paths: list[Path], coordinates: str | None) -> "Reference":
    from ..files.landmarks import landmark_suffix
    from ..reference import read_reference

    scan, *files = paths
    landmarks = [file for file in files if landmark_suffix(file)]
    labels = [file for file in files if file not in landmarks]
    if len(labels) > 1 or len(landmarks) > 1:
        raise InputError(f"{scan}: --also takes one scan, one label file and one landmark file; repeat it for more")
    reference = read_reference(scan, next(iter(labels), None), next(iter(landmarks), None), coordinates=coordinates)
    if not (reference.labels or reference.landmarks):
        raise InputError(f"{scan}: a further reference needs labels or landmarks; name their files after it")
    return reference
