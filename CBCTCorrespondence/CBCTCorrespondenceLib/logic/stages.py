"""The worker names its stages in English. They are listed here so that they can be translated."""

import re
from functools import lru_cache

from ..i18n import _ as inUsersLanguage

_ = str  # Marks the texts for Slicer's translation tools, and leaves them English.

STAGES = (
    _("Compiling the engine, only this once"),
    _("Generating two synthetic heads"),
    _("Downloading {name}"),
    _("Preparing the scans"),
    _("Matching supervoxels"),
    _("Refining"),
    _("Judging the result"),
    _("Drawing the overlays"),
    _("Checking the scans"),
    _("Reading scan {number} of {count}"),
    _("Growing trees"),
    _("Labelling the scans"),
    _("Reinforcing, round {number} of {count}"),
    _("Learning which matches hold"),
    _("Updating trees"),
    _("Saving the forest"),
    _("Reading the scans"),
    _("Matching the scans"),
    _("Following the segments"),
    _("Superimposing"),
    _("Looking at the files"),
    _("Preparing the reference"),
    _("Case {number} of {count}: {stage}"),
    _("Reading the target"),
    _("Carrying labels and landmarks"),
    _("Writing the results"),
    _("Writing the tables"),
    _("Saving the review"),
)


@lru_cache(maxsize=64)
def translatedStage(stage: str) -> str:
    """Any other text, such as a line of pip's, stays as it is."""
    for template in STAGES:
        if found := re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>.+?)", template), stage, re.IGNORECASE):
            parts = found.groupdict()
            if "stage" in parts:
                parts["stage"] = translatedStage(parts["stage"])
            return inUsersLanguage(template).format_map(parts)
    return stage
