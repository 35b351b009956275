"""Options that several subcommands share."""

import argparse
from pathlib import Path


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="DIR", type=Path, required=True, help="the folder for the results")
    add_replace(parser)


def add_replace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--replace", action="store_true", help="replace earlier results there")


def add_labels_and_landmarks(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--labels", metavar="FILE", type=Path, help="a label image, or a .seg.nrrd segmentation")
    parser.add_argument("--landmarks", metavar="FILE", type=Path, help="a .mrk.json, .fcsv or .csv file")
    parser.add_argument(
        "--coordinates", type=str.upper, choices=["LPS", "RAS"], help="the system of landmark tables that do not say"
    )


def add_series(parser: argparse.ArgumentParser, *roles: str) -> None:
    """`--ROLE-series` for each role, or plain `--series`."""
    for option in [f"--{role}-series" for role in roles] or ["--series"]:
        parser.add_argument(option, metavar="N", type=int, help="which series, if the DICOM folder has several")


def add_forest(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--forest", metavar="FILE", type=Path, help="a trained forest (default: the shipped one)")
