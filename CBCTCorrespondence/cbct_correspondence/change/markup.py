"""Self-contained HTML pages. They are built as element trees, so users' text can only ever be text."""

from base64 import b64encode
from collections.abc import Iterable
from xml.etree.ElementTree import Element, tostring

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 14px/1.4 system-ui, sans-serif; color: #1c1c1c; background: white; max-width: 1000px; margin: 2em auto;
  padding: 0 1em; overflow-wrap: break-word; print-color-adjust: exact; -webkit-print-color-adjust: exact }
h1 { font-size: 1.6em; margin-bottom: .4em } h2 { font-size: 1.25em; margin: 1.6em 0 .4em }
h3 { font-size: 1.05em; margin: 1.3em 0 .3em } h2, h3, caption, .lead { break-after: avoid } p { margin: .4em 0 }
.good, .doubtful, .failed, .excluded, .waiting { border-left: 6px solid #888; background: #f1f1f1; padding: .5em .8em }
.good { border-color: #2b7a3d; background: #edf7ee } .doubtful { border-color: #c77700; background: #fff3dc }
.failed { border-color: #b2182b; background: #fdecec }
.small, caption, figcaption { font-size: .86em; color: #444 }
.pictures { display: grid; grid-template-columns: repeat(3, 1fr); gap: 8px; break-inside: avoid }
.cases { display: grid; grid-template-columns: repeat(auto-fill, minmax(300px, 1fr)); gap: 10px }
figure { margin: 0; break-inside: avoid; min-width: 0 } img { width: 100%; display: block } figure h3 { margin: 0 }
.legend { width: 60%; margin: .6em auto; break-before: avoid } .bar { height: 12px; border: 1px solid #888 }
.ticks { display: flex; justify-content: space-between }
table { border-collapse: collapse; width: 100%; margin-bottom: .8em; font-variant-numeric: tabular-nums }
caption { text-align: left; padding-bottom: .4em } tr { break-inside: avoid }
th, td { text-align: left; padding: 2px 6px; border-bottom: 1px solid #ddd; vertical-align: top }
th { border-color: #555; vertical-align: bottom } td { max-width: 16em }
.number { text-align: right } td.number { white-space: nowrap } .within { color: #777 }
@page { margin: 14mm }
@media print { body { font-size: 8.5pt; margin: 0; padding: 0 } section + section { break-before: page }
  .pictures { width: 72%; margin: auto } table { break-inside: avoid } }
"""

Content = Element | str | None


def tag(name: str, *content: Content, **attributes: str) -> Element:
    """An element. `kind` stands for the attribute `class`; None is left out."""
    element = Element(name, {"class" if key == "kind" else key: value for key, value in attributes.items() if value})
    for item in content:
        if isinstance(item, Element):
            element.append(item)
        elif item and len(element):
            element[-1].tail = (element[-1].tail or "") + item
        elif item:
            element.text = (element.text or "") + item
    return element


def image(jpeg: bytes, description: str) -> Element:
    return tag("img", src=f"data:image/jpeg;base64,{b64encode(jpeg).decode()}", alt=description)


def document(title: str, body: Iterable[Content]) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", _STYLE),
    )
    page = tag("html", head, tag("body", tag("h1", title), *body), lang="en")
    return f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n"
