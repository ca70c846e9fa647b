"""Converting between colour spaces: named ones through OpenColorIO, and the others through `icc`."""

import difflib
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.premultiplication import unpremultiply
from acutance.core.colour import icc, interop_ids, ocio_spaces
from acutance.core.colour.icc import ProfileSpace
from acutance.core.colour.interop_ids import UnknownSpace
from acutance.core.colour.ocio_spaces import LINEAR_709 as LINEAR_709
from acutance.core.colour.ocio_spaces import NamedSpace, find_space, get_config_name
from acutance.core.errors import AcutanceError
from acutance.core.plate.layers import Treatment, classify_layers
from acutance.core.plate.metadata import get_icc_profile, remove_attributes, remove_colour_tags
from acutance.core.plate.model import INKS, Part, Plate

TransferType = Literal["linear", "log", "display"]

# These three names work under any config, and denote each transfer type's default space: the config's scene_linear
# (linear Rec. 709 when $OCIO is unset), Kodak's Cineon curve over that, and sRGB.
LINEAR, LOG, DISPLAY = "linear", "log", "display"
_SYNONYMS = {"linear": LINEAR, "log": LOG, "cineon": LOG, "kodaklog": LOG, "display": DISPLAY, "srgb": DISPLAY}
SRGB = "srgb_rec709_scene"
# Kodak's transfer function, in 10-bit code values. `ocio.LogCameraTransform` can express it, but is slower, and its
# exact mode encodes NaN as a finite value.
_MAX_CODE = 1023
_BLACK_CODE = 95
_WHITE_CODE = 685
_CODES_PER_DECADE = 300
_CINEON_BLACK = 10 ** ((_BLACK_CODE - _WHITE_CODE) / _CODES_PER_DECADE)
# The exposure at code 0. Below it the function is extended linearly, so that negative values round-trip.
_CINEON_FLOOR = 10 ** (-_WHITE_CODE / _CODES_PER_DECADE)
_CINEON_TOE_SLOPE = _CINEON_FLOOR * math.log(10) * _MAX_CODE / _CODES_PER_DECADE
# The linear value of code 1 above which a transfer function counts as log. A display encoding gives 1.
_MIN_LOG_PEAK = 2.5
# Alpha below this counts as zero, since dividing by it would only amplify rounding error.
_MIN_ALPHA = 1e-6


def resolve_colorspace(name: str) -> str:
    """Return the canonical name of colour space `name`. Raise `AcutanceError` with the closest match if unknown."""
    if name.lower() in (LINEAR, LOG, DISPLAY):
        return name.lower()
    if named_space := find_space(name):
        return named_space.name
    if name.lower() in _SYNONYMS:
        return _SYNONYMS[name.lower()]
    known_names = [LINEAR, LOG, DISPLAY, *ocio_spaces.list_space_names()]
    nearest = difflib.get_close_matches(name, known_names, 1, 0)[0]
    raise AcutanceError(f"{get_config_name()} has no colour space {name!r}; the nearest is {nearest!r}")


def find_canonical_name(name: str) -> str | None:
    """Return the canonical name of colour space `name`, or None if no config defines it."""
    named_space = find_space(name)
    return named_space.name if named_space else None


def get_file_rule_space(path: Path) -> str | None:
    """Return the space of a `$OCIO` file rule that matches more of `path` than its extension. It outranks tags."""
    match = ocio_spaces.match_file_rule(path)
    return match.space if match and not match.is_extension_only else None


def get_extension_rule_space(path: Path) -> str | None:
    """Return the space of a `$OCIO` file rule that matches only the extension. It applies to untagged files."""
    match = ocio_spaces.match_file_rule(path)
    return match.space if match and match.is_extension_only else None


def is_same_space(first: str, second: str) -> bool:
    """Return whether `first` and `second` name one space, as `linear` and the config's name for it do."""
    if first == second or not (_is_in_config(first) and _is_in_config(second)):
        return first == second
    first_space = get_named_space(first)
    second_space = get_named_space(second)
    if first_space.config_name == second_space.config_name:
        return first_space == second_space
    return get_interop_id(first) == get_interop_id(second) != ""


def is_data(space: str) -> bool:
    """Return whether a space holds values that are not colours, and are never converted."""
    is_generic = space in (LINEAR, DISPLAY)
    return not is_generic and _is_in_config(space) and ocio_spaces.is_data_space(get_named_space(space))


def _is_in_config(space: str) -> bool:
    return space != LOG and not isinstance(space, ProfileSpace | UnknownSpace)


