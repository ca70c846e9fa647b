import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from ofx_host import MockHost, list_worker_pids
from support import (
    ROOT,
    SHARP,
    SOFT,
    compute_psnr,
    downsample_by_box,
    draw_disc,
    draw_icon,
    load_photograph,
    make_plate,
    read_image,
    resize_with_lanczos,
    write_image,
)

import acutance as api
from acutance.plugins import doctor
from acutance.plugins.openfx import bundle
from acutance.plugins.openfx.manifest import build_manifest

pytestmark = pytest.mark.slow


def create_host_with_worker(plugin_directory, directory, *command):
    """Copy the bundle to `directory`, and load it with `command` as its worker."""
    shutil.copytree(plugin_directory, directory, dirs_exist_ok=True)
    bundle.get_manifest_path(directory).write_bytes(build_manifest(command))
    return MockHost(bundle.get_binary_path(directory))


def test_nodes_are_described_without_starting_worker(host):
    names = {"Upscale", "Deblur", "Degrade", "ClipArt", "Recolour", "Halftone", "Screen", "MoireMeter"}
    names |= {"Denoise", "Regrain"}
    assert set(host.plugins) == {f"org.acutance.{name}" for name in names}
    initial_pids = list_worker_pids()
    for node in map(host.create, names):
        assert node["OfxImageEffectPluginPropGrouping"] == "Acutance"
        for parameter in node.parameters.values():
            is_group = "Group" in parameter["OfxParamPropType"]
            assert parameter["OfxParamPropHint"] or parameter["OfxParamPropSecret"] or is_group
    node = host.create("Upscale")
    visible_clips = [name for name, clip in node.clips.items() if "OfxParamPropSecret" not in clip.properties]
    assert visible_clips == ["Source", "Paint", "Matte1", "Matte2", "Matte3", "Matte4", "Output"]
    assert [node.parameters["scale"][f"OfxParamProp{bound}"] for bound in ("Min", "Default", "Max")] == [1, 2, 8]
    assert list_worker_pids() == initial_pids


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("ClipArt", api.clipart),
        ("Halftone", api.halftone),
        ("Degrade", lambda image: api.degrade(image, "bicubic:1")),
    ],
)
def test_render_matches_python_api(host, name, function):
    node = host.create(name)
    node.connect("Source", draw_icon(24)[0], origin=(-3, 5))
    assert node.render() == pytest.approx(function(draw_icon(24)[0]), abs=1e-4)
    assert host.count_unreleased_images() == 0


@pytest.mark.slow
def test_deblur_with_matte_matches_python_api(host):
    plate = np.dstack([make_plate(48), np.ones((48, 48), np.float32)])
    matte = draw_disc(48, 16)
    node = host.create("Deblur", kernel="defocus:2")
    node.connect("Source", plate)
    node.connect("Matte1", matte.repeat(4, 2))
    expected = api.deblur(plate, kernel="defocus:2", mattes={"face": matte})
    assert np.abs(expected - plate).max() > 0.02
    assert node.render() == pytest.approx(expected, abs=1e-4)


def test_clipart_scale_is_released_menu_with_custom_slider(host):
    node = host.create("ClipArt", customScale=2.5)
    assert list(node.parameters["scale"].properties["OfxParamPropChoiceOption"]) == ["2", "4", "8", "custom"]
    node.connect("Source", draw_icon(24)[0])
    for choice, scale in ("4", 4), ("custom", 2.5):
        node.set_values(scale=choice)
        assert node.render() == pytest.approx(api.clipart(draw_icon(24)[0], scale=scale), abs=1e-4)


@pytest.mark.parametrize("name", ["Recolour", "Screen", "MoireMeter"])
def test_other_nodes_fill_render_window(host, name):
    node = host.create(name)
    node.connect("Source", draw_icon(24)[0])
    assert node.render()[..., 3] == pytest.approx(draw_icon(24)[0][..., 3])


def test_region_and_format_scale_with_overscan_and_pixel_aspect(host):
    node = host.create("Upscale", scale=3)
    node.connect("Source", make_plate(20), origin=(-2, -4), aspect=2.0)
    assert node.get_region_of_definition() == [-12, -12, 108, 48]
    assert node.get_output_format(0, 0, 16, 12) == [0, 0, 48, 36]
    assert np.array_equal(node.render(window=(0, 0, 9, 6)), node.render()[42:48, 6:15])


