"""`template`: a scan, its labels and its landmarks as one folder."""

import argparse
from pathlib import Path

from ..errors import InputError
from . import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scan", metavar="SCAN", type=Path, help="an image file or a DICOM folder")
    options.add_labels_and_landmarks(parser)
    options.add_output(parser)
    options.add_series(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..files.template import save_template
    from ..reference import read_reference

    if not (arguments.labels or arguments.landmarks):
        raise InputError("a template needs --labels, --landmarks or both")
    reference = read_reference(
        arguments.scan,
        arguments.labels,
        arguments.landmarks,
        series=arguments.series,
        coordinates=arguments.coordinates,
    )
    # The landmark file's own name may be the patient's.
    markups = {"Landmarks": reference.landmarks} if reference.landmarks else {}
    save_template(arguments.output, reference.scan, reference.segments, markups, arguments.replace, reference.sources)
    print(f"The template is in {arguments.output}")