def get_transfer_type(space: str) -> TransferType:
    """Return whether the values of `space` are scene-linear, log-encoded or display-encoded."""
    if space in ("linear", "log", "display"):
        return space  # type: ignore[return-value]
    if isinstance(space, UnknownSpace):
        return "linear" if space.is_linear else "display"
    # Configs label their spaces inconsistently, so classify by the response to a grey ramp.
    low, middle, white = _linearise_greys(np.array([0.25, 0.5, 1.0], np.float32), space)
    if np.allclose([4 * low, 2 * middle], white, rtol=0.02):
        return "linear"
    return "log" if white > _MIN_LOG_PEAK else "display"


def get_interop_id(space: str) -> str:
    """Return the Color Interop Forum ID of `space`, or an empty string."""
    return ocio_spaces.get_interop_id(get_named_space(space)) if _is_in_config(space) else ""


def generate_local_id(space: str) -> str:
    """Return an interop ID that is valid only under the active config; empty if that config has no name."""
    return ocio_spaces.generate_local_id(get_named_space(space))


def get_cicp(space: str) -> tuple[int, ...]:
    """Return the ITU-T H.273 code points of `space`, or an empty tuple."""
    return interop_ids.get_cicp(get_interop_id(space))


def compute_chromaticities(space: str) -> tuple[float, ...]:
    """Return the x and y of red, green, blue and white in the linear or display-encoded `space`."""
    if isinstance(space, ProfileSpace):
        chromaticities = icc.REC_709 if icc.get_device_space(space.profile) == "gray" else space.chromaticities
    else:
        chromaticities = interop_ids.get_chromaticities(get_interop_id(space))
    if chromaticities:
        return chromaticities
    corners = np.array([[*np.eye(3), np.ones(3)]], np.float32)
    xyz = convert_pixels(corners, space, LINEAR_709)[0] @ icc.compute_xyz_matrix(icc.REC_709).T
    return tuple((xyz[:, :2] / xyz.sum(1, keepdims=True)).ravel().tolist())


def check_convertible(space: str, file_name: str = "") -> None:
    """Raise `AcutanceError` if `space` is an interop ID that no config defines."""
    if isinstance(space, UnknownSpace):
        raise AcutanceError(
            f"{file_name or 'the image'}: cannot convert from colorInteropID {str(space)!r}, which {get_config_name()} "
            "does not define; set $OCIO to a config that does, give --colorspace, or write EXR"
        )


def get_named_space(space: str) -> NamedSpace:
    """Return the OpenColorIO space for `space`. For `log`, that is the space under the Cineon curve."""
    check_convertible(space)
    linear_name = "scene_linear" if os.environ.get("OCIO") else LINEAR_709
    named_space = find_space({LINEAR: linear_name, LOG: linear_name, DISPLAY: SRGB}.get(space, space))
    if named_space is None:
        raise AcutanceError(f"{get_config_name()} has no colour space {space!r}")
    return named_space


def convert_pixels(rgb: Pixels, source: str, target: str) -> Pixels:
    """Convert unpremultiplied (height, width, 3) `rgb` from colour space `source` to `target`."""
    if source == target or is_data(source) or is_data(target):
        return rgb
    if isinstance(source, ProfileSpace):
        return convert_pixels(source.to_rec709(rgb), LINEAR_709, target)
    if isinstance(target, ProfileSpace):
        return target.from_rec709(convert_pixels(rgb, source, LINEAR_709))
    if source == LOG:
        rgb = _decode_cineon(rgb)
    rgb = ocio_spaces.transform_pixels(rgb, get_named_space(source), get_named_space(target))
    if target == LOG:
        rgb = _encode_cineon(rgb)
    return rgb.astype(np.float32, copy=False)


def _decode_cineon(encoded: Pixels) -> Pixels:
    decades = (np.maximum(encoded, 0) * _MAX_CODE - _WHITE_CODE) / _CODES_PER_DECADE
    exposure = 10**decades + np.minimum(encoded, 0) * _CINEON_TOE_SLOPE
    return np.asarray((exposure - _CINEON_BLACK) / (1 - _CINEON_BLACK), np.float32)


def _encode_cineon(linear: Pixels) -> Pixels:
    exposure = linear * (1 - _CINEON_BLACK) + _CINEON_BLACK
    logarithmic = (_WHITE_CODE + _CODES_PER_DECADE * np.log10(np.maximum(exposure, _CINEON_FLOOR))) / _MAX_CODE
    return np.asarray(logarithmic + np.minimum(exposure - _CINEON_FLOOR, 0) / _CINEON_TOE_SLOPE, np.float32)


def _linearise_greys(encoded: Pixels, space: str) -> Pixels:
    return convert_pixels(encoded[None, :, None].repeat(3, 2), space, LINEAR)[0, :, 1]


def convert_plate(plate: Plate, target: str, treatments: Mapping[str, Treatment] | None = None) -> Plate:
    """Return `plate` with inks as RGB and every colour layer in space `target`. Other layers are unchanged."""
    plate = convert_inks_to_rgb(plate)
    source = plate.colorspace
    if source == target:
        return plate
    return transform_plate(plate, lambda rgb: convert_pixels(rgb, source, target), target, treatments)


