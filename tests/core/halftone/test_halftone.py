import re

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import binary_dilation, binary_erosion, gaussian_filter, label
from support import (
    downsample_by_box,
    downsample_through_kernel,
    load_photograph,
    read_header,
    read_image,
    resize_with_lanczos,
    write_image,
    write_inks,
)

import acutance as api
from acutance.core.arrays.window import Window
from acutance.core.halftone import bands
from acutance.core.halftone.detect import find_screen
from acutance.core.halftone.measure import MEASUREMENT_COUNT
from acutance.core.halftone.methods import ScanUpscaler
from acutance.core.halftone.networks import ScanUpscalingNetwork
from acutance.core.halftone.screen import SHAPES, STANDARD_ANGLES, HalftoneScreen, apply_screens, separate_inks
from acutance.core.plate import plane_store
from acutance.core.weights import load_network
from acutance.nodes.artwork.moire_meter import MoireMeter
from acutance.nodes.read import Read

pytestmark = pytest.mark.slow


def make_inks(size=256):
    return separate_inks(load_photograph(size).transpose(2, 0, 1)).transpose(1, 2, 0)


def make_plates(tone, period=5.3, angles=STANDARD_ANGLES):
    screens = [HalftoneScreen(period, angle) for angle in angles[-tone.shape[2] :]]
    return apply_screens(tone.transpose(2, 0, 1), screens).transpose(1, 2, 0)


def simulate_scan(tone, period, optical_sigma=0.3, angles=STANDARD_ANGLES):
    dots = make_plates(tone.repeat(4, 0).repeat(4, 1), 4 * period, angles)
    page = (1 - 0.85 * dots[..., :3]) * (1 - 0.85 * dots[..., 3:]) * 0.92
    return downsample_by_box(gaussian_filter(page, (4 * optical_sigma, 4 * optical_sigma, 0)), 4).astype(np.float32)


@pytest.mark.parametrize("shape", SHAPES)
def test_screen_coverage_equals_tone(shape):
    tones = np.array([0, 0.1, 0.5, 0.8, 1], np.float32)
    actual = apply_screens(
        tones[:, None, None] * np.ones((200, 200), np.float32), [HalftoneScreen(7.3, 22, shape=shape)] * 5
    )
    assert actual.mean((1, 2)) == pytest.approx(tones, abs=0.006)


@pytest.mark.parametrize("shape", SHAPES)
def test_detected_screen_extrapolates_beyond_plate(shape):
    expected = HalftoneScreen(6.37, 71.3, (0.31, 0.77), shape)
    actual = find_screen(apply_screens(1 - load_photograph(300)[None, ..., 1], [expected])[0] > 0.5)
    assert actual.shape == shape
    distant_window = Window(500, 500, 100, 100)
    assert np.abs(actual.render_thresholds(distant_window) - expected.render_thresholds(distant_window)).mean() < 0.04


def test_plates_stay_binary_with_same_screen_which_is_logged(acutance):
    write_inks(
        "in.tif", make_plates(downsample_by_box(make_inks())), XResolution=530.0, YResolution=530.0, ResolutionUnit="in"
    )
    acutance("halftone", "in.tif", "-o", "out.tif")
    result = read_image("out.tif")
    assert set(np.unique(result)) == {0, 1}
    assert np.abs(result - make_plates(make_inks())).mean() < 0.065
    assert "100.0 lines per inch" in acutance.log
    assert read_header("out.tif").getattribute("XResolution") == 1060


@pytest.mark.parametrize("scale", [1.5, 3, 6])
def test_plates_are_screened_again_at_final_size(scale):
    def draw_ramps(size):
        ramp = (np.arange(size, dtype=np.float32) + 0.5) / size
        return 0.1 + 0.8 * np.dstack(np.broadcast_arrays(ramp, ramp[:, None], 1 - ramp, 0.3 * ramp[:, None]))

    result = api.halftone(make_plates(draw_ramps(96)), cmyk=True, scale=scale)
    assert set(np.unique(result)) == {0, 1}
    assert np.abs(result - make_plates(draw_ramps(int(96 * scale)))).mean() < 0.04


