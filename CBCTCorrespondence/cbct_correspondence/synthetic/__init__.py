"""Generated heads whose true correspondence is known, for the demo and for tests. They are not scans of anyone."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy import optimize

from ..grid import Grid, affine
from . import anatomy
from .solids import Solid

SEGMENT_NAMES = {1: "Mandible", 2: "Maxilla"}
_LOW, _HIGH = np.array([-84.0, -118.0, -108.0]), np.array([84.0, 110.0, 124.0])


@dataclass(frozen=True, eq=False)
class SyntheticHead:
    """A scan, its labels (`SEGMENT_NAMES`, teeth included) and its landmarks in LPS mm."""

    image: sitk.Image
    labels: sitk.Image
    landmarks: dict[str, np.ndarray]

    def dice(self, truth: "SyntheticHead", value: int) -> float:
        ours, true = (sitk.GetArrayViewFromImage(head.labels) == value for head in (self, truth))
        return float(2 * (ours & true).sum() / (ours.sum() + true.sum()))

    def landmark_errors(self, truth: "SyntheticHead") -> np.ndarray:
        return np.array([np.linalg.norm(self.landmarks[name] - point) for name, point in truth.landmarks.items()])


def synthetic_pair(seed: int = 0, spacing: float = 1.0) -> tuple[SyntheticHead, SyntheticHead]:
    """A reference, and a target with another shape, pose, grey scale and noise. `spacing` is the voxel size in mm."""
    random = np.random.default_rng(seed)
    size = 2 * np.round((_HIGH - _LOW) / spacing / 2).astype(int) + 1
    origin = [-spacing * (size[0] // 2), *_LOW[1:]]
    grid = Grid(tuple(size[::-1].tolist()), affine(spacing * np.eye(3), origin))
    grey, jaws, landmarks = _model(grid, random)
    reference = SyntheticHead(_scan(grey, grid, 20, random), _labels(jaws, grid), landmarks)

    shift = random.uniform(-25, 25, 3)
    target_grid = Grid(grid.shape, affine(spacing * np.eye(3), origin + shift))
    to_reference = _deformation(target_grid, shift, random)

    def deformed(voxels: np.ndarray) -> np.ndarray:
        image = sitk.Resample(
            grid.image(voxels), target_grid.image(voxels), to_reference, useNearestNeighborExtrapolator=True
        )
        return sitk.GetArrayFromImage(image)

    def counterpart(point: np.ndarray) -> np.ndarray:
        return optimize.root(lambda guess: to_reference.TransformPoint(guess) - point, point + shift).x

    target = SyntheticHead(
        _scan(0.7 * deformed(grey) + 850, target_grid, 22, random),
        _labels([deformed(jaw) for jaw in jaws], target_grid),
        {name: counterpart(point) for name, point in landmarks.items()},
    )
    return reference, target


def _model(grid: Grid, random: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray], dict[str, np.ndarray]]:
    """Grey values without noise, each jaw's signed distances, and the landmarks."""
    depth, height, width = grid.shape
    half = grid.crop((slice(0, depth), slice(0, height), slice(width // 2, width)))
    bones = {"mandible": anatomy.mandible(half), "maxilla": anatomy.maxilla(half), "cranium": anatomy.cranium(half)}
    lower, upper, air = anatomy.teeth(half, upper=False), anatomy.teeth(half, upper=True), anatomy.air(half)
    for bone in bones.values():
        np.maximum(bone.distance, -air.distance, out=bone.distance)
    skeleton = np.minimum.reduce([solid.distance for solid in (*bones.values(), anatomy.spine(half))])
    dentition, skin = np.minimum(lower.distance, upper.distance), anatomy.skin(half).distance

    grey, roughness = np.full(half.shape, -1000, np.float32), np.zeros(half.shape, np.float32)
    for distance, value, variation in [
        (skin, -60, 15),
        (skin + 5, 40, 30),
        (anatomy.eyes(half).distance, 110, 0),
        (skeleton, 1300, 90),
        (skeleton + 2.5, 550, 170),
        (dentition, 2500, 50),
        (dentition + 1.5, 1800, 50),
        (air.distance, -1000, 0),
    ]:
        near = distance < grid.spacing[0]
        share = np.minimum(0.5 - 0.5 * distance[near] / np.float32(grid.spacing[0]), 1)
        grey[near] += share * (value - grey[near])
        roughness[near] += share * (variation - roughness[near])

    jaws = [
        np.minimum(bones["mandible"].distance, lower.distance),
        np.minimum(bones["maxilla"].distance, upper.distance),
    ]
    textured = _mirrored(grey) + _mirrored(roughness) * _texture(grid, random)
    return textured, [_mirrored(jaw) for jaw in jaws], _landmarks(bones)


def _mirrored(left_half: np.ndarray) -> np.ndarray:
    return np.concatenate([left_half[..., :0:-1], left_half], axis=-1)


def _landmarks(bones: dict[str, Solid]) -> dict[str, np.ndarray]:
    landmarks: dict[str, np.ndarray] = {}
    for name, (bone, near) in anatomy.LANDMARKS.items():
        point = bones[bone].nearest_on_surface(near)
        landmarks |= {f"{name}_R": point * (-1, 1, 1), f"{name}_L": point} if near[0] else {name: point}
    return landmarks


def _texture(grid: Grid, random: np.random.Generator) -> np.ndarray:
    """Blotches a few mm wide, of about unit contrast."""
    coarse = grid.strided(max(1, round(4 / grid.spacing[0])))
    blotches = coarse.image(1.5 * random.standard_normal(coarse.shape, np.float32))
    return sitk.GetArrayFromImage(sitk.Resample(blotches, grid.image(np.zeros(grid.shape, np.uint8))))


def _deformation(target: Grid, shift: np.ndarray, random: np.random.Generator) -> sitk.Transform:
    """From target points to reference points: a turn, other proportions, and waves too gentle to fold."""
    nodes = target.strided(max(1, round(4 / target.spacing[0])))
    points = nodes.points()
    turn = sitk.Euler3DTransform((0, 0, 0), *np.radians(random.uniform(4, 8, 3) * random.choice([-1, 1], 3)))
    linear = np.reshape(turn.GetMatrix(), (3, 3)) * random.uniform(1.01, 1.1, 3)
    moved = (points - shift) @ linear.T
    for wavelength, axis in product((170, 110, 80), range(3)):
        direction = random.standard_normal(3)
        phase = points @ direction / np.linalg.norm(direction) / wavelength + random.random()
        moved[..., axis] += 0.014 * wavelength * np.sin(2 * np.pi * phase)
    return sitk.DisplacementFieldTransform(nodes.image(moved - points))


def _scan(grey: np.ndarray, grid: Grid, noise: float, random: np.random.Generator) -> sitk.Image:
    return grid.image((grey + noise * random.standard_normal(grid.shape, np.float32)).astype(np.int16))


def _labels(jaws: list[np.ndarray], grid: Grid) -> sitk.Image:
    voxels = np.zeros(grid.shape, np.uint8)
    for value, distance in zip(SEGMENT_NAMES, jaws, strict=True):
        voxels[distance < 0] = value
    return grid.image(voxels)