def test_upscale_beats_lanczos_before_analysis_and_matches_cli_after(host, acutance):
    frames = [make_plate(64), make_plate(64)[::-1]]
    node = host.create("Upscale", shotFile=str(Path("host.yaml").absolute()), matte2Name="hero")
    node.connect("Source", *frames)
    ground_truth = load_photograph(128) ** 2.2
    assert compute_psnr(node.render()[..., :3], ground_truth) > compute_psnr(
        resize_with_lanczos(frames[0]), ground_truth
    )

    node.connect("Matte2", draw_disc(64, 28))
    node.press("analyse")
    node.press("saveShot")
    assert node.progress_fractions
    for frame, image in enumerate(frames, 1):
        write_image(f"in.{frame}.exr", image)
    write_image("matte.exr", draw_disc(64, 28))
    actual = node.render(2)[..., :3]
    for directory, options in ("fresh", []), ("saved", ["--kernel", "host.yaml"]):
        acutance("upscale", "in.#.exr", "-o", f"{directory}/", "--matte", "hero=matte.exr", *options)
        assert actual == pytest.approx(read_image(f"{directory}/in.2.exr"), abs=1e-4)


def test_loaded_kernel_is_editable(host, tmp_path):
    api.Shot.of(SOFT).save(tmp_path / "shot.yaml")
    node = host.create("Upscale", shotFile=str(tmp_path / "shot.yaml"))
    node.connect("Source", make_plate())
    node.press("loadShot")
    assert (node.get_value("backgroundBase"), node.get_value("backgroundSigma1")) == ("bicubic", 1.6)
    node.set_values(backgroundSigma1=0.4, backgroundSigma2=0.4)
    assert node.render()[..., :3] == pytest.approx(api.upscale(make_plate(), kernel=SHARP), abs=1e-4)


def test_sharpening_and_blur_domain_are_saved(host, tmp_path):
    kernel = api.Kernel("disk", (1, 1), 0, 1.5, 2.4)
    api.Shot.of(kernel).save(tmp_path / "shot.yaml")
    node = host.create("Upscale", shotFile=str(tmp_path / "shot.yaml"))
    node.connect("Source", make_plate())
    node.press("loadShot")
    assert (node.get_value("backgroundSharpen"), node.get_value("backgroundRadius")) == (1.5, 2.4)
    node.set_values(backgroundSharpen=0.5, blurred_in="curve")
    node.press("saveShot")
    saved = api.Shot.load(tmp_path / "shot.yaml")
    assert (saved.kernel, saved.blurred_in) == (kernel._replace(sharpen=0.5), "curve")
    assert node.render()[..., :3] == pytest.approx(api.upscale(make_plate(), kernel=saved), abs=1e-4)


def test_first_release_project_renders_with_stored_analysis(host):
    shot_path = ROOT / "tests" / "released" / "shot.yaml"
    controls = {"backgroundBase": "disk", "backgroundSigma1": 1.49, "backgroundSigma2": 1.32, "backgroundAngle": 175}
    node = host.create("Upscale", analysis=shot_path.read_text(), **controls)
    node.connect("Source", make_plate())
    assert node.render()[..., :3] == pytest.approx(api.upscale(make_plate(), kernel=api.Shot.load(shot_path)), abs=1e-4)


def test_fixed_resolution_host_gets_source_size(host, monkeypatch):
    monkeypatch.setitem(host.properties, "OfxImageEffectPropSupportsMultiResolution", [0])
    node = host.create("Upscale")
    node.connect("Source", make_plate(32))
    assert node.get_region_of_definition() == [0, 0, 32, 32]
    assert downsample_by_box(node.render()[..., :3], 8) == pytest.approx(downsample_by_box(make_plate(32), 8), abs=0.01)
    node.set_values(framing="zoom")
    assert downsample_by_box(node.render()[..., :3], 8) == pytest.approx(
        downsample_by_box(make_plate(32)[8:24, 8:24], 4), abs=0.05
    )


def test_error_message_persists_until_fixed(host):
    node = host.create("Degrade", kernel="100%s:1")
    clip = node.connect("Source", make_plate(8))
    assert node.render() is None
    assert "'100%s:1'" in node.message
    node.set_values(kernel="disk")
    assert node.render() is not None
    assert node.message == ""
    clip.depth = "OfxBitDepthByte"
    assert node.render() is None
    assert "needs float" in node.message


