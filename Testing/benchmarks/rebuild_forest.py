"""Rebuild the shipped forest: `python Testing/benchmarks/rebuild_forest.py DATA [--output FILE]`.

DATA holds heads/<name>/image.nii.gz and openkbp/<patient>/image.nii.gz. docs/training.md credits the scans.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from cbct_correspondence import train
from cbct_correspondence.methods import SHIPPED_PATH

TRAINING_HEADS = ("cbct-face", "ct-neck", "ct-visible-female")


def training_scans(data: Path) -> list[Path]:
    """Those whose use for the shipped forest is allowed."""
    folders = [*(data / "heads" / name for name in TRAINING_HEADS), *sorted((data / "openkbp").iterdir())]
    return [folder / "image.nii.gz" for folder in folders if not folder.is_file()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", type=Path, default=SHIPPED_PATH)
    arguments = parser.parse_args()
    # The statistics for updating would make the file seven times as large.
    forest = replace(train(training_scans(arguments.data)), memory=None)
    forest.save(arguments.output)
    print(f"{arguments.output}: {forest.scan_count} scans, {arguments.output.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
