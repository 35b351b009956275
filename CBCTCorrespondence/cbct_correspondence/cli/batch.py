"""`batch`: transfers, or change, for a whole study."""

import argparse
import sys
from pathlib import Path

from ..errors import InputError
from . import options, visits
from .terminal import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "reference",
        metavar="REFERENCE",
        type=Path,
        nargs="?",
        help="a scan or a template for all cases; if the CSV names first scans, it is carried to each of them",
    )
    parser.add_argument(
        "cases",
        metavar="CASES",
        type=Path,
        help="a folder of targets, or a CSV: reference,target for transfers; patient,first scan,later scan for change",
    )
    parser.add_argument("--template", metavar="DIR", type=Path, help="another way to give REFERENCE")
    options.add_labels_and_landmarks(parser)
    options.add_output(parser)
    parser.add_argument(
        "--job", choices=["transfer", "change"], help="default: change, if regions or later scans are named"
    )
    visits.add_regions(parser, required=False)
    visits.add_measuring(parser)
    parser.add_argument("--shapes", action="store_true", help="export corresponding points and meshes")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
    options.add_forest(parser)
    options.add_series(parser, "reference")


def run(arguments: argparse.Namespace) -> int:
    from ..change.measurements import read_measurements
    from ..study.overview import OVERVIEW_NAME, SUMMARY_NAME, tally
    from ..study.running import run_study

    if arguments.reference and arguments.template:
        raise InputError("give REFERENCE or --template, but not both")
    with progress_bar(announce_compiling=True) as progress:
        study = run_study(
            arguments.cases,
            arguments.output,
            arguments.reference or arguments.template,
            labels=arguments.labels,
            landmarks=arguments.landmarks,
            series=arguments.reference_series,
            regions=arguments.region,
            job=arguments.job,
            frankfort=arguments.frankfort,
            midsagittal=arguments.midsagittal,
            measurements=read_measurements(arguments.measurements) if arguments.measurements else (),
            shapes=arguments.shapes,
            forest=arguments.forest,
            coordinates=arguments.coordinates,
            scheduler=arguments.scheduler,
            replace=arguments.replace,
            progress=progress,
        )
    outcomes = study.outcomes()
    failed = [outcome for outcome in outcomes if not outcome.record and outcome.review.decision != "excluded"]
    for outcome in failed:
        print(f"{outcome.case.name} failed: {outcome.reason}", file=sys.stderr)
    print(tally(outcomes))
    print(f"The summary is {arguments.output / SUMMARY_NAME}, and the thumbnails are in {OVERVIEW_NAME} beside it.")
    return int(bool(failed))
