"""`superimpose`: a later scan, aligned rigidly on a stable region of the first one."""

import argparse
from pathlib import Path

from . import options, visits
from .terminal import progress_bar

_ALIGNED = "aligned"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    visits.add_scans(parser)
    parser.add_argument("--region", metavar="MASK", required=True, help=f"the stable region: {visits.REGION_HELP}")
    parser.add_argument("--labels", metavar="FILE", type=Path, help="the reference's segments, if --region names one")
    visits.add_template(parser)
    options.add_output(parser)
    options.add_forest(parser)
    options.add_series(parser, "reference", "target")
    parser.set_defaults(landmarks=None, coordinates=None)


def run(arguments: argparse.Namespace) -> None:
    from ..change.output import TRANSFORM_NAME
    from ..files.images import image_suffix, suffix_that_holds, write_image, write_transform
    from ..files.output import staged_folder
    from ..report import REPORT_NAME, VERSION, files_listed_in, write_report

    with progress_bar(announce_compiling=True) as progress:
        given = visits.read_visits(arguments, [arguments.region], progress)
        # Packing a noisy scan takes longer than aligning it, and saves little.
        kind = ".nii" if image_suffix(arguments.target).startswith(".nii") else ".nrrd"
        files = [_ALIGNED + suffix_that_holds(given.first_grid, kind), TRANSFORM_NAME]
        names = [*sorted({*files, *files_listed_in(arguments.output)}), REPORT_NAME]
        with staged_folder(arguments.output, replace=arguments.replace, inputs=given.sources, names=names) as stage:
            progress("Preparing the scans", 0.1)
            baseline, later = given.prepared(arguments.forest)
            progress("Superimposing", 0.4)
            found = baseline.superimposition(later, baseline.region(arguments.region), arguments.forest)
            progress("Writing the results", 0.6)
            write_image(found.aligned(given.later), stage / files[0], compress=False)
            write_transform(found.to_transform(), stage / TRANSFORM_NAME)
            report = {"version": VERSION, **found.summary(), "reference_to_target_lps": found.matrix.tolist()}
            write_report(report | {"files": files}, stage / REPORT_NAME)
    print(f"Verdict: {found.verdict}. {found.reason}")
    print(f"Expected error in the region: {found.fit.mean_error_mm:.2f} mm")
    print(f"The results are in {arguments.output}")
