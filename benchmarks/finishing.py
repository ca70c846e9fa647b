"""An ablation study of the corrections in `core/blind/restoration`.

The networks run once for each plate. Only the postprocessing is repeated, from the arguments that it was called with.
"""

from collections.abc import Callable
from typing import NamedTuple
from unittest.mock import patch

import cg
import numpy as np
import torch
from common import HELD_OUT_SEED, draw_kernel, load_photographs, print_row
from support import (
    SHARP,
    SOFT,
    compute_psnr,
    downsample_by_box,
    downsample_through_kernel,
    draw_disc,
    load_photograph,
    make_plate,
    resize_with_lanczos,
    to_uint8,
)

import acutance
from acutance import Kernel
from acutance.core.arrays.dispatch import use_torch_only
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.core.blind.estimation import domain
from acutance.core.blind.networks.chroma import ChromaCleaner, compute_chroma
from acutance.core.blind.physics.interpolation import upsample_lanczos
from acutance.core.blind.physics.operators import crop_margin
from acutance.core.blind.restoration import bounds, colour, highlights, postprocess, regrain
from acutance.core.compiled import energy
from acutance.training.camera import record_with_camera
from acutance.training.range_expansion import expand_image_range

CROP_SIZE = 256

_compute_real_detail_mask = regrain.compute_detail_mask


def _return_unchanged(image, *_, **__):
    return image


def _skip_chroma_cleaning(_self, _plate, upscaled, *_):
    return compute_chroma(upscaled)


def _compute_full_detail_mask(encoded, deviation):
    mask, fine_power = _compute_real_detail_mask(encoded, deviation)
    return torch.ones_like(mask), fine_power


class Ablation(NamedTuple):
    """The attribute of `target` to patch, its replacement, and the comma-separated metrics that it should affect."""

    target: object
    attribute: str
    replacement: Callable
    metric_names: str


ABLATIONS = {
    "colour follows luma": Ablation(
        colour, "fit_luma_slope", lambda colours, *_: 0 * colours, "blurred, HDR, elements"
    ),
    "chroma cleaner": Ablation(ChromaCleaner, "forward", _skip_chroma_cleaning, "denoised"),
    "floor": Ablation(bounds, "compute_floor", lambda encoded, _: torch.full_like(encoded, -torch.inf), "ringing"),
    "ceiling": Ablation(bounds, "compute_ceiling", lambda *_: None, "lamp peak, lamp flicker, peak with encoded blur"),
    "residual as grain": Ablation(
        regrain,
        "upsample_grain",
        lambda residual, _: upsample_lanczos(0 * residual),
        "grain on a photograph, camera, HDR",
    ),
    "limit on that grain": Ablation(
        regrain, "upsample_grain", lambda residual, _: upsample_lanczos(residual), "lamp flicker, elements"
    ),
    "Lanczos resize of flat grain": Ablation(
        regrain, "compute_detail_mask", _compute_full_detail_mask, "grain on flat"
    ),
    "denoising of flat grain": Ablation(regrain, "denoise_plate", _return_unchanged, "remaining grain"),
    "energy": Ablation(
        energy, "conserve_energy", _return_unchanged, "energy, energy with encoded blur, energy at low confidence, HDR"
    ),
    "highlight alignment": Ablation(
        highlights, "align_highlights", lambda image, *_: crop_margin(image, 1), "glow shift"
    ),
    "concentration": Ablation(bounds, "limit_concentration", _return_unchanged, "elements"),
    "range": Ablation(bounds, "clamp_to_range", _return_unchanged, "maximum value"),
    "flat areas": Ablation(bounds, "preserve_flat_areas", _return_unchanged, "ripple"),
    "clamp to alpha": Ablation(bounds, "clamp_to_alpha", _return_unchanged, "fringe, elements"),
}


class Case(NamedTuple):
    """An upscaled plate, with the arguments of its `postprocess_tile` call."""

    source: np.ndarray
    ground_truth: np.ndarray | None
    result: np.ndarray
    postprocess_arguments: tuple

    @torch.inference_mode()
    def repeat_postprocessing(self):
        tile, blur, settings = self.postprocess_arguments
        # A fused function is compiled once, and would ignore a patch to the functions that it calls.
        with use_torch_only():
            rgb = postprocess.postprocess_tile(tile, blur, settings).permute(1, 2, 0).cpu().numpy()
        result = np.dstack([rgb, self.result[..., 3:]])
        if settings.transform.linear:
            has_alpha = result.shape[2] == 4
            energy.conserve_energy(self.source.transpose(2, 0, 1), result.transpose(2, 0, 1), has_alpha=has_alpha)
        return self._replace(result=result)


class Metric(NamedTuple):
    """A function from `cases` to a score in `unit`."""

    unit: str
    cases: list[Case | None]
    compute_score: Callable[[list[Case]], float]


