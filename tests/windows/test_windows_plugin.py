"""The plugin for Windows, in the mock host."""

import ctypes
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from ofx_host import MockHost, list_worker_pids
from support import ROOT, SOFT, draw_icon, make_plate

import acutance as api
from acutance.plugins.cli import run
from acutance.plugins.openfx import bundle
from acutance.plugins.openfx.manifest import build_manifest


@pytest.fixture(scope="module")
def plugin_directory(require_plugin, tmp_path_factory):
    directory = tmp_path_factory.mktemp("ofx") / "plug ins 東京 100%"
    assert run(["plugin", "install", "--to", str(directory)]) == 0
    yield directory
    for worker in list_worker_pids():
        psutil.Process(worker).kill()


@pytest.fixture(scope="module")
def host(plugin_directory):
    return MockHost(bundle.get_binary_path(plugin_directory))


def create_node_with_worker(plugin_directory, directory, *command):
    shutil.copytree(plugin_directory, directory, dirs_exist_ok=True)
    bundle.get_manifest_path(directory).write_bytes(build_manifest(command))
    node = MockHost(bundle.get_binary_path(directory)).create("Upscale")
    node.connect("Source", make_plate(8))
    return node


def get_process_tree(pid):
    """Return process `pid` and its descendants. A virtual environment's python.exe launches the real one."""
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def wait_for_exit(processes):
    return not psutil.wait_procs(processes, 10)[1]


def test_unicode_shot_file_sets_controls_and_pixels(host, tmp_path):
    api.Shot.of(SOFT).save(tmp_path / "東京 é.yaml")
    node = host.create("Upscale", shotFile=str(tmp_path / "東京 é.yaml"))
    node.connect("Source", make_plate())
    node.press("loadShot")
    assert (node.get_value("backgroundBase"), node.get_value("backgroundSigma1")) == ("bicubic", 1.6)
    assert node.render()[..., :3] == pytest.approx(api.upscale(make_plate(), kernel=SOFT), abs=1e-4)
    assert host.count_unreleased_images() == 0


def test_shared_memory_grows_for_large_images(host):
    image = np.random.default_rng(0).random((300, 500, 4), np.float32)
    image[..., 3] = 1
    node = host.create("Upscale", mix=0.0, scale=3)
    node.connect("Source", image)
    assert np.abs(node.render() - api.upscale(image, scale=3, kernel=SOFT, mix=0.0)).max() < 1e-4


def test_parallel_and_cancelled_renders(host):
    nodes = [host.create("Upscale") for _ in range(4)]
    for index, node in enumerate(nodes):
        node.connect("Source", make_plate(24) * (index + 1))
    with ThreadPoolExecutor(4) as pool:
        parallel_results = list(pool.map(lambda node: node.render(), nodes))
    assert all(np.array_equal(image, node.render()) for image, node in zip(parallel_results, nodes, strict=True))
    node = host.create("Upscale", tile=32)
    node.connect("Source", make_plate(128))
    node.cancel = lambda: True
    assert (node.render(), node.message) == (None, "")


