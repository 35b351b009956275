"""Installing what the engine needs and Slicer lacks, without touching Slicer's own packages."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from ..i18n import _
from ..worker import installJobs
from ..worker.messages import WorkerError
from .folders import PACKAGES_VARIABLE, RESOURCES, packagesFolder
from .steps import Steps, T, log
from .workerProcess import worker

_STAGING_PREFIX = ".cbct-installing-"


def requirements() -> list[Requirement]:
    return [Requirement(line) for line in (RESOURCES / "requirements.txt").read_text().split()]


def missingPackages() -> list[str]:
    """The names of the requirements that the worker would not find."""
    path = [str(packagesFolder()), *sys.path]

    def satisfied(requirement: Requirement) -> bool:
        found = next(iter(metadata.distributions(name=requirement.name, path=path)), None)
        return found is not None and requirement.specifier.contains(found.version, prereleases=True)

    return [requirement.name for requirement in requirements() if not satisfied(requirement)]


def installMissing() -> Steps[None]:
    """The private folder appears whole or not at all."""
    missing, folder = missingPackages(), packagesFolder()
    if not missing:
        return
    notice = f"CBCT Correspondence is installing {', '.join(missing)} into {folder}"
    log.warning(notice)
    print(notice, flush=True)  # Slicer's log does not reach the terminal of a script.
    worker.stop()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        for outdated in [*folder.parent.glob(f"{_STAGING_PREFIX}*"), *folder.parent.glob(folder.name)]:
            shutil.rmtree(outdated)
        with tempfile.TemporaryDirectory(None, _STAGING_PREFIX, folder.parent, ignore_cleanup_errors=True) as staging:
            pinned = yield from _runPip(installJobs.planInstall, [str(each) for each in requirements()])
            yield from _runPip(installJobs.install, pinned, Path(staging, "packages"))
            Path(staging, "packages", ".gitignore").write_text("*\n")
            Path(staging, "packages").rename(folder)
    except OSError as error:
        message = _(
            "Cannot write to {folder} ({cause}). Copy the extension to a folder that you can write to, or set the "
            "environment variable {variable} to such a folder, and start Slicer again."
        )
        raise WorkerError(
            message.format(folder=folder.parent, cause=error.strerror, variable=PACKAGES_VARIABLE)
        ) from None
    except WorkerError as error:
        message = _(
            "Could not install {packages}. Check the internet connection and the free disk space, and try again. "
            "Behind a proxy, set the environment variable HTTPS_PROXY before starting Slicer. pip said: {cause}"
        )
        raise WorkerError(message.format(packages=", ".join(missing), cause=error)) from None
    log.info("CBCT Correspondence installed %s", ", ".join(pinned))


def _runPip(job: Callable[..., T], *arguments: Any) -> Steps[T]:
    try:
        return (yield from worker.run(job, *arguments))
    finally:
        worker.stop()
