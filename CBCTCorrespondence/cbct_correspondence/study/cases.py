"""The cases of a study, from a folder of scans or from a CSV file."""

from collections.abc import Collection
from pathlib import Path

from ..change.names import plain
from ..errors import InputError
from ..files.dicom_header import DicomImage, looks_like_dicom, read_dicom_header
from ..files.faults import naming
from ..files.images import image_suffix
from ..files.spreadsheet import find_sheet, parse_number
from ..limits import check_limit

MAX_CASES = 100_000
FIRST, LATER = "first scan", "later scan"
_HEADINGS = {
    "patient": ("patient", "patient id", "subject", "case", "name", "id"),
    "visit": ("visit",),
    "reference": ("reference", "reference scan"),
    "target": ("target", "target scan", "scan"),
    FIRST: (FIRST, "first", "before", "baseline"),
    LATER: (LATER, "later", "after", "follow-up"),
    "labels": ("labels", "first labels", "reference labels"),
    "landmarks": ("landmarks", "first landmarks", "reference landmarks"),
    "target landmarks": ("target landmarks", "later landmarks"),
    "region": ("region",),
    "orientation": ("orientation",),
    "reference series": ("reference series", "first series"),
    "target series": ("target series", "later series", "series"),
}
_COLUMNS = {plain(heading): column for column, headings in _HEADINGS.items() for heading in headings}

Entry = dict[str, str]
"""A case's cells by column, as they were written."""


def entries_in_folder(folder: Path, others: Collection[Path]) -> list[Entry]:
    """Each image file, DICOM file and subfolder, but for `others`: the study's own files."""

    def is_scan(path: Path) -> bool:
        unwanted = path.name.startswith(".") or path.name.upper() == "DICOMDIR"
        if unwanted or any(other.is_relative_to(path.resolve()) for other in others):
            return False
        return path.is_dir() or (
            image_suffix(path) != ".seg.nrrd" and bool(image_suffix(path) or looks_like_dicom(path))
        )

    with naming(folder):
        scans = list(filter(is_scan, sorted(folder.iterdir())))
        if not scans:
            raise InputError("holds no scans: no image files, and no folders of DICOM files")
        check_limit(len(scans), MAX_CASES, "cases")
        if all(map(_is_slice, scans)):
            raise InputError("holds the slices of one DICOM scan; give the folder that has a subfolder for each scan")
    return [{"target": scan.name} for scan in scans]


def entries_in_table(path: Path) -> list[Entry]:
    """Columns that mean nothing here, such as an age or a group, are passed over."""
    with naming(path):
        if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
            path.stat()
            raise InputError("is neither a folder of scans nor a CSV file of cases")
        text = path.read_text(encoding="utf-8-sig")
        check_limit(text.count("\n"), 2 * MAX_CASES, "lines")
        sheet = find_sheet(text, lambda row: bool({"target", LATER} & {_COLUMNS.get(plain(cell)) for cell in row}))
        if not sheet:
            raise InputError("needs a header such as 'patient,first scan,later scan', 'reference,target' or 'target'")
        columns = [_COLUMNS.get(plain(cell), "") for cell in sheet.header]
        for group in [*({column} for column in _HEADINGS), {"reference", FIRST}, {"target", LATER}]:
            if len(alike := [cell for cell, column in zip(sheet.header, columns, strict=True) if column in group]) > 1:
                raise InputError(f"the columns {alike[0]!r} and {alike[1]!r} mean the same; rename one of them")
        entries = []
        for line, row in sheet.rows:
            entry = {column: cell for column, cell in zip(columns, row, strict=True) if column}
            if plain(row[0]) in ("total", "sum") and not (entry.get("target") or entry.get(LATER)):
                continue
            for column in (column for column, cell in entry.items() if cell and column.endswith("series")):
                if not (number := parse_number(entry[column], line)).is_integer():
                    raise InputError(f"line {line}: a series is a whole number, unlike {entry[column]!r}")
                entry[column] = str(int(number))
            entries.append(entry)
        if not entries:
            raise InputError("lists no cases below its header")
        check_limit(len(entries), MAX_CASES, "cases")
    return entries


def _is_slice(path: Path) -> bool:
    header = path.is_file() and not image_suffix(path) and read_dicom_header(path)
    return isinstance(header, DicomImage) and header.shape[0] == 1


def scan_name(cell: str) -> str:
    name = Path(cell).name
    return name[: len(name) - len(image_suffix(name))]
