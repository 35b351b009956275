"""`train`: grow a forest from your own scans."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..methods import FEATURE_SETS, METHODS, OBLIQUE, Recipe
from . import options
from .terminal import progress_bar

_NUMBERS = {
    "trees": "how many trees",
    "leaf_size": "about how many of a tree's samples end in one leaf",
    "rounds": "rounds of reinforcement, for a mixed-metric forest",
    "seed": "of the random choices",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scans_and_output(parser)
    parser.add_argument(
        "--method",
        type=str.lower,
        choices=METHODS,
        default=OBLIQUE,
        help="oblique (the default) or mixed-metric, each in its best form; the rest are the papers' variants",
    )
    group = parser.add_argument_group("for experiments")
    group.add_argument("--features", choices=FEATURE_SETS, default=FEATURE_SETS[0], help="default: %(default)s")
    for name, meaning in _NUMBERS.items():
        option, default = f"--{name.replace('_', '-')}", getattr(Recipe, name)
        group.add_argument(option, metavar="N", type=int, default=default, help=f"{meaning} (default: {default})")


def add_scans_and_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scans", metavar="SCAN", type=Path, nargs="+", help="an image file, a folder of them, or a DICOM folder"
    )
    parser.add_argument("--output", metavar="FOREST.npz", type=Path, required=True, help="the file for the new forest")
    options.add_replace(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..forest.training import train

    chosen = {name: getattr(arguments, name) for name in ("method", "features", *_NUMBERS)}
    write_forest(partial(train, **chosen), arguments)


def write_forest(learn: Callable[..., Any], arguments: argparse.Namespace, *other_inputs: Path) -> None:
    """The output is checked before `learn` sees a scan."""
    from ..files.output import staged_file
    from ..forest.training import list_scans

    scans = list_scans(arguments.scans)
    inputs = [*(scan for scan in scans if isinstance(scan, Path)), *other_inputs]
    with staged_file(arguments.output, replace=arguments.replace, inputs=inputs) as path:
        with progress_bar(announce_compiling=True) as progress:
            forest = learn(scans, progress=progress)
        forest.save(path)
    print(
        f"{arguments.output}: {forest.method} ({forest.variant}), {forest.tree_count} trees, {forest.scan_count} scans"
    )
