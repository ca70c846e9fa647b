import shutil
from contextlib import chdir

import psutil
import pytest
from clips import find_beeps
from ofx_host import list_worker_pids
from scenes import COMMANDS, SCENES, TOLERANCE, compute_max_difference, render_scenes


@pytest.fixture(scope="module")
def windows_directory(share_directory):
    shutil.copytree(
        share_directory / "linux", share_directory / "windows", ignore=shutil.ignore_patterns("out", "ofx", ".acutance")
    )
    with chdir(share_directory / "windows"):
        render_scenes()
    for pid in list_worker_pids():
        psutil.Process(pid).kill()
    return share_directory / "windows"


@pytest.mark.parametrize("scene", SCENES)
def test_pixels_match_linux(share_directory, windows_directory, scene):
    assert (
        compute_max_difference(share_directory / "linux" / "out" / scene, windows_directory / "out" / scene)
        <= TOLERANCE
    )


def test_movie_preserves_audio(windows_directory):
    assert (
        find_beeps(windows_directory / "out" / "movie" / "clïp.mkv")
        == find_beeps(windows_directory / "in" / "clïp.mkv")
        != []
    )


@pytest.mark.parametrize("scene", ["shot", "graph", "movie"])
def test_windows_resumes_linux_render(acutance, share_directory, here, scene):
    shutil.copytree(share_directory / "linux", here, dirs_exist_ok=True)
    assert "0 rendered, 3 already up to date" in acutance(*COMMANDS[scene], "--resume")
