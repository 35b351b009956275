"""Templates: a scan with its segments and markups, as a folder of ordinary files."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from ..errors import InputError
from ..grid import Grid
from ..segments import Segment, on_one_grid
from .faults import naming
from .images import without_metadata, write_image
from .landmarks import Landmarks, read_landmarks, write_landmarks
from .output import check_not_the_users, staged_folder
from .seg_nrrd import write_segmentation

VERSION = 1
_MANIFEST, _SCAN, _SEGMENTS, _MARKUPS = "template.json", "scan.nrrd", "segments.seg.nrrd", "markups"


@dataclass(frozen=True)
class Template:
    """A template's files. The markups are in order, by name."""

    scan: Path
    segments: Path | None
    markups: dict[str, Path]


def is_template(path: Path | str) -> bool:
    """Whether `path` is a template's folder, or the manifest in one."""
    return (_folder(Path(path)) / _MANIFEST).is_file()


def open_template(path: Path | str) -> Template:
    folder = _folder(Path(path))
    with naming(folder):
        if not is_template(folder):
            raise InputError(f"is not a template: it has no {_MANIFEST}")
        try:
            manifest = json.loads((folder / _MANIFEST).read_bytes())
            version = manifest["version"]
            if version == VERSION:
                markups = {
                    str(item["name"]): folder / _MARKUPS / Path(item["file"]).name for item in manifest["markups"]
                }
                template = Template(folder / _SCAN, folder / _SEGMENTS if manifest["segments"] else None, markups)
        except (ValueError, KeyError, TypeError, RecursionError):
            raise InputError(f"its {_MANIFEST} is damaged") from None
        if version != VERSION:
            raise InputError(f"is a template of version {version!r}; this program reads version {VERSION}")
        for file in (template.scan, template.segments, *markups.values()):
            if file and not file.is_file():
                raise InputError(f"is an incomplete template: {file.name} is missing")
    return template


def save_template(
    folder: Path | str,
    scan: sitk.Image,
    segments: Sequence[Segment] = (),
    markups: Sequence[Path | str] | Mapping[str, Landmarks] = (),
    replace: bool = False,
    inputs: Sequence[Path | str] = (),
) -> Template:
    """Save a template. Of the scan's header only the grid is kept.

    `markups` are landmarks by name, or files that each give their name. `inputs` are files that must not be replaced.
    """
    if isinstance(markups, Mapping):
        lists = list(markups.items())
    else:
        lists = [(re.sub(r"(\.mrk)?\.\w+$", "", Path(path).name), read_landmarks(path)) for path in markups]
        inputs = [*inputs, *markups]
    names = [_SCAN, _SEGMENTS, _MARKUPS, _MANIFEST]
    if not is_template(folder):
        check_not_the_users(folder, names, "template")
    with staged_folder(folder, replace=replace, inputs=inputs, names=names) as stage:
        write_image(without_metadata(scan), stage / _SCAN)
        if segments:
            write_segmentation(*on_one_grid(segments, Grid.of(scan)), stage / _SEGMENTS)
        files: dict[str, str] = {}
        for number, (name, landmarks) in enumerate(lists, 1):
            plain_name = re.sub(r"[^\w -]", "_", name)[:60]
            file = f"{number:02}-{plain_name}.mrk.json"
            (stage / _MARKUPS).mkdir(exist_ok=True)
            write_landmarks(landmarks, stage / _MARKUPS / file)
            files[f"{name} ({number})" if name in files else name] = file
        listing = [{"name": name, "file": file} for name, file in files.items()]
        manifest = {"version": VERSION, "segments": bool(segments), "markups": listing}
        (stage / _MANIFEST).write_text(json.dumps(manifest, indent=2, ensure_ascii=False), encoding="utf-8")
    return open_template(folder)


def _folder(path: Path) -> Path:
    return path.parent if path.name == _MANIFEST else path
