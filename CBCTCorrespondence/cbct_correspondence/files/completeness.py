"""Whether a file holds all its voxels.

ITK fills a cut-off NIfTI or GIPL file with zeros, and ignores the checksum of a compressed MetaImage.
"""

import gzip
import math
import os
import re
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import SimpleITK as sitk

from ..errors import InputError

_GIPL_HEADER_BYTES = 256
_MOST_COMPRESSION = 1032  # of the deflate method


def promised_bytes(header: sitk.ImageFileReader) -> int:
    """The length, once unpacked, that the header promises; 0 for formats whose readers check it themselves."""
    voxels = math.prod(header.GetSize())
    if header.GetImageIO() == "NiftiImageIO":
        start = max(348, int(float(header.GetMetaData("vox_offset"))))
        return start + voxels * int(header.GetMetaData("bitpix")) // 8
    if header.GetImageIO() == "GiplImageIO":
        return _GIPL_HEADER_BYTES + voxels * sitk.Image(1, 1, header.GetPixelID()).GetSizeOfPixelComponent()
    return 0


def check_length(path: Path, promised: int) -> None:
    """Refuse, without unpacking it, a file that is too small for its promise."""
    if path.stat().st_size * (_MOST_COMPRESSION if _is_packed(path) else 1) < promised:
        raise InputError("is cut off: it is shorter than its header says")


def check_unpacked(path: Path, promised: int, image: sitk.Image) -> None:
    """Refuse a compressed file that ends early or fails its checksum. `image` is what ITK made of it."""
    if path.suffix.lower() in (".mha", ".mhd"):
        _check_metaimage(path)
    if not promised or not _is_packed(path):
        return
    length = 0
    try:
        if _checksum_fits(path, promised, image):
            return
        with gzip.open(path) as stream:
            while length <= 2 * promised and (block := stream.read(1 << 22)):
                length += len(block)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        length = 0
    if length < promised:
        raise InputError("is cut off or damaged: it does not unpack to what its header says")


def _checksum_fits(path: Path, promised: int, image: sitk.Image) -> bool:
    """Saves unpacking twice: unless ITK rescaled or swapped them, the voxels that it read give the file's checksum."""
    voxels = sitk.GetArrayViewFromImage(image)
    if voxels.nbytes > promised:
        return False
    with path.open("rb") as file, gzip.open(file) as stream:
        header = stream.read(min(promised - voxels.nbytes, 1 << 20))
        file.seek(-8, os.SEEK_END)
        return file.read() == struct.pack("<II", zlib.crc32(voxels.data, zlib.crc32(header)), promised % 2**32)


def _check_metaimage(path: Path) -> None:
    with path.open("rb") as stream:
        header = stream.read(1 << 16)
    data = re.search(rb"^ElementDataFile *= *(.*?)\s*?\n", header, re.MULTILINE)
    if not data or not re.search(rb"^CompressedData *= *[Tt1]", header[: data.start()], re.MULTILINE):
        return
    local = data[1].upper() == b"LOCAL"
    source = path if local else path.parent / os.fsdecode(data[1])
    if not source.is_file():  # A list of files, which ITK alone understands.
        return
    unpacker = zlib.decompressobj(zlib.MAX_WBITS + 32)
    with source.open("rb") as stream, suppress(zlib.error):
        stream.seek(data.end() if local else 0)
        while not unpacker.eof and (block := stream.read(1 << 16)):
            unpacker.decompress(block)
    if not unpacker.eof:
        raise InputError("is cut off or damaged: its voxels do not unpack")


def _is_packed(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"
