"""Results appear whole or not at all. They replace earlier results only on request, and inputs never."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError


@contextmanager
def staged_folder(
    folder: Path | str, *, replace: bool = False, inputs: Iterable[Path | str] = (), names: Sequence[str] = ()
) -> Iterator[Path]:
    """Give a hidden folder to write in, whose contents move to `folder` if the block succeeds.

    Other files in `folder` are left alone. `names` are the results to expect: they are checked before the block
    runs, and earlier ones go even if the block does not write them. The last of them marks a finished result,
    so it is the first to leave and the last to arrive.
    """
    folder, sources = Path(folder), [Path(source) for source in inputs]
    check_output(folder, names, replace=replace, inputs=sources)
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    try:
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=nearest, ignore_cleanup_errors=True) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            new.mkdir()
            old.mkdir()
            yield new
            names = [*sorted({entry.name for entry in new.iterdir()} - set(names)), *names]
            check_output(folder, names, replace=replace, inputs=sources)
            _flush(new)
            if folder.exists():
                leaving = [(folder / name, old / name) for name in reversed(names)]
                _move_all_or_none(leaving + [(new / name, folder / name) for name in names])
            else:
                folder.parent.mkdir(parents=True, exist_ok=True)
                new.rename(folder)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror or error}") from None


@contextmanager
def staged_file(path: Path | str, *, replace: bool = False, inputs: Iterable[Path | str] = ()) -> Iterator[Path]:
    """Give a hidden path of the same name to write to, which becomes `path` if the block succeeds."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give the name of a file")
    with staged_folder(path.parent, replace=replace, inputs=inputs, names=[path.name]) as stage:
        yield stage / path.name


def check_output(
    folder: Path, names: Iterable[str], *, replace: bool = False, inputs: Iterable[Path | str] = ()
) -> None:
    """Refuse to write these names in `folder` if that would harm something."""
    for place in (folder, *folder.parents):
        if place.exists() and not place.is_dir():
            raise InputError(f"{place}: is a file, where a folder is needed")
    taken = [folder / name for name in names if (folder / name).exists()]
    sources = [Path(source).resolve() for source in inputs if Path(source).exists()]
    for path in taken:
        if any(path.samefile(place) for source in sources for place in (source, *source.parents)):
            raise InputError(f"{path}: is an input, or holds one, and is never replaced; choose another output")
    if taken and not replace:
        raise InputError(f"{taken[0]}: exists already; choose another output, or ask for --replace")


def check_not_the_users(folder: Path | str, names: Iterable[str], kind: str) -> None:
    """For a folder that holds no earlier `kind`: what has these names there is the user's, and never replaced."""
    if taken := [name for name in names if Path(folder, name).exists()]:
        raise InputError(f"{folder}: is no {kind}, but has a {taken[0]!r} of its own; choose another folder")


def _flush(folder: Path) -> None:
    """Some disks report that they are full only now."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("r+b") as stream:
                os.fsync(stream.fileno())


def _move_all_or_none(moves: list[tuple[Path, Path]]) -> None:
    begun = []
    try:
        for source, destination in moves:
            if source.exists():
                begun.append((source, destination))
                source.replace(destination)
    except BaseException:
        for source, destination in reversed(begun):
            if not source.exists():
                destination.replace(source)
        raise