def test_shared_memory_file_is_exclusive_and_deleted(host, monkeypatch, tmp_path):
    monkeypatch.setenv("TMP", str(tmp_path))
    node = host.create("Recolour")
    open_results = []
    clip = node.connect("Source", draw_icon(16)[0])

    def try_opening_files(_time):
        for path in tmp_path.iterdir():
            try:
                path.open("rb").close()
            except PermissionError:
                open_results.append("denied")
            else:
                open_results.append("opened")
        return draw_icon(16)[0]

    clip.source = try_opening_files
    assert node.render() is not None
    assert set(open_results) == {"denied"}
    deadline = time.monotonic() + 5
    while list(tmp_path.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not list(tmp_path.iterdir())


def test_worker_is_restarted_after_crash_during_render(host):
    node = host.create("Recolour")
    clip = node.connect("Source", draw_icon(16)[0])
    node.get_region_of_definition()
    processes_to_kill = [get_process_tree(*list_worker_pids())[-1]]
    get_pixels = clip.source

    def kill_worker_and_get_pixels(frame_time):
        if processes_to_kill:
            processes_to_kill.pop().kill()
        return get_pixels(frame_time)

    clip.source = kill_worker_and_get_pixels
    assert node.render() == pytest.approx(draw_icon(16)[0])
    assert not processes_to_kill


def test_worker_gets_arguments_clean_environment_and_no_window(plugin_directory, tmp_path, monkeypatch):
    for name in "OCIO", "PYTHONHOME", "SHOW":
        monkeypatch.setenv(name, "東京")
    script = """import ctypes, json, os, sys
window = ctypes.windll.user32.IsWindowVisible(ctypes.windll.kernel32.GetConsoleWindow())
json.dump([sys.argv[2:], [n for n in os.environ if os.environ[n] == "東京"], window], open(sys.argv[1], "w"))"""
    arguments = ["a b\\", 'say "x\\" \\\\', "", "%PATH% é"]
    node = create_node_with_worker(
        plugin_directory, tmp_path, sys.executable, "-c", script, str(tmp_path / "report.json"), *arguments
    )
    assert node.render(window=(0, 0, 16, 16)) is None
    assert "crashed" in node.message
    assert json.loads((tmp_path / "report.json").read_text()) == [arguments, ["SHOW"], 0]


def test_missing_worker_reports_error(plugin_directory, tmp_path):
    node = create_node_with_worker(plugin_directory, tmp_path, str(tmp_path / "gone" / "python.exe"))
    assert node.render(window=(0, 0, 16, 16)) is None
    assert "cannot start" in node.message


def test_hung_worker_is_terminated_with_error(plugin_directory, tmp_path):
    node = create_node_with_worker(
        plugin_directory, tmp_path, sys.executable, "-c", "import time; time.sleep(600)", "openfx.worker"
    )
    initial_pids = set(list_worker_pids())
    processes = []
    node.cancel = lambda: bool(
        processes.extend(process for pid in set(list_worker_pids()) - initial_pids for process in get_process_tree(pid))
    )
    # The shim reads the copy of the environment that its own C runtime keeps.
    ctypes.cdll.msvcrt._putenv(b"ACUTANCE_WORKER_TIMEOUT=2")
    try:
        assert node.render(window=(0, 0, 16, 16)) is None
    finally:
        ctypes.cdll.msvcrt._putenv(b"ACUTANCE_WORKER_TIMEOUT=")
    assert "timed out" in node.message
    assert processes
    assert wait_for_exit(processes)


@pytest.mark.parametrize("exit_mode", ["killed", "unloads"])
def test_unresponsive_worker_exits_with_host(plugin_directory, tmp_path, exit_mode):
    shutil.copytree(plugin_directory, tmp_path, dirs_exist_ok=True)
    sleep_command = sys.executable, "-c", "import time; time.sleep(600)", "openfx.worker"
    bundle.get_manifest_path(tmp_path).write_bytes(build_manifest(sleep_command))
    script = """import _ctypes, os, sys, numpy, ofx_host
host = ofx_host.MockHost(sys.argv[1])
node = host.create("Screen")
node.connect("Source", numpy.ones((4, 4, 4)))
node.cancel = lambda: True
node.render(window=(0, 0, 4, 4))
print(os.getpid(), end=" ")
ofx_host.print_worker_pids()
input()
_ctypes.FreeLibrary(host.library._handle)
input()"""
    command = [sys.executable, "-c", script, bundle.get_binary_path(tmp_path)]
    with subprocess.Popen(
        command, cwd=ROOT / "tests", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as launcher:
        host_pid, worker_pid = map(int, launcher.stdout.readline().split())
        processes = get_process_tree(worker_pid)
        if exit_mode == "killed":
            psutil.Process(host_pid).kill()
        else:
            launcher.stdin.write(b"\n")
        assert wait_for_exit(processes)
        launcher.kill()


def test_install_replaces_loaded_plugin_and_passes_doctor(acutance, plugin_directory, host):
    acutance("plugin", "install", "--to", plugin_directory)
    assert "ok    worker" in acutance("doctor", "--plugins", plugin_directory)


def test_install_uses_search_path_or_prints_advice(require_plugin, acutance, here, monkeypatch):
    assert Path(r"C:\Program Files\Common Files\OFX\Plugins") in bundle.get_search_directories()
    monkeypatch.setenv("USERPROFILE", str(here))
    monkeypatch.delenv("OFX_PLUGIN_PATH", raising=False)
    monkeypatch.setattr(bundle, "OFX_DIRECTORY", here / "Common Files")
    assert "OFX_PLUGIN_PATH" not in acutance("plugin", "install")
    assert Path("Common Files/Acutance.ofx.bundle/Contents/Win64/Acutance.ofx").is_file()
    assert Path(".Natron/Acutance/acutance_export.py").is_file()

    Path("blocked").touch()
    monkeypatch.setattr(bundle, "OFX_DIRECTORY", here / "blocked")
    advice = acutance("plugin", "install")
    assert f"add {here / '.OFX' / 'Plugins'} to OFX_PLUGIN_PATH" in advice
    assert "Run as administrator" in advice
    assert "Run as administrator" in acutance.get_error("plugin", "install", "--to", "blocked")
