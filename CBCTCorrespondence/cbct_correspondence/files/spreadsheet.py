"""CSV files as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?\d{1,3}([., '])\d{3}(?!\1)[.,]\d+")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MOST_TITLE_ROWS = 50


@dataclass(frozen=True)
class Sheet:
    """The rows above the header, the header, and the filled rows below it with their line numbers."""

    titles: list[list[str]]
    header: list[str]
    rows: Iterator[tuple[int, list[str]]]
    separator: str


def find_sheet(text: str, is_header: Callable[[list[str]], bool]) -> Sheet | None:
    """Split a table by whichever separator reveals its header. Rows are padded to the header's length."""
    for separator in ",;\t|":
        rows = split_rows(text, separator)
        titles: list[list[str]] = []
        for _, row in islice(rows, _MOST_TITLE_ROWS):
            if is_header(row):
                return Sheet(titles, row, _below(row, rows), separator)
            titles.append(row)
    return None


def split_rows(text: str, separator: str = ",") -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with their line numbers, and without spaces around cells."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error:
        raise InputError(f"line {reader.line_num} is not a row of a table") from None


def parse_number(cell: str, line: int) -> float:
    """A number with a decimal point or a decimal comma."""
    plain = plain_number(cell)
    if not _NUMBER.fullmatch(plain):
        raise InputError(f"line {line}: {cell[:30]!r} is not a plain number, such as -12.5")
    return float(plain.replace(",", "."))


def parse_code(cell: str) -> str:
    """A flag or a code in lower case, without the decimals that a number's format adds: '0,00' is '0'."""
    return re.sub(r"(?<=\d)[.,]0*$", "", cell.lower())


def plain_number(cell: str) -> str:
    """A number in ASCII, without thousands marks where they cannot be taken for decimal marks."""
    plain = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    grouped = _GROUPED.fullmatch(plain)
    return plain.replace(grouped[1], "") if grouped else plain


def write_rows(path: Path, rows: Iterable[Sequence[object]], separator: str = ",") -> None:
    """Write a table in which no cell can act as a formula."""
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows([as_text(str(cell)) for cell in row] for row in rows)


def as_text(cell: str) -> str:
    """The cell, after an apostrophe if a spreadsheet would otherwise compute it."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell) else cell


def _below(header: list[str], rows: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    width = max(at for at, name in enumerate(header, 1) if name)
    for line, row in rows:
        if any(row[len(header) :]):
            raise InputError(f"line {line} has more cells than the header; does a cell hold the separator?")
        if row[:width] != header[:width] and not (row[0].startswith(("#", "```")) and not any(row[1:])):
            cells = [cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell for cell in row]
            yield line, (cells + [""] * len(header))[: len(header)]