def test_parallel_and_chained_renders(host):
    nodes = [host.create("Upscale") for _ in range(4)]
    for index, node in enumerate(nodes):
        node.connect("Source", make_plate(24) * (index + 1))
    with ThreadPoolExecutor(4) as pool:
        parallel_results = list(pool.map(lambda node: node.render(), nodes))
    assert all(np.array_equal(image, node.render()) for image, node in zip(parallel_results, nodes, strict=True))
    nodes[1].connect("Source", parallel_results[0]).source = lambda _: nodes[0].render()
    nodes[1].press("analyse")
    assert nodes[1].get_value("backgroundBase") != "unmeasured"


def test_cancellation_leaves_no_state(host):
    node = host.create("Upscale", tile=32)
    node.connect("Source", make_plate(128))
    node.cancel = lambda: True
    assert node.render() is None
    node.press("analyse")
    assert (node.get_value("analysis"), node.message, host.count_unreleased_images()) == ("", "", 0)


def test_worker_is_restarted_after_crash_during_render(host):
    node = host.create("Recolour")
    clip = node.connect("Source", draw_icon(16)[0])
    node.get_region_of_definition()
    pids_to_kill = list_worker_pids()
    get_pixels = clip.source

    def kill_worker_and_get_pixels(time):
        if pids_to_kill:
            os.kill(pids_to_kill.pop(), signal.SIGKILL)
        return get_pixels(time)

    clip.source = kill_worker_and_get_pixels
    assert node.render() == pytest.approx(draw_icon(16)[0])
    assert not pids_to_kill


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [(["/no/such/python"], "cannot start"), (["/bin/false"], "worker"), (["/bin/sleep", "600"], "timed out")],
)
def test_missing_crashing_or_hung_worker_reports_error(plugin_directory, tmp_path, monkeypatch, command, expected_text):
    monkeypatch.setenv("ACUTANCE_WORKER_TIMEOUT", "1")
    node = create_host_with_worker(plugin_directory, tmp_path, *command).create("Upscale")
    node.connect("Source", make_plate(8))
    assert node.render(window=(0, 0, 16, 16)) is None
    assert expected_text in node.message


def test_shim_passes_address_sanitizer_and_stops_worker(plugin_directory, tmp_path):
    shutil.copytree(plugin_directory, tmp_path, dirs_exist_ok=True)
    binary = bundle.get_binary_path(tmp_path)
    sources = [ROOT / "plugins" / "openfx" / "shim" / name for name in ("linux.c", "requests.c", "shim.c")]
    flags = ["-shared", "-fPIC", "-g", "-O1", "-Wall", "-Wextra", "-Werror"]
    flags += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(["gcc", *flags, *sources, "-o", binary], check=True)
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    # Python itself leaks, so only invalid accesses are checked.
    environment = os.environ | {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}
    process = subprocess.run(
        [sys.executable, ROOT / "tests" / "ofx_host.py", binary], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert not Path(f"/proc/{int(process.stdout)}").exists()


def test_worker_exits_when_host_is_killed(plugin_directory):
    script = """
import os, sys, ofx_host
ofx_host.MockHost(sys.argv[1]).create("Screen").get_region_of_definition()
ofx_host.print_worker_pids()
os.kill(os.getpid(), 9)
"""
    # The pipe closes only once the worker, which inherits it, has exited too.
    process = subprocess.run(
        [sys.executable, "-c", script, bundle.get_binary_path(plugin_directory)],
        cwd=ROOT / "tests",
        capture_output=True,
        timeout=120,
    )
    assert process.returncode == -9
    assert int(process.stdout) > 0


def test_doctor_accepts_current_bundle_and_reports_stale_one(acutance, plugin_directory, here, monkeypatch):
    assert "ok    worker" in acutance("doctor", "--plugins", plugin_directory)
    create_host_with_worker(plugin_directory, here, "/old/python")
    # The worker check does not use the bundle, and takes seconds to repeat.
    monkeypatch.setattr(doctor, "_check_worker", lambda: "skipped")
    assert acutance.get_exit_code("doctor", "--plugins", here) == 1
    assert "acutance plugin install" in acutance.out
