"""`supervoxels`: the papers' matching alone, to study a forest."""

import argparse
from pathlib import Path

from . import options

_NAMES = ("labels.nrrd", "reference-supervoxels.nrrd", "target-supervoxels.nrrd")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "For experiments: the scans must lie the same way up, and `transfer` is far more accurate."
    for role in ("reference", "target"):
        parser.add_argument(role, metavar=role.upper(), type=Path, help="an image file or a DICOM folder")
    parser.add_argument("--labels", metavar="FILE", type=Path, help="the reference's label image")
    options.add_forest(parser)
    options.add_output(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..files.faults import naming
    from ..files.images import read_scan, write_image
    from ..files.output import staged_folder
    from ..forest import Forest
    from ..forest.direct import match_supervoxels

    inputs = filter(None, (arguments.reference, arguments.target, arguments.labels, arguments.forest))
    with staged_folder(arguments.output, replace=arguments.replace, inputs=inputs, names=_NAMES) as stage:
        forest = Forest.load(arguments.forest) if arguments.forest else None
        matches = match_supervoxels(read_scan(arguments.reference), read_scan(arguments.target), forest)
        if arguments.labels:
            labels = read_scan(arguments.labels)
            with naming(arguments.labels):
                carried = matches.transfer_labels(labels)
            write_image(carried, stage / _NAMES[0])
        for name, picture in zip(_NAMES[1:], matches.pictures(), strict=True):
            write_image(picture, stage / name)
    print(f"{len(matches.pairs):,} supervoxels were matched. The results are in {arguments.output}")
