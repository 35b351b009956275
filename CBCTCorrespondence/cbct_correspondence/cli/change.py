"""`change`: tables, surfaces and a page of what moved between two scans of one patient."""

import argparse
from pathlib import Path

from ..errors import InputError
from . import options, visits
from .terminal import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    visits.add_scans(parser)
    visits.add_regions(parser, required=True)
    options.add_labels_and_landmarks(parser)
    visits.add_template(parser)
    options.add_output(parser)
    parser.add_argument(
        "--target-landmarks",
        metavar="FILE",
        type=Path,
        help="your own or corrected points on the later scan; they replace the transferred ones of the same name",
    )
    parser.add_argument(
        "--orientation",
        metavar="FILE",
        type=Path,
        help="the transform that sets the first scan upright, as Slicer saves it (default: orient by landmarks)",
    )
    visits.add_measuring(parser)
    parser.add_argument("--patient", metavar="NAME", default="", help="what the page calls the patient (default: none)")
    options.add_forest(parser)
    options.add_series(parser, "reference", "target")


def run(arguments: argparse.Namespace) -> None:
    from ..change.frame import Orientation, PlaneLandmarks, read_orientation
    from ..change.measurements import read_measurements
    from ..change.names import points_of
    from ..change.output import CHANGE_NAMES, PAGE_NAME, save_change
    from ..files.landmarks import read_landmarks
    from ..files.output import check_output

    orientation: Orientation = PlaneLandmarks(arguments.frankfort, arguments.midsagittal)
    if arguments.orientation:
        if arguments.frankfort or arguments.midsagittal:
            raise InputError("orient by --orientation, or by --frankfort and --midsagittal, but not by both")
        orientation = read_orientation(arguments.orientation)
    measurements = read_measurements(arguments.measurements) if arguments.measurements else []
    own = read_landmarks(arguments.target_landmarks, arguments.coordinates) if arguments.target_landmarks else None
    with progress_bar(announce_compiling=True) as progress:
        given = visits.read_visits(arguments, arguments.region, progress)
        further = filter(None, [arguments.orientation, arguments.measurements, arguments.target_landmarks])
        inputs = [*given.sources, *further]
        check_output(arguments.output, CHANGE_NAMES, replace=arguments.replace, inputs=inputs)
        progress("Preparing the scans", 0.05)
        baseline, later = given.prepared(arguments.forest)
        change = baseline.change(
            later,
            [baseline.region(name) for name in arguments.region],
            arguments.forest,
            later_landmarks=points_of(own),
            orientation=orientation,
            measurements=measurements,
            progress=lambda stage, done: progress(stage, 0.2 + 0.75 * done),
        )
        progress("Writing the results", 0.95)
        save_change(change, arguments.output, arguments.patient, replace=arguments.replace, inputs=inputs)
    print(f"Verdict: {change.verdict}. {change.reason}", f"Frame: {change.frame.name}", *change.notes, sep="\n")
    print(f"The page is {arguments.output / PAGE_NAME}; the tables and surfaces are beside it.")