def _run_case(source, ground_truth=None, **settings):
    """Upscale `source`, which fits in one tile. Return None if it has letterbox bars, which skip postprocessing."""
    with patch.object(postprocess, "postprocess_tile", wraps=postprocess.postprocess_tile) as spy:
        result = acutance.upscale(source, **settings)
    arguments = spy.call_args.args
    is_full_frame = crop_margin(arguments[0].plate, postprocess.POSTPROCESS_MARGIN).shape[2:] == source.shape[:2]
    return Case(source, ground_truth, result, arguments) if is_full_frame else None


def _map_tones(linear_rgba):
    rgb = linear_rgba[..., :3].clip(0)
    return (rgb / (1 + rgb)) ** (1 / 2.2)


def _compute_mean_psnr(cases):
    return np.mean([compute_psnr(case.result, case.ground_truth) for case in cases])


def _compute_tone_mapped_psnr(cases):
    return np.mean([compute_psnr(_map_tones(case.result), _map_tones(case.ground_truth)) for case in cases])


def _build_photograph_metrics(directory):
    rng = np.random.default_rng(HELD_OUT_SEED)
    originals = [
        image[:CROP_SIZE, :CROP_SIZE].copy()
        for image in load_photographs(directory)
        if min(image.shape[:2]) >= CROP_SIZE
    ]
    scenes = [expand_image_range(original, rng).clip(0) for original in originals]
    scenes = [scene * (0.18 / np.exp(np.log(scene + 1e-3).mean())) for scene in scenes]
    camera_pairs = [(to_uint8(record_with_camera(original, rng).plate), original) for original in originals]
    blurred_cases = [
        _run_case(to_uint8(downsample_through_kernel(original, draw_kernel(rng, index))), original)
        for index, original in enumerate(originals)
    ]
    hdr_cases = [
        _run_case(downsample_through_kernel(scene, draw_kernel(rng, index, 0.6, 1.6)), scene)
        for index, scene in enumerate(scenes)
    ]
    return {
        "blurred": Metric("dB", blurred_cases, _compute_mean_psnr),
        "camera": Metric("dB", [_run_case(*pair) for pair in camera_pairs], _compute_mean_psnr),
        "denoised": Metric("dB", [_run_case(*pair, grain=0) for pair in camera_pairs], _compute_mean_psnr),
        "HDR": Metric("dB", hdr_cases, _compute_tone_mapped_psnr),
    }


def _build_grain_metrics():
    rng = np.random.default_rng(HELD_OUT_SEED)
    half_flat_sources = []
    for level in np.geomspace(0.01, 0.6, 12):
        source = make_plate(96)
        source[:, 48:] = level
        half_flat_sources.append(source + rng.normal(0, 0.006, source.shape).astype(np.float32))
    grainy_cases = [_run_case(source, grain=1) for source in half_flat_sources]
    denoised_cases = [_run_case(source, grain=0) for source in half_flat_sources]
    noise = rng.normal(0, 0.02, (96, 96, 1)).astype(np.float32)
    original = load_photograph(192)
    textured_case = _run_case(
        downsample_through_kernel(original, Kernel("disk", (0.8, 0.8))) + noise, original, colorspace="display"
    )

    def compute_grain_ratios(cases):
        flat_area = np.s_[16:-16, 116:-16]
        return [case.result[flat_area].std() / resize_with_lanczos(case.source)[flat_area].std() for case in cases]

    def compute_retained_fraction(cases):
        """Return the regression coefficient of the result's error on the upscaled noise."""
        (case,) = cases
        upscaled_noise = resize_with_lanczos(noise)
        return ((case.result - case.ground_truth) * upscaled_noise).mean() / (upscaled_noise**2).mean()

    return {
        "grain on flat": Metric("of Lanczos's", grainy_cases, lambda cases: max(compute_grain_ratios(cases))),
        "remaining grain": Metric("of Lanczos's", denoised_cases, lambda cases: np.mean(compute_grain_ratios(cases))),
        "grain on a photograph": Metric("of Lanczos's", [textured_case], compute_retained_fraction),
    }


