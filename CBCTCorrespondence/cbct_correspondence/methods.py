"""The kinds of forest, and the shipped one. Needs no numba, so that the shell and the panel can describe them."""

from dataclasses import dataclass
from pathlib import Path

from .errors import InputError

FORMAT_VERSION = 1
SHIPPED_PATH = Path(__file__).parent / "data" / "forest.npz"

OBLIQUE, MIXED_METRIC = "oblique", "mixed-metric"
VARIANTS = {
    "dpc": OBLIQUE,
    "ir": OBLIQUE,
    "ir-ss": OBLIQUE,
    "ofts": OBLIQUE,
    "clurf": MIXED_METRIC,
    "mmrf": MIXED_METRIC,
    "mmrf-cr": MIXED_METRIC,
}
"""The papers' names, each with its kind of forest. Their OFOU is `update` of an oblique forest."""
BEST_VARIANTS = {OBLIQUE: "ofts", MIXED_METRIC: "mmrf-cr"}
METHODS = (*BEST_VARIANTS, *VARIANTS)
FEATURE_SETS = ("signed", "papers")

MAX_TRAINING_SCANS = 1000
_RANGES = {"trees": (1, 256), "leaf_size": (2, 1000), "rounds": (1, 50), "seed": (0, 2**32 - 1)}


@dataclass(frozen=True)
class Recipe:
    """How to grow. A node with fewer than twice `leaf_size` of a tree's samples is not split."""

    variant: str
    trees: int = 32
    leaf_size: int = 24
    rounds: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        if self.variant not in VARIANTS:
            raise InputError(f"there is no method {self.variant!r}; choose from {', '.join(METHODS)}")
        for name, (low, high) in _RANGES.items():
            if getattr(self, name) not in range(low, high + 1):
                raise InputError(f"{name.replace('_', ' ')} must be a whole number from {low} to {high:,}")
