"""Turning what goes wrong with a file into one line that names it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError


@contextmanager
def naming(source: Path | str) -> Iterator[None]:
    """Put `source` in front of the message of whatever is wrong with an input."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from None
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{source}: is not UTF-8 text; in a spreadsheet, save it as 'CSV UTF-8'") from None
    except MemoryError:
        raise InputError(f"{source}: there is not enough memory for it") from None


@contextmanager
def itk_failure_means(cause: str) -> Iterator[None]:
    """Replace ITK's messages, which run to many lines and may quote a header."""
    try:
        yield
    except RuntimeError as error:
        if "allocate memory" in str(error) or "bad_alloc" in str(error):
            raise MemoryError from None
        if "orthonormal" in str(error):
            raise InputError(SHEARED_NIFTI) from None
        raise InputError(cause) from None


SHEARED_NIFTI = "has a sheared grid (gantry tilt), which is not supported in NIfTI; give the DICOM or an NRRD file"
