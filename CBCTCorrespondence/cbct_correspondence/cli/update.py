"""`update`: teach an oblique forest more scans."""

import argparse
from functools import partial
from pathlib import Path

from .train import add_scans_and_output, write_forest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("forest", metavar="FOREST", type=Path, help="an oblique forest from `train` or `update`")
    add_scans_and_output(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..forest.training import update

    write_forest(partial(update, arguments.forest), arguments, arguments.forest)