def transform_plate(
    plate: Plate, transform: Callable[[Pixels], Pixels], target: str, treatments: Mapping[str, Treatment] | None = None
) -> Plate:
    """Return `plate` with `transform`, from unpremultiplied RGB to RGB in space `target`, on every colour layer."""
    if is_data(plate.colorspace):
        return plate
    check_convertible(plate.colorspace, plate.name)
    for layer in classify_layers(plate, treatments):
        if layer.treatment != "colour":
            continue
        part = plate.parts[layer.part]
        # A transfer function applies to unpremultiplied colour. Emission with zero alpha is not divided.
        alpha = part.get_plane(layer.alpha)[..., None] if layer.alpha else np.float32(1)
        coverage = np.where((alpha > _MIN_ALPHA) & np.isfinite(alpha), alpha, np.float32(1))
        colour: Pixels = unpremultiply(
            part.pixels(layer.channels).astype(np.float32, copy=False), coverage.astype(np.float32, copy=False)
        )
        result = _transform_channels(colour, transform)
        is_empty = (alpha == 0) & ~colour.any(2, keepdims=True)
        part = part.with_pixels(layer.channels, np.where(is_empty, 0, result * coverage))
        if set(layer.channels) == set(part.hidden_planes):
            hidden = np.dstack([part.hidden_planes[name][:] for name in layer.channels]).astype(np.float32)
            planes = np.moveaxis(_transform_channels(hidden, transform), 2, 0)
            part = replace(part, hidden_planes=dict(zip(layer.channels, planes, strict=True)))
        plate = plate.with_part(layer.part, part)
    parts = tuple(replace(part, header=remove_colour_tags(part.header)) for part in plate.parts)
    return replace(plate, parts=parts, colorspace=target)


def _transform_channels(pixels: Pixels, transform: Callable[[Pixels], Pixels]) -> Pixels:
    """Apply `transform` to `pixels`. Three channels are RGB; otherwise each is transformed as grey."""
    if pixels.shape[2] == 3:
        return transform(pixels)
    greys = [pixels[..., [index] * 3] for index in range(pixels.shape[2])]
    return np.dstack([transform(grey)[..., 1] for grey in greys])


def convert_inks_to_rgb(plate: Plate) -> Plate:
    """Return `plate` with any CMYK converted to RGB. Alpha and spot inks are retained."""
    for index, part in enumerate(plate.parts):
        if not part.has_inks:
            continue
        inks = part.pixels(INKS)
        alpha = part.get_plane("A")[..., None] if "A" in part.channels else np.float32(1)
        if not part.header.get_int_attribute("oiio:UnassociatedAlpha"):
            inks = unpremultiply(inks, np.asarray(alpha))
        header = remove_attributes(remove_colour_tags(part.header), "tiff:InkNames")
        rgb = replace(part, channels={}, header=header).with_pixels("RGB", _render_inks(inks, part, plate.name) * alpha)
        other_channels = {name: plane for name, plane in part.channels.items() if name not in INKS}
        plate = plate.with_part(index, replace(rgb, channels=rgb.channels | other_channels))
    return plate


def _render_inks(inks: Pixels, part: Part, name: str) -> Pixels:
    """Return `inks` as sRGB, by the profile of `part`, or else as the product of their transmittances."""
    profile = get_icc_profile(part.header)
    if icc.get_device_space(profile) != "cmyk":
        return (1 - inks[..., :3]) * (1 - inks[..., 3:])
    try:
        return icc.convert_inks_to_srgb(inks, profile)
    except RuntimeError as error:
        raise AcutanceError(f"{name}: its ICC profile is corrupt, so its inks' colours are unknown") from error


@dataclass(frozen=True)
class LogTransfer:
    """A log space's transfer function. Unlike a full conversion it round-trips exactly, and keeps the gamut."""

    encoded: NDArray[np.float64]
    linear: NDArray[np.float64]

    @classmethod
    def from_space(cls, space: str) -> LogTransfer:
        encoded = np.linspace(-0.25, 1.25, 3073)
        linear = _linearise_greys(encoded.astype(np.float32), space).astype(np.float64)
        # Some transfer functions are clamped at their ends. A minimum slope keeps them invertible.
        slopes = np.maximum(np.diff(linear), 1e-5 * np.abs(linear[1:]) + 1e-7)
        middle = len(encoded) // 2
        cumulative = np.concatenate([[0], slopes.cumsum()])
        return cls(encoded, cumulative - cumulative[middle] + linear[middle])

    def to_linear(self, encoded: Pixels) -> Pixels:
        return np.interp(encoded, self.encoded, self.linear).astype(np.float32)

    def to_encoded(self, linear: Pixels) -> Pixels:
        return np.interp(linear, self.linear, self.encoded).astype(np.float32)