def _build_highlight_metrics():
    specular = make_plate(64) * 0.2 + 0.15
    shot = acutance.estimate(specular, blurred_in="light")
    uncertain_region = shot.regions["background"].model_copy(update={"confidence": 0.05})
    uncertain_shot = shot.model_copy(update={"regions": {"background": uncertain_region}})
    specular[30, 30] = 1000
    specular_cases = [_run_case(specular)]
    uncertain_cases = [_run_case(specular, kernel=uncertain_shot)]

    scene = load_photograph(128) ** 2.2 * 0.2 + 0.15
    scene[58:63, 59:62] = 300
    encoded_cases = [
        _run_case(decode_srgb(downsample_through_kernel(encode_srgb(scene), kernel)), blurred_in="curve")
        for kernel in (SHARP, SOFT)
    ]

    lamp_cases = []
    for shift in 0, 0.25, 0.5, 0.75:
        source = make_plate(48, SHARP)
        source[20:23, 20:24] += 1e4 * np.float32([1 - shift, 1, 1, shift])[:, None]
        lamp_cases.append(_run_case(source))

    glow_centre = np.array([39.3, 24.8])
    squared_distances = ((np.indices((70, 58)) - glow_centre[:, None, None]) ** 2).sum(0)
    glow_cases = [_run_case(np.exp(-squared_distances / 8).astype(np.float32)[..., None].repeat(3, 2))]

    def compute_peak_ratios(cases):
        return np.array([case.result.max() / case.source.max() for case in cases])

    def compute_max_peak_ratio(cases):
        return compute_peak_ratios(cases).max()

    def compute_flicker(cases):
        ratios = compute_peak_ratios(cases)
        return 100 * (ratios.max() / ratios.min() - 1)

    def compute_energy_error(cases):
        return max(100 * abs(case.result.mean() / case.source.mean() - 1) for case in cases)

    def compute_minimum_ratio(cases):
        return cases[0].result[50:70, 50:70].min() / cases[0].source[25:35, 25:35].min()

    def compute_centroid_shift(cases):
        green = cases[0].result[..., 1]
        return np.abs((np.indices(green.shape) * green).sum((1, 2)) / green.sum() - (2 * glow_centre + 0.5)).max()

    return {
        "ringing": Metric("of the background", specular_cases, compute_minimum_ratio),
        "energy": Metric("% error", specular_cases, compute_energy_error),
        "energy at low confidence": Metric("% error", uncertain_cases, compute_energy_error),
        "energy with encoded blur": Metric("% error", encoded_cases, compute_energy_error),
        "peak with encoded blur": Metric("of the plate's", encoded_cases, compute_max_peak_ratio),
        "lamp peak": Metric("of the plate's", lamp_cases, compute_max_peak_ratio),
        "lamp flicker": Metric("%", lamp_cases, compute_flicker),
        "glow shift": Metric("pixels", glow_cases, compute_centroid_shift),
    }


def _build_edge_metrics():
    half_size, full_size = (np.dstack([planes[name] for name in "RGBA"]) for planes in map(cg.render, (96, 192)))
    cut_out = np.dstack([load_photograph(128) ** 2.2, np.ones((128, 128), np.float32)]) * draw_disc(128, 45)
    element_cases = [_run_case(half_size, full_size)]
    element_cases += [
        _run_case(downsample_through_kernel(cut_out, kernel).clip(0), cut_out) for kernel in (SHARP, SOFT)
    ]
    orange = np.float32([0.9, 0.2, 0.05, 1])
    orange_cases = [_run_case(downsample_through_kernel(draw_disc(96, 30), SOFT).clip(0, 1) * orange, kernel=SOFT)]
    clipped = downsample_through_kernel((load_photograph(128) * 1.3 - 0.1).clip(0, 1), SOFT).clip(0, 1)
    clipped_cases = [_run_case(clipped, colorspace="display", blurred_in="light")]
    title_cases = [
        _run_case(downsample_by_box(0.6 - 0.4 * draw_disc(96, 25)).repeat(3, 2), kernel=SOFT, colorspace="display")
    ]
    is_background = draw_disc(96, 33)[..., 0] == 0

    def compute_fringe(cases):
        return np.abs(cases[0].result - cases[0].result[..., 3:] * orange).max()

    return {
        "elements": Metric("dB", element_cases, _compute_tone_mapped_psnr),
        "fringe": Metric("", orange_cases, compute_fringe),
        "maximum value": Metric("", clipped_cases, lambda cases: cases[0].result.max()),
        "ripple": Metric("8-bit code values", title_cases, lambda cases: 255 * np.ptp(cases[0].result[is_background])),
    }


def _count_charts_detected_as_linear():
    """Return how many of ten scene-linear charts of one-pixel lines are estimated to be blurred in linear light."""
    domains = []
    for pitch in range(3, 13):
        chart = np.zeros((96, 96, 3), np.float32)
        chart[..., 2] = 1
        chart[::pitch] = 0
        chart[:, :: pitch + 2] = 0
        chart[40] = 2
        domains.append(acutance.estimate(chart).blurred_in)
    return domains.count("light")


def run_ablation(options):
    metrics = _build_photograph_metrics(options.image_directory)
    metrics |= _build_grain_metrics() | _build_highlight_metrics() | _build_edge_metrics()
    print_row("correction", "metric", "with", "without")
    for correction, ablation in ABLATIONS.items():
        for name in ablation.metric_names.split(", "):
            metric = metrics[name]
            cases = [case for case in metric.cases if case]
            with patch.object(ablation.target, ablation.attribute, ablation.replacement):
                ablated_score = metric.compute_score([case.repeat_postprocessing() for case in cases])
            label = f"{name}, {metric.unit}" if metric.unit else name
            print_row(correction, label, metric.compute_score(cases), ablated_score)
    with patch.object(domain, "_is_chart", lambda _: False):
        ablated_count = _count_charts_detected_as_linear()
    print_row("charts", "of ten, detected as linear", _count_charts_detected_as_linear(), ablated_count)
