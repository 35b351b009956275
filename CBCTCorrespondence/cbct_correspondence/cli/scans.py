"""Reading the reference and the target that a subcommand names."""

import argparse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import SimpleITK as sitk

    from ..reference import Reference


def read_scans(
    arguments: argparse.Namespace, *further: Callable[[], "Reference"]
) -> tuple[list["Reference"], "sitk.Image"]:
    """The references and the target, two at once, while the engine is imported: each takes about as long as a match."""
    from ..files.images import read_scan
    from ..files.itk_guards import decimal_points
    from ..reference import read_reference

    with decimal_points(), ThreadPoolExecutor(2) as pool:  # The locale is the whole process's.
        files = arguments.reference, arguments.labels, arguments.landmarks
        first = pool.submit(
            read_reference, *files, series=arguments.reference_series, coordinates=arguments.coordinates
        )
        target = pool.submit(read_scan, arguments.target, arguments.target_series)
        others = [pool.submit(read) for read in further]
        import_module("..pipeline", __package__)
    reference, scan = first.result(), target.result()
    return [reference, *(other.result() for other in others)], scan
