"""A scan's patches, cut once and kept for every match."""

from dataclasses import dataclass, field

from ..grid import Grid
from ..motion import Motion
from ..territories import Territory
from ..working import Pyramid
from .patches import SIDE, Patches, centres_of, cut_patches, survey

_BONE_NEARBY = {8: 1.15, 4: 1.25, 2: 1.35, 1: 1.45}
"""By level, the grey that a patch must reach. Thin bone fades as voxels grow."""
_SKIN_CONTRAST = 0.2


@dataclass(frozen=True, eq=False)
class Region:
    """All bone, skin and airway in a scan, or one segment's territory."""

    pyramid: Pyramid
    territory: Territory | None = None
    _cut: dict[tuple[int, int], Patches] = field(default_factory=dict)
    _blurred: dict[float, "Region"] = field(default_factory=dict)

    def patches(self, level: int, stride: int) -> Patches:
        if (level, stride) not in self._cut:
            self._cut[level, stride] = self._cut_patches(level, stride)
        return self._cut[level, stride]

    def blurred(self, sigma: float) -> "Region":
        """The same region of `Pyramid.blurred`."""
        if sigma not in self._blurred:
            coarser = {(level, stride): cut for (level, stride), cut in self._cut.copy().items() if level > 1}
            self._blurred[sigma] = Region(self.pyramid.blurred(sigma), self.territory, coarser)
        return self._blurred[sigma]

    def patches_in(self, territory: Territory, motion: Motion, level: int, stride: int) -> Patches:
        """This scan's patches where a motion takes another scan's territory."""
        volume, mask = self.pyramid[level], territory.mask
        corners = survey(volume, volume.grid.box_around(motion.forward(mask.grid.strided(6).points())), stride)[0]
        return cut_patches(volume, corners[mask.at(motion.backward(centres_of(volume, corners)), 0) > 0.5])

    def nodes(self, spacing: int) -> Grid:
        """Nodes for a field over the region, `spacing` finest voxels apart."""
        return (self.territory.mask if self.territory else self.pyramid[1]).grid.strided(spacing)

    def _cut_patches(self, level: int, stride: int) -> Patches:
        volume = self.pyramid[level]
        if self.territory is None:
            corners, contrast, brightest = survey(volume, tuple(slice(0, n) for n in volume.grid.shape), stride)
            outline = (contrast > _SKIN_CONTRAST) & (level > 1)
            return cut_patches(volume, corners[(brightest > _BONE_NEARBY[level]) | outline])
        mask = self.territory.mask if level == 1 else self.territory.mask.resized(level * self.pyramid.scale)
        box = volume.grid.box_around(mask.grid.corners(), SIDE / 2 * level * self.pyramid.scale)
        corners = survey(volume, box, stride)[0]
        return cut_patches(volume, corners[mask.at(centres_of(volume, corners), 0) > 0.1], mask)
