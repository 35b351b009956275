"""Other registration programs, on input prepared in their favour. Only their registration calls are timed."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import SimpleITK as sitk
from cases import Case, Result
from cbct_correspondence.grid import Grid, affine
from scipy.optimize import least_squares

_SPACING = {"openkbp": 2.0, "mice-any-pose": None}


def silence() -> None:
    """greedy prints every iteration, from C++."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def greedy(case: Case, linear: str = "100x50x0", deformable: str = "100x50x10") -> Result:
    from picsl_greedy import Greedy3D

    fixed, moving, program = *_prepared(case), Greedy3D()
    common = "-float -i fixed moving -m NCC 2x2x2"
    began = perf_counter()
    program.execute(f"{common} -a -ia-image-centers -n {linear} -o matrix", fixed=fixed, moving=moving, matrix=None)
    program.execute(f"{common} -it matrix -n {deformable} -o field", field=None)
    seconds = perf_counter() - began
    to_ras = np.diag([-1.0, -1, 1, 1])
    matrix = to_ras @ np.array(program["matrix"]) @ to_ras
    first = sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())
    field = sitk.DisplacementFieldTransform(sitk.Cast(program["field"], sitk.sitkVectorFloat64))
    return _result(case, seconds, sitk.CompositeTransform([first, field]))


def greedy_quick(case: Case) -> Result:
    return greedy(case, "100x50x0x0", "100x30x0")


def elastix(case: Case) -> Result:
    import itk

    prepared = _prepared(case)
    fixed, moving = (itk.image_from_array(sitk.GetArrayFromImage(image)) for image in prepared)
    for image in (fixed, moving):
        image.SetSpacing(prepared[0].GetSpacing())
        image.SetOrigin(prepared[0].GetOrigin())
    maps = itk.ParameterObject.New()
    for kind in ("rigid", "affine", "bspline"):
        maps.AddParameterMap(maps.GetDefaultParameterMap(kind))
    register = itk.elastix_registration_method  # ITK loads its modules on first use.
    began = perf_counter()
    _, found = register(fixed, moving, parameter_object=maps, log_to_console=False)
    seconds = perf_counter() - began
    with TemporaryDirectory() as folder:
        field = itk.array_from_image(
            itk.transformix_deformation_field(moving, found, output_directory=str(Path(folder)))
        )
    return _result(case, seconds, sitk.DisplacementFieldTransform(Grid.of(prepared[0]).image(field.astype(float))))


def _prepared(case: Case) -> list[sitk.Image]:
    """Target and reference as floats, centred on one grid that holds both, with air at zero and metal clipped."""
    images = [case.target.image, case.reference.image]
    spacing = _SPACING.get(case.suite, 1.0) or min(images[0].GetSpacing())
    size = np.ceil(np.max([np.ptp(Grid.of(image).corners(), axis=0) for image in images], 0) / spacing).astype(int)
    common = Grid(tuple(size[::-1]), affine(spacing * np.eye(3), -spacing * (size - 1) / 2))
    prepared = []
    for image in images:
        voxels, grid = sitk.GetArrayFromImage(image).astype(np.float32), Grid.of(image)
        air = max(voxels.min(), -1000)
        clipped = grid.image((voxels.clip(air, np.percentile(voxels, 99.8)) - air).astype(np.float32))
        shift = sitk.TranslationTransform(3, grid.centre.tolist())
        prepared.append(sitk.Resample(clipped, common.image(np.zeros(common.shape, np.uint8)), shift))
    return prepared


def _result(case: Case, seconds: float, centred: sitk.Transform) -> Result:
    centres = [Grid.of(side.image).centre for side in (case.reference, case.target)]
    there, back = (sitk.TranslationTransform(3, shift.tolist()) for shift in (centres[0], -centres[1]))
    to_reference = sitk.CompositeTransform([there, centred, back])
    labels = case.reference.labels
    if labels:
        labels = sitk.GetArrayFromImage(sitk.Resample(labels, case.target.image, to_reference, sitk.sitkLabelLinear))
    lattice = Grid.of(case.target.image).points()[::6, ::6, ::6].reshape(-1, 3)
    origins = np.array([to_reference.TransformPoint(point) for point in lattice.tolist()])

    def preimage(point: np.ndarray) -> np.ndarray:
        start = lattice[np.linalg.norm(origins - point, axis=1).argmin()]
        return least_squares(lambda guess: to_reference.TransformPoint(guess.tolist()) - point, start).x

    points = [preimage(point) for point in case.reference.positions(case.shared_landmarks)]
    return Result(seconds, labels, np.reshape(points, (-1, 3)))
