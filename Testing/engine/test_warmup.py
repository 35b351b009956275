"""Each test asks a new process, as a user's first run is."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import cbct_correspondence as cc
import pytest
from cbct_correspondence.supervoxels import _slic

LATE_KERNELS = """
import gc
import numba
import cbct_correspondence as cc
from cbct_correspondence.cli import main
from cbct_correspondence.files.images import write_image
from cbct_correspondence.files.landmarks import Landmarks, write_landmarks
from cbct_correspondence.synthetic import synthetic_pair
from pathlib import Path

def loaded():
    kernels = (item for item in gc.get_objects() if type(item) is numba.core.registry.CPUDispatcher)
    return {(kernel.py_func.__name__, str(types)) for kernel in kernels for types in kernel.signatures}

cc.warm_up()
warm = loaded()
reference, target = synthetic_pair(seed=1, spacing=2.0)
write_image(reference.image, "a.nrrd")
write_image(target.image, "b.nrrd")
write_image(reference.labels, "labels.nrrd")
write_landmarks(Landmarks.of(reference.landmarks), Path("points.mrk.json"))
assert main("transfer a.nrrd b.nrrd --labels labels.nrrd --landmarks points.mrk.json --output out".split()) == 0
assert len(warm) > 20
print(sorted(loaded() - warm))
"""

FIRST_RUN = """
import contextlib, io
from cbct_correspondence.cli.terminal import progress_bar
from cbct_correspondence.probe import doubled

with contextlib.redirect_stdout(io.StringIO()) as said, progress_bar(announce_compiling=True) as progress:
    progress("Matching", 0.1)
print(doubled(21), said.getvalue().strip())
"""


def last_line(code, folder, **environment):
    command = [sys.executable, "-c", code]
    output = subprocess.check_output(command, cwd=folder, env=os.environ | environment, text=True)
    return output.splitlines()[-1]


def test_only_a_cache_for_this_python_and_processor_spares_the_compiling(tmp_path):
    def needs_compiling(**environment):
        code = "import cbct_correspondence as cc; print(cc.needs_compiling())"
        return {"True": True, "False": False}[last_line(code, tmp_path, NUMBA_CACHE_DIR=str(tmp_path), **environment)]

    cc.warm_up()
    assert not cc.needs_compiling()
    assert needs_compiling()
    (cache,) = tmp_path.glob("cbct_correspondence_*")
    for index in Path(_slic.stats.cache_path).glob("*.nbi"):
        shutil.copy(index, cache)
    assert not needs_compiling()
    assert needs_compiling(NUMBA_CPU_NAME="generic")
    for index in list(cache.iterdir()):
        index.replace(index.with_name(index.name.replace(".py3", ".py2")))
    assert needs_compiling()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not take its cache folder from the environment")
@pytest.mark.parametrize(("home", "advice", "kept"), [("home", "happens once", 1), ("file", "NUMBA_CACHE_DIR", 0)])
def test_a_read_only_install_keeps_its_kernels_in_the_home_folder_or_runs_without(tmp_path, home, advice, kept):
    # Files stand where numba wants folders, since permissions do not stop an administrator.
    package = tmp_path / "cbct_correspondence"
    shutil.copytree(Path(cc.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in package.glob("**/"):
        (folder / "__pycache__").touch()
    (tmp_path / "file").touch()
    (package / "probe.py").write_text("from .compute import kernel\n@kernel\ndef doubled(x): return 2 * x")
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / home)) | {"TMPDIR": str(tmp_path)}
    line = last_line(FIRST_RUN, tmp_path, NUMBA_CACHE_DIR="", **places)
    assert line.startswith("42 Compiling")
    assert advice in line
    assert [index.relative_to(tmp_path).parts[0] for index in tmp_path.rglob("*.nbi")] == ["home"] * kept


def test_a_transfer_after_warming_up_needs_no_further_kernel(tmp_path):
    assert last_line(LATE_KERNELS, tmp_path) == "[]"
