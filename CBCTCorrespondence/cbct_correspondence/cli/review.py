"""`review`: accept, correct or exclude one case of a study."""

import argparse
from pathlib import Path

from .terminal import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="DIR", type=Path, help="the output of batch")
    parser.add_argument("case", metavar="CASE", help="its name in summary.csv")
    decisions = parser.add_mutually_exclusive_group()
    decisions.add_argument("--accept", dest="decision", action="store_const", const="accepted", help="mark as checked")
    decisions.add_argument(
        "--exclude", dest="decision", action="store_const", const="excluded", help="leave it out of tables and shapes"
    )
    parser.add_argument("--target-landmarks", metavar="FILE", type=Path, help="corrected points on the (later) target")
    parser.add_argument("--reference-landmarks", metavar="FILE", type=Path, help="corrected points on the first scan")
    parser.add_argument("--note", metavar="TEXT", help="a remark for the summary")
    parser.add_argument("--reset", action="store_true", help="forget the earlier decision, note and corrections")


def run(arguments: argparse.Namespace) -> None:
    from ..change.names import points_of
    from ..files.landmarks import read_landmarks
    from ..study.folder import Study
    from ..study.overview import tally
    from ..study.review import review_case

    coordinates = Study.open(arguments.study).settings.coordinates
    first, later = (
        points_of(path and read_landmarks(path, coordinates))
        for path in (arguments.reference_landmarks, arguments.target_landmarks)
    )
    with progress_bar() as progress:
        study = review_case(
            arguments.study,
            arguments.case,
            arguments.decision,
            note=arguments.note,
            reference_landmarks=first,
            target_landmarks=later,
            reset=arguments.reset,
            progress=progress,
        )
    print(tally(study.outcomes()))
