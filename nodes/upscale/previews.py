"""Previews for judging an upscale: comparisons with the baseline resize, and a map of the kernels."""

from dataclasses import replace
from typing import Literal

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Placement, Window
from acutance.core.blind.physics.kernel_field import KernelField
from acutance.core.colour import conversion
from acutance.core.compiled.resample import resample_nearest
from acutance.core.plate.layers import Layer
from acutance.core.plate.model import Part, Plate

# Hosts store a choice by its index in this list, so new ones go at the end.
PreviewMode = Literal["result", "plain", "wipe", "difference", "kernels"]

# The map's sRGB colours, evenly spaced over a range of sigmas, which are in pixels of the 2x image.
_COLOUR_RAMP = np.array([(0.1, 0.15, 0.6), (0.1, 0.65, 0.7), (0.9, 0.85, 0.2), (0.85, 0.2, 0.15)])
SIGMA_RANGE = (0.3, 2.4)
# The weight of the grey image in the map, at which its detail is legible and the ramp's colours are still distinct.
_IMAGE_WEIGHT = 0.45
# Most differences are a few per cent, and would be invisible without this gain.
_DIFFERENCE_GAIN = 4


def compute_sigma_planes(field: KernelField, placement: Placement, source: Window, target: Window) -> Pixels:
    """Return the (h, w, 3) major sigma, minor sigma and angle of `field`, resized from `source` to `target`."""
    planes = np.moveaxis(field.compute_sigmas(source.height, source.width), 2, 0)
    return np.dstack([resample_nearest(plane, *placement.compute_positions(source, target)) for plane in planes])


def colourise_sigmas(sigmas: Pixels, brightness: Pixels) -> Pixels:
    """Map (h, w) `sigmas` to (h, w, 3) sRGB, from blue for sharp to red for soft, mixed with `brightness` in 0..1."""
    ramp_sigmas = np.linspace(*SIGMA_RANGE, len(_COLOUR_RAMP))
    colours = np.dstack([np.interp(sigmas, ramp_sigmas, ramp_channel) for ramp_channel in _COLOUR_RAMP.T])
    return np.asarray((1 - _IMAGE_WEIGHT) * colours + _IMAGE_WEIGHT * brightness[..., None], np.float32)


def render_wipe(baseline: Plate, result: Plate, window: Window, fraction: float) -> Plate:
    """Return `baseline` up to `fraction` of the width of `window`, and `result` to the right of that."""

    def wipe_part(left: Part, right: Part) -> Part:
        is_left = np.arange(right.data_window.x, right.data_window.right) < window.x + fraction * window.width
        planes = {name: np.where(is_left, left.channels[name][:], plane[:]) for name, plane in right.channels.items()}
        return replace(right, channels=dict(planes))

    return replace(result, parts=tuple(map(wipe_part, baseline.parts, result.parts, strict=True)))


def render_difference(baseline: Plate, result: Plate, beauty: Layer) -> Plate:
    """Return `result` with the colour of `beauty` replaced by its amplified absolute difference from `baseline`."""
    part = result.parts[beauty.part]
    difference = part.pixels(beauty.channels) - baseline.parts[beauty.part].pixels(beauty.channels)
    return result.with_part(beauty.part, part.with_pixels(beauty.channels, _DIFFERENCE_GAIN * np.abs(difference)))


def render_kernel_map(baseline: Plate, beauty: Layer, sigmas: Pixels) -> Plate:
    """Return `baseline` with `beauty` replaced by the map of the (h, w) `sigmas`. A grey one gets the red channel."""
    part = baseline.parts[beauty.part]
    grey = np.nan_to_num(part.pixels(beauty.channels).mean(2, keepdims=True)).repeat(3, 2)
    brightness = conversion.convert_pixels(grey, baseline.colorspace, conversion.DISPLAY)[..., 1].clip(0, 1)
    colours = conversion.convert_pixels(colourise_sigmas(sigmas, brightness), conversion.DISPLAY, baseline.colorspace)
    names = beauty.channels[:3]
    return baseline.with_part(beauty.part, part.with_pixels(names, colours[..., : len(names)]))
