import subprocess
import sys
from pathlib import Path

import pytest
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.output import staged_file, staged_folder


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def write(folder, text, names=("a", "report"), **options):
    with staged_folder(folder, names=names, **options) as stage:
        for name in names:
            (stage / name).write_text(text)


def test_results_appear_with_their_parents_and_leave_other_files_alone(tmp_path):
    write(tmp_path / "x/y", "1")
    write(tmp_path / "x/y", "2", ["b"])
    with staged_file(tmp_path / "z/c") as path:
        path.write_text("3")
    assert contents(tmp_path) == {"x/y/a": "1", "x/y/report": "1", "x/y/b": "2", "z/c": "3"}


def test_results_are_replaced_only_on_request(tmp_path):
    write(tmp_path, "old")
    with pytest.raises(InputError, match="exists already"):
        write(tmp_path, "new")
    with pytest.raises(InputError, match="exists already"), staged_folder(tmp_path) as stage:
        (stage / "a").write_text("not announced")
    assert contents(tmp_path) == {"a": "old", "report": "old"}
    write(tmp_path, "new", replace=True)
    assert contents(tmp_path) == {"a": "new", "report": "new"}


@pytest.mark.parametrize("source", ["a/scan", "a/../a/scan", "report"])
def test_an_input_is_never_replaced(tmp_path, source):
    write(tmp_path / "a", "input", ["scan"])
    write(tmp_path, "input", ["report"])
    with pytest.raises(InputError, match="is an input"):
        write(tmp_path, "new", replace=True, inputs=[tmp_path / source])
    assert set(contents(tmp_path).values()) == {"input"}


def test_a_file_in_the_way_is_named(tmp_path):
    write(tmp_path, "old")
    with pytest.raises(InputError, match="is a file, where a folder is needed"):
        write(tmp_path / "a/b", "new")


def test_an_interrupted_job_leaves_not_even_a_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), staged_folder(tmp_path / "x/y") as stage:
        (stage / "a").write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("moves", range(4))
def test_an_interruption_between_any_two_moves_restores_the_earlier_result(tmp_path, monkeypatch, moves):
    write(tmp_path, "old")
    countdown, move = iter(range(moves, -10, -1)), Path.replace

    def move_and_interrupt(source, destination):
        move(source, destination)
        assert not (tmp_path / "report").exists() or (tmp_path / "report").read_text() == (tmp_path / "a").read_text()
        if next(countdown) == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", move_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, "new", replace=True)
    assert contents(tmp_path) == {"a": "old", "report": "old"}


def test_a_killed_job_harms_no_earlier_result_and_does_not_block_the_next(tmp_path):
    write(tmp_path, "old")
    script = (
        "import sys; from cbct_correspondence.files.output import staged_folder\n"
        "with staged_folder(sys.argv[1], replace=True) as stage:\n"
        "    (stage / 'report').write_text('half'); print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as job:
        assert job.stdout.readline()
        job.kill()
        job.wait()
    visible = {name: text for name, text in contents(tmp_path).items() if not name.startswith(".unfinished-")}
    assert visible == {"a": "old", "report": "old"}
    write(tmp_path, "new", replace=True)
    assert (tmp_path / "report").read_text() == "new"


def test_no_writer_takes_a_full_disk_for_success(tmp_path):
    pytest.importorskip("resource")
    script = """
import resource, sys, numpy as np, SimpleITK as sitk
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.images import write_image, write_picture, write_transform
from cbct_correspondence.files.output import staged_file
noise = np.random.default_rng(0).random((16, 16, 16, 3))
jobs = {f"a.{end}": (write_image, sitk.GetImageFromArray(noise[..., 0])) for end in sys.argv[2:]}
jobs["a.png"] = write_picture, np.uint8(255 * noise.reshape(64, 64, 3))
jobs["a.h5"] = write_transform, sitk.DisplacementFieldTransform(sitk.GetImageFromArray(noise))
resource.setrlimit(resource.RLIMIT_FSIZE, (12000, 12000))
for name, (write, value) in jobs.items():
    try:
        with staged_file(f"{sys.argv[1]}/{name}") as path:
            write(value, path)
    except InputError as error:
        print(error)
"""
    endings = ["nii", "nii.gz", "nrrd", "nhdr", "mha", "mhd", "gipl", "gipl.gz"]
    job = subprocess.run(
        [sys.executable, "-c", script, tmp_path, *endings], capture_output=True, text=True, check=False
    )
    assert (job.returncode, job.stdout.count("cannot be written")) == (0, len(endings) + 2), job.stdout + job.stderr
    assert not list(tmp_path.iterdir())