def test_lettering_has_no_dots_at_large_scale():
    letters = draw_line_art()[1]
    page = letters.copy()
    page[:70] = make_plates(np.full((70, 160, 1), 0.3, np.float32))[..., 0]
    ink = api.halftone(1 - page.astype(np.float32), scale=5, colorspace="display")[400:] < 0.5
    for actual, expected in (ink, letters[80:]), (~ink, ~letters[80:]):
        assert label(actual, np.ones((3, 3)))[1] <= label(expected)[1]


def test_scan_has_no_coloured_speckle_in_blacks_at_large_scale():
    tone = make_inks(64)
    tone[16:48, :, :3] = 0
    tone[16:48, :, 3] = 1
    scan = simulate_scan(tone, 3.1) + np.random.default_rng(0).normal(0, 0.004, (64, 64, 3)).astype(np.float32)
    result = api.halftone(scan, scale=8, colorspace="display")
    assert result.shape == (512, 512, 3)
    assert np.ptp(result[160:352], axis=2).mean() < 1.2 * np.ptp(scan[20:44], axis=2).mean()
    assert np.abs(downsample_by_box(result, 4) - api.halftone(scan, colorspace="display")).mean() < 0.01


def test_format_centres_cut_out_and_excludes_scale(acutance):
    alpha = np.pad(np.ones((32, 32, 1), np.float32), [(8, 8), (8, 8), (0, 0)])
    write_image("in.png", np.dstack([simulate_scan(make_inks(48), 4.5), alpha]))
    acutance("halftone", "in.png", "-o", "out.png", "--format", "200x144")
    expected_alpha = np.pad(alpha[..., 0].repeat(3, 0).repeat(3, 1), [(0, 0), (28, 28)])
    assert np.abs(read_image("out.png")[..., 3] - expected_alpha).mean() < 0.01
    assert "not both" in acutance.get_error("halftone", "in.png", "-o", "out.png", "--scale", 3, "--format", "HD")


def test_solids_and_paper_stay_pure_on_one_ink_plate():
    tone = np.full((96, 96, 1), 0.4, np.float32)
    tone[10:40], tone[60:90] = 1, 0
    tone[70:73] = 1
    result = 1 - api.halftone(1 - make_plates(tone), colorspace="display")
    assert result[26:74].all()
    assert result[141:145].all()
    assert not result[150:174].any()


