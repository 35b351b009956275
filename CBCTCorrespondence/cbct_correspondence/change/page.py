"""One patient's page: verdict, pictures and tables."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from .. import __version__
from .markup import Content, document, image, tag
from .result import DIVERGING_COLORS, Cell, Change, Picture, RegionChange, Row, Table

VALIDATION = (
    "Accuracy was validated on simulated change only, not on real scans from before and after treatment. "
    "This is research software, not a medical device."
)
_UNITS = {"mm": "mm", "deg": "°", "mm3": "mm³"}
_SIGNED = ("right", "anterior", "superior", "pitch", "roll", "yaw", "change")
_SIZES = ("centre", "volume", "note")
_EXPLANATIONS = {
    "landmarks": "Grey rows moved less than twice their expected error, which includes the superimposition's.",
    "sizes": "The later volume is that of the first scan's segment as propagated; nothing was segmented anew.",
}


def change_page(change: Change, patient: str = "") -> str:
    """A page that needs no other file."""
    return document(
        f"Change between two scans{f': {patient}' if patient else ''}",
        [
            verdict_line(change.verdict, change.reason),
            tag("p", VALIDATION),
            *(tag("p", note) for note in change.notes),
            *(tag("section", *_region(change, region)) for region in change.regions),
            tag("p", f"Made by CBCT Correspondence {__version__}.", kind="small"),
        ],
    )


def verdict_line(verdict: str, reason: str) -> Element:
    return tag("p", tag("strong", f"Verdict: {verdict}. "), reason, kind=verdict)


def _region(change: Change, region: RegionChange) -> Iterator[Content]:
    on = region.superimposition
    yield tag("h2", f"Superimposed on “{on.region}”")
    yield tag(
        "p",
        tag("strong", f"{on.verdict.capitalize()}. "),
        f"{on.reason} Expected error in the region: {on.fit.mean_error_mm:.2f} mm. The first scan is magenta and the "
        "later one green, so what stayed is grey. The region is outlined in yellow.",
        kind="lead",
    )
    yield _pictures(region.overlays)
    if region.renderings:
        yield tag("h3", "Displacement between corresponding points")
        yield tag(
            "p",
            "On the first scan's segments. The upper row shows the whole displacement, sliding included, so its colour "
            "changes abruptly where a surface slides along itself. Dark grey is outside the later scan.",
            kind="small lead",
        )
        yield _pictures(region.renderings)
        yield _legend(region.limit_mm)
    for name, table in change.tables.items():
        rows = [row for row in table.rows if row["region"] == on.region]
        keys = [key for key in rows[0] if key != "region"]
        statement = f"Frame: {table.frame}. {table.signs}"
        yield tag("h3", name.capitalize())
        if name == "segments":  # One table would be wider than paper.
            sizes = [key for key in keys if key.startswith(_SIZES)]
            yield _table(table, rows, [key for key in keys if key not in sizes], statement)
            yield _table(table, rows, [keys[0], *sizes], f"Frame: {table.frame}. {_EXPLANATIONS['sizes']}")
        else:
            yield _table(table, rows, keys, f"{statement} {_EXPLANATIONS.get(name, '')}")


def _pictures(pictures: Sequence[Picture]) -> Element:
    figures = (tag("figure", image(item.jpeg, item.caption), tag("figcaption", item.caption)) for item in pictures)
    return tag("div", *figures, kind="pictures")


def _legend(limit: float) -> Element:
    stops = ", ".join(f"rgb({red} {green} {blue})" for red, green, blue in DIVERGING_COLORS)
    ticks = (tag("span", f"{share * limit:+g} mm" if share else "0") for share in (-1, -0.5, 0, 0.5, 1))
    bar = tag("div", kind="bar", style=f"background: linear-gradient(to right, {stops})")
    return tag("figure", bar, tag("div", *ticks, kind="ticks small"), kind="legend")


def _table(table: Table, rows: Sequence[Row], keys: Sequence[str], caption: str) -> Element:
    kinds = {key: "number" * any(isinstance(row[key], float) for row in rows) for key in keys}
    head = tag("tr", *(tag("th", _heading(table, key), kind=kinds[key]) for key in keys))
    body = (
        tag("tr", *(tag("td", _text(key, row[key]), kind=kinds[key]) for key in keys), kind="within" * _is_noise(row))
        for row in rows
    )
    return tag("table", tag("caption", caption), tag("thead", head), tag("tbody", *body))


def _is_noise(row: Row) -> bool:
    total, error = row.get("total_mm"), row.get("expected_error_mm")
    return "landmark" in row and isinstance(total, float) and isinstance(error, float) and total < 2 * error


def _heading(table: Table, key: str) -> str:
    *words, last = key.split("_")
    text = f"{' '.join(words)}, {_UNITS[last]}" if last in _UNITS else " ".join([*words, last])
    return table.heading(key).replace(key, text.capitalize())


def _text(key: str, cell: Cell) -> str:
    if not isinstance(cell, float):
        return "\N{EN DASH}" if cell is None else cell
    if key.endswith("mm3") and cell > 100:
        return f"{cell:.0f}"
    return f"{cell:{'+' if key.startswith(_SIGNED) else ''}z.2f}".replace("-", "\N{MINUS SIGN}")
