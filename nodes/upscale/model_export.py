"""Exporting what Upscale does to a single frame of one shot, as a model for other programs."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from acutance.core.blind.physics.kernel_field import KernelField, WeightedKernel
from acutance.core.blind.shot import BACKGROUND, Shot
from acutance.core.errors import AcutanceError
from acutance.core.system.atomic import check_writable

# This needs torch, which is slow to import.
if TYPE_CHECKING:
    from acutance.core.blind.physics.encoding import ValueTransform

log = logging.getLogger(__name__)


def export_shot_model(
    shot_path: Path, model_path: Path, *, linear: bool | None, grain: float, sharpness: float, weights: Path | None
) -> ValueTransform:
    """Write the model for the shot file at `shot_path` to `model_path`, and return the transform of its values.

    `linear` is whether its pixels are scene-linear, by default as the measured plate's were. The other arguments are
    Upscale's parameters.
    """
    shot = Shot.load(shot_path)
    field = _build_uniform_field(shot, shot_path).adjust_sharpness(sharpness)
    if linear is None and not shot.measured_from.frames:
        raise AcutanceError(f"{shot_path}: does not say what its plate was; give colorspace linear or display")
    check_writable(model_path.parent, model_path)

    from acutance.core.blind.estimation.measure import build_value_transform
    from acutance.core.blind.networks.chroma import ChromaCleaner
    from acutance.core.blind.networks.generator import Generator
    from acutance.core.blind.restoration.export import write_model
    from acutance.core.blind.restoration.postprocess import PostprocessSettings
    from acutance.core.blind.restoration.shot_model import ShotModel
    from acutance.core.weights import load_network
    from acutance.nodes.framework.models import check_weights

    if weights:
        check_weights((Generator.name, ChromaCleaner.name), weights)
    transform = build_value_transform(shot, linear=shot.measured_from.linear if linear is None else linear)
    settings = PostprocessSettings(transform, grain, load_network(ChromaCleaner, weights, "cpu"))
    write_model(ShotModel(load_network(Generator, weights, "cpu"), field, settings), model_path)
    return transform


def _build_uniform_field(shot: Shot, path: Path) -> KernelField:
    """Return the background's kernel in `shot`, which was read from `path`. Log what a model cannot hold."""
    if shot.shots:
        raise AcutanceError(f"{path}: has {len(shot.shots)} shots, and a model takes one; estimate that shot alone")
    region = shot.regions[BACKGROUND]
    kernel = WeightedKernel.from_region(region, region.kernel.taps())
    if kernel.spread:
        raise AcutanceError(f"{path}: has a defocus or a motion blur, which a model cannot remove; use upscale")
    variations = {
        "mattes' kernels": len(shot.regions) > 1,
        "local kernels": region.local,
        "keyframes": region.keyframes,
    }
    if omitted := [name for name, is_present in variations.items() if is_present]:
        log.warning("%s: the model uses the background's kernel everywhere, without the %s", path, " or ".join(omitted))
    return KernelField((kernel,))