def draw_line_art(size=160):
    """Return the masks of the hairlines and of the lettering on a one-bit page."""
    lines = Image.new("1", (size, size))
    letters = Image.new("1", (size, size))
    for index, (start, end) in enumerate([(4, 30), (30, 95), (100, 120), (150, 140)]):
        ImageDraw.Draw(lines).line([start, 0, end, size // 2], 1, 1 + index % 2)
    ImageDraw.Draw(letters).text((4, size // 2 + 8), "Who goes there\nat this hour?", 1, ImageFont.load_default(21))
    return np.asarray(lines), np.asarray(letters)


@pytest.mark.parametrize("period", [4.3, 6, 9, None])
def test_lines_and_lettering_stay_solid_beside_screentone(period):
    lines, letters = draw_line_art()
    tone = np.zeros((160, 160, 1), np.float32)
    tone[:, 80:] = 0.25 if period else 0
    page = make_plates(tone, period or 5)[..., 0].astype(bool) | lines | letters
    ink = api.halftone(1 - page.astype(np.float32), colorspace="display").squeeze() < 0.5

    near_lines = binary_dilation(lines.repeat(2, 0).repeat(2, 1), iterations=2)
    components, _ = label(ink & near_lines, np.ones((3, 3)))
    assert len(set(components[0]) & set(components[159]) - {0}) == 4
    assert ink[binary_erosion(letters.repeat(2, 0).repeat(2, 1))].mean() > 0.98
    assert ink[:160, 170:][~near_lines[:160, 170:]].mean() == pytest.approx(tone.max(), abs=0.02)


def test_dark_tint_has_no_outline():
    tone = np.zeros((96, 96, 1), np.float32)
    tone[:, 41:] = 0.75
    ink = 1 - api.halftone(1 - make_plates(tone), descreen=True, colorspace="display").squeeze()
    assert ink.mean(0).max() < 0.82


@pytest.mark.parametrize("repeats", [(4, 2), (8, 3)])
def test_screentone_is_detected_among_lettering(repeats):
    page = np.tile(draw_line_art()[1][80:140], repeats)
    assert find_screen(page) is None
    page[:90, :90] = make_plates(np.full((90, 90, 1), 0.3, np.float32))[..., 0]
    assert find_screen(page).period == pytest.approx(5.3, abs=0.01)


def test_error_diffusion_is_detected_and_preserves_tone(acutance):
    Image.fromarray((load_photograph(128)[..., 1] * 255).astype(np.uint8)).convert("1").save("in.png")
    acutance("halftone", "in.png", "-o", "out.png")
    assert "no regular screen" in acutance.log
    assert set(np.unique(read_image("out.png"))) == {0, 1}
    assert (
        np.abs(downsample_by_box(read_image("out.png"), 16) - downsample_by_box(read_image("in.png"), 8)).mean() < 0.025
    )


def test_scan_has_lower_error_than_lanczos():
    ground_truth = simulate_scan(make_inks(128), 4.6)
    result = api.halftone(downsample_by_box(ground_truth), colorspace="display")
    assert (
        np.abs(result - ground_truth).mean()
        < 0.55 * np.abs(resize_with_lanczos(downsample_by_box(ground_truth)) - ground_truth).mean()
    )


@pytest.mark.parametrize(("period", "optical_sigma"), [(6, 0.4), (11, 0.6), (17, 1.3), (28, 1)])
def test_scanner_blur_is_removed_at_any_period(period, optical_sigma):
    ground_truth = simulate_scan(make_inks(128), period, optical_sigma)
    source = downsample_through_kernel(ground_truth, api.Kernel("disk", (0.5, 0.5)))
    result = api.halftone(source, colorspace="display")
    assert np.abs(result - ground_truth).mean() < 0.7 * np.abs(resize_with_lanczos(source) - ground_truth).mean()


@pytest.mark.parametrize(("period", "sigma", "contrast_percent"), [(3.4, 0, 88), (9, 0, 88), (12, 1, 26)])
def test_scan_period_and_contrast_are_logged(acutance, period, sigma, contrast_percent):
    page = simulate_scan(make_inks(256), period)
    write_image(
        "in.png",
        downsample_through_kernel(page, api.Kernel("disk", (sigma, sigma))) if sigma else downsample_by_box(page),
    )
    acutance("halftone", "in.png", "-o", "out.png")
    match = re.search(r"period about ([\d.]+) pixels; the scanner keeps (\d+)%", acutance.log)
    assert float(match[1]) == pytest.approx(period / 2, rel=0.2)
    assert int(match[2]) == pytest.approx(contrast_percent, abs=20)


def test_resolved_dots_gain_no_finer_screen():
    source = simulate_scan(make_inks(96), 4.5, optical_sigma=0.6)

    def measure_band_energy(image, low, high):
        spectrum = np.abs(np.fft.fft2(image[..., 1] * np.outer(np.hanning(192), np.hanning(192))))
        frequency = np.maximum.outer(*[np.abs(np.fft.fftfreq(192))] * 2)
        return np.linalg.norm(spectrum[(frequency > low) & (frequency <= high)])

    assert measure_band_energy(api.halftone(source, colorspace="display"), 0.25, 0.5) < 0.1 * measure_band_energy(
        resize_with_lanczos(source), 0.06, 0.25
    )


@pytest.mark.parametrize("options", [[], ["--descreen"], ["--scale", 2.7], ["--format", "x150"]], ids=str)
@pytest.mark.parametrize("kind", ["scan", "plates"])
def test_banded_result_matches_full_page(acutance, monkeypatch, kind, options):
    tone = make_inks(448)[:, 216:248]
    if kind == "plates":
        write_inks("in.tif", make_plates(tone))
    else:
        write_image("in.tif", simulate_scan(tone, 3.1))
    acutance("halftone", "in.tif", "-o", "whole.tif", *options)
    monkeypatch.setattr(bands, "_BAND_PIXELS", 32 * 192)
    monkeypatch.setattr(plane_store, "_MAX_BYTES_IN_MEMORY", 0)
    acutance("halftone", "in.tif", "-o", "banded.tif", *options)
    assert np.abs(read_image("banded.tif") - read_image("whole.tif")).mean() < 1e-5


def test_wide_scan_has_no_tile_seams():
    strip = np.tile(downsample_by_box(simulate_scan(make_inks(64), 5))[:12], (1, 14, 1))
    result = api.halftone(strip, colorspace="display")
    assert result[:, 384:512] == pytest.approx(result[:, 128:256], abs=1e-4)


@pytest.mark.parametrize("period", [2.7, 6.0, 9.0])
def test_descreening_removes_peaks_and_preserves_tone_and_edges(period):
    tone = np.ones((160, 160, 4), np.float32) * np.float32([0.3, 0.5, 0.2, 0])
    tone[140:146, :, 3] = 1
    page = simulate_scan(tone, period)
    result = api.halftone(page, descreen=True, colorspace="display")

    def measure_peak(image):
        patch = image[:256, :256, 1]
        return np.abs(np.fft.rfft2((patch - patch.mean()) * np.outer(np.hanning(256), np.hanning(256))))[8:-8].max()

    assert 20 * np.log10(measure_peak(resize_with_lanczos(page)) / measure_peak(result)) > 30
    assert result[:256].mean((0, 1)) == pytest.approx(page[:128].mean((0, 1)), rel=0.01)
    profile = result[..., 2].mean(1)
    assert profile[277] - profile[282] > 0.88 * (profile[250] - profile[286])


def test_descreening_adds_no_ringing_at_panel_borders():
    tone = np.zeros((130, 130, 4), np.float32)
    tone[:60], tone[100:] = [0.4, 0.1, 0.6, 0], [0, 0.3, 0, 0]
    tone[60:63, :, 3] = tone[97:100, :, 3] = 1
    result = api.halftone(simulate_scan(tone, 3.3), descreen=True, colorspace="display")
    assert np.ptp(result[136:184]) < 0.015


@pytest.mark.parametrize(("period", "optical_sigma"), [(11, 0.3), (16, 1.2), (24, 0.6), (45, 2)])
def test_coarse_screen_is_not_moire(here, period, optical_sigma):
    write_image("coarse.png", simulate_scan(make_inks(192), period, optical_sigma))
    assert MoireMeter(source=Read(file="coarse.png")).plate(1).parts[0].header.getattribute("moireScore") == 0


@pytest.mark.parametrize(
    ("period", "optical_sigma", "angles"),
    [(4.5, 0.3, (15, 49, 0, 45)), (1.15, 0.05, (3, 5, 0, 2))],
    ids=["between screens", "between screen and pixels"],
)
def test_report_distinguishes_moire_from_clean_print(acutance, period, optical_sigma, angles):
    tone = np.ones((128, 128, 4), np.float32) * np.float32([0.5, 0.5, 0.3, 0.4])
    write_image("clean.png", simulate_scan(tone, 4.5))
    write_image("beating.png", simulate_scan(tone, period, optical_sigma, angles))
    clean, beating = (
        MoireMeter(source=Read(file=name), show="heat").plate(1).parts[0] for name in ("clean.png", "beating.png")
    )
    assert [part.header.getattribute("moireScore") for part in (clean, beating)] == [0, 1]
    assert beating.get_plane("R").mean() > clean.get_plane("R").mean() + 0.5
    acutance("halftone", "clean.png", "-o", "out/", "--report")
    assert "clean.png: moiré score 0.00" in acutance.log
    assert read_image("out/clean.png.moire.png").shape == read_image("out/clean.png").shape


def test_scan_fades_to_lanczos_when_its_kernel_is_uncertain():
    image = load_photograph(48)
    measurements = torch.zeros(1, 2 * MEASUREMENT_COUNT)
    measurements[0, MEASUREMENT_COUNT:] = 1
    upscaler = ScanUpscaler(load_network(ScanUpscalingNetwork, None, "cpu"), measurements)
    result = upscaler.upscale_band(np.ascontiguousarray(image.transpose(2, 0, 1)), 0).transpose(1, 2, 0)
    assert result[8:-8, 8:-8] == pytest.approx(resize_with_lanczos(image).clip(0, 1)[8:-8, 8:-8], abs=1e-4)
