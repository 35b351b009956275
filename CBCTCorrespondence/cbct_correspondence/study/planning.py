"""From what the user names to the cases of a study."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from ..change.names import file_names
from ..change.regions import is_region_file
from ..errors import InputError
from ..files.template import is_template
from .cases import FIRST, LATER, Entry, entries_in_folder, entries_in_table, scan_name
from .plan import CHANGE, TRANSFER, Case, Settings, Source


def plan_study(
    listing: Path, output: Path, given: Source, regions: Sequence[str], settings: Settings
) -> tuple[list[Case], Settings]:
    """`given` is a reference for all cases, or the template if the cases name their own. Its scan may be empty."""
    if listing.is_dir():
        own = [output, *(Path(name).resolve() for name in (given.labels, *filter(is_region_file, regions)) if name)]
        own += [Path(given.scan).resolve()] if given.scan and is_template(given.scan) else []
        entries, base = entries_in_folder(listing, own), listing
    else:
        entries, base = entries_in_table(listing), listing.parent
    paired = bool({"reference", FIRST} & set(entries[0]))
    asks_for_change = regions or {LATER, "region"} & set(entries[0]) or (paired and given.scan)
    settings = replace(settings, job=settings.job or (CHANGE if asks_for_change else TRANSFER))
    if paired and given.scan:
        settings, given = replace(settings, template=given), Source("")
    if not paired and not given.scan:
        raise InputError(f"{listing}: names only targets; give the reference or the template before it")
    if settings.job == TRANSFER and settings.template:
        raise InputError(f"{listing}: names a reference for each transfer, so no other can be given")
    if settings.job == TRANSFER and (regions or settings.measurements or settings.frankfort or settings.midsagittal):
        raise InputError("regions, planes and measurements are for change, and this is a transfer; name a --region")
    if settings.job == CHANGE and not (regions or settings.template or "region" in entries[0]):
        raise InputError("change needs a stable region: give --region, a column 'region', or a template")
    if settings.shapes and not (settings.template if settings.job == CHANGE else given.scan):
        raise InputError(
            "shapes correspond only if one reference is carried to all targets, or a template to all pairs"
        )

    patients = [entry.get("patient") or scan_name(entry.get("target") or entry.get(LATER, "")) for entry in entries]
    names = file_names(f"{who} {entry.get('visit', '')}" for who, entry in zip(patients, entries, strict=True))
    cases = [_case(*parts, base, given, regions) for parts in zip(names, patients, entries, strict=True)]
    return cases, settings


def absolute(path: Path | str | None) -> str:
    return str(Path(path).absolute()) if path else ""


def _case(name: str, patient: str, entry: Entry, base: Path, given: Source, regions: Sequence[str]) -> Case:
    def file(*columns: str) -> str:
        cell = next(filter(None, map(entry.get, columns)), "")
        return absolute(cell and base / (PureWindowsPath(cell).as_posix() if not (base / cell).exists() else cell))

    def series(column: str) -> int | None:
        return int(entry[column]) if entry.get(column) else None

    region = entry.get("region", "")
    return Case(
        name,
        patient,
        Source(
            file("reference", FIRST) or given.scan,
            file("labels") or given.labels,
            file("landmarks") or given.landmarks,
            series("reference series") if entry.get("reference series") else given.series,
        ),
        Source(file("target", LATER), landmarks=file("target landmarks"), series=series("target series")),
        [file("region") if is_region_file(region) else region] if region else regions,
        file("orientation"),
    )
