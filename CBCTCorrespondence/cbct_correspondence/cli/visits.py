"""What the subcommands that compare two scans of one patient share."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..progress import Progress
from .scans import read_scans

if TYPE_CHECKING:
    import SimpleITK as sitk

    from .. import PreparedScan
    from ..change.baseline import Baseline
    from ..grid import Grid
    from ..reference import Reference

REGION_HELP = "a mask's file, an ROI's .mrk.json, or the name or value of a segment of the labels or the template"


def add_scans(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reference", metavar="REFERENCE", type=Path, help="the first scan: a file or a DICOM folder")
    parser.add_argument("target", metavar="TARGET", type=Path, help="the later scan")


def add_regions(parser: argparse.ArgumentParser, required: bool) -> None:
    text = f"a stable region to superimpose on: {REGION_HELP}; may be repeated"
    parser.add_argument("--region", metavar="MASK", action="append", default=[], required=required, help=text)


def add_template(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--template", metavar="DIR", type=Path, help="a template, whose segments and landmarks go to the first scan"
    )


def add_measuring(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--frankfort",
        metavar=("PO_R", "PO_L", "OR_R", "OR_L"),
        nargs=4,
        default=[],
        help='your names for the landmarks of the Frankfort plane; one may be ""',
    )
    parser.add_argument(
        "--midsagittal", metavar="NAME", nargs="+", default=[], help="the midline's landmarks (default: N, S and Ba)"
    )
    parser.add_argument("--measurements", metavar="FILE", type=Path, help="a CSV of measurements besides SNA, SNB, ANB")


@dataclass(frozen=True, eq=False)
class Visits:
    """The inputs, read and checked. `sources` are their files, the later scan's first."""

    first: "Reference"
    first_grid: "Grid"
    later: "sitk.Image"
    template: "Reference | None"
    sources: list[Path]

    def prepared(self, forest: Path | None) -> tuple["Baseline", "PreparedScan"]:
        from .. import prepare
        from ..change.baseline import Baseline
        from ..compute import together
        from ..files.faults import naming

        def later() -> "PreparedScan":
            with naming(self.sources[0]):
                return prepare(self.later)

        baseline, scan = together(lambda: Baseline.of(self.first, self.template, forest), later)
        return baseline, scan


def read_visits(arguments: argparse.Namespace, regions: Sequence[str], progress: Progress) -> Visits:
    import SimpleITK as sitk

    from ..change.regions import find_region, is_region_file
    from ..files.faults import naming
    from ..files.template import open_template
    from ..grid import Grid
    from ..reference import read_reference
    from ..segments import check_segments_lie_on

    progress("Reading the scans", 0.0)
    template = None
    if arguments.template:
        open_template(arguments.template)
        template = read_reference(arguments.template)
    (first,), later = read_scans(arguments)
    assert isinstance(first.scan, sitk.Image)
    sources = [arguments.target, *first.sources, *(template.sources if template else ())]
    for region in regions:
        found = find_region(region, first.segments or (template.segments if template else ()))
        if is_region_file(region):
            sources.append(Path(region))
            with naming(region):
                check_segments_lie_on([found], Grid.of(first.scan))
    return Visits(first, Grid.of(first.scan), later, template, sources)
