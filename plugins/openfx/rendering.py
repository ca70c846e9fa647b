"""Handlers of the actions that request a node's geometry, dependencies and pixels. Each returns an OpenFX status."""

import math

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window
from acutance.core.errors import AcutanceError
from acutance.core.plate.layers import picture_layer
from acutance.core.plate.model import Plate
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.evaluator import Evaluator
from acutance.nodes.framework.request import Request
from acutance.nodes.internal.fit_to_host_format import FitToHostFormat
from acutance.plugins.openfx import annotations
from acutance.plugins.openfx.clips import HostClip
from acutance.plugins.openfx.controls import VIEW, WIPE
from acutance.plugins.openfx.host import convert_rectangle_to_window
from acutance.plugins.openfx.instance import STATUS_DEFAULT, STATUS_OK, EffectInstance
from acutance.plugins.openfx.panel import SOURCE
from acutance.plugins.openfx.planes import COLOUR_PLANE, convert_to_components, convert_to_planes, get_channel_names


def report_region_of_definition(instance: EffectInstance) -> int:
    region = instance.to_canonical(instance.get_output_window(instance.time))
    instance.host.out_arguments.set_values("OfxImageEffectPropRegionOfDefinition", *region)
    return STATUS_OK


def report_regions_of_interest(instance: EffectInstance) -> int:
    """Request every input in full, except one that is only measured.

    Letterbox detection and motion estimation need the full frame, even to render a window.
    """
    for name in instance.connected_clips:
        is_measured_only = name == instance.panel.measured_clip
        region = [0.0] * 4 if is_measured_only else instance.get_region_of_interest(name, instance.time)
        instance.host.out_arguments.set_values(f"OfxImageClipPropRoI_{name}", *region)
    return STATUS_OK


def report_frames_needed(instance: EffectInstance) -> int:
    """Report the frame range of each clip that the node's `needs` require, directly or indirectly."""
    evaluator = Evaluator()
    try:
        instance.panel.check_connections(instance.connected_clips)
        clips = _create_clips(instance)
        with evaluator.activate():
            node = _create_node(instance, evaluator, clips)
        requests = evaluator.plan_tasks([Request(node, instance.frame)])
    except AcutanceError:
        # The render action reports the error.
        return STATUS_DEFAULT
    for name, clip in clips.items():
        if times := [clip.reader.get_time(request.frame) for request in requests if request.node is clip]:
            instance.host.out_arguments.set_values(f"OfxImageClipPropFrameRange_{name}", min(times), max(times))
    return STATUS_OK


def report_clip_preferences(instance: EffectInstance) -> int:
    scale = instance.panel.compute_scale(instance.values) if instance.framing == "resize" else 1
    preferences = instance.host.out_arguments
    preferences.set_values("OfxImageEffectPropPreMultiplication", "OfxImageAlphaPremultiplied")
    if instance.panel.varies_with_time(instance.connected_clips):
        preferences.set_values("OfxImageEffectFrameVarying", 1)
    # Only Natron has formats. It initialises this property to the source's.
    if source_format := preferences.get_values("OfxImageClipPropFormat", "i", 4):
        preferences.set_values("OfxImageClipPropFormat", *(math.floor(edge * scale + 0.5) for edge in source_format))
    return STATUS_OK


def report_clip_components(instance: EffectInstance) -> int:
    """Report that the output has all the source's planes, and that only the inputs' colour is needed in advance."""
    output_planes = [COLOUR_PLANE, *_get_extra_planes(instance)]
    planes_by_clip = {
        name: [COLOUR_PLANE] for name in instance.panel.clip_names if name not in instance.panel.mask_clips
    }
    is_natron = instance.host.traits.is_natron
    if not is_natron:
        # Only Natron returns a plane that was not declared.
        planes_by_clip[SOURCE] = output_planes
    for name, planes in (planes_by_clip | {"Output": output_planes}).items():
        names = planes if is_natron else convert_to_components(planes)
        instance.host.out_arguments.set_values(f"uk.co.thefoundry.OfxNeededComp_{name}", *names)
    return STATUS_OK


def render_frame(instance: EffectInstance) -> int:
    host = instance.host
    instance.remove_phantom_clips(instance.time)
    instance.panel.check_connections(instance.connected_clips)
    arguments = host.in_arguments
    window = convert_rectangle_to_window(*arguments.get_values("OfxImageEffectPropRenderWindow", "i", 4))
    scale_x, scale_y = (
        min(scale, 1.0) for scale in arguments.get_values("OfxImageEffectPropRenderScale", "d", 2) or (1, 1)
    )
    is_interactive = arguments.get_value("OfxImageEffectPropInteractiveRenderStatus", "i") != 0
    requested_planes = convert_to_planes(arguments.get_strings("OfxImageEffectPropRenderPlanes")) or [COLOUR_PLANE]
    instance.log_event(
        f"render of {', '.join(instance.connected_clips)} at scale {scale_x:g}x{scale_y:g}, "
        f"as {instance.get_colorspace(SOURCE)}, framing {instance.framing}, interactive {is_interactive}"
    )
    if host.traits.has_unreliable_fetch and scale_x == scale_y == 1:
        instance.worker_state.rendered_hashes.append(instance.hash_source_image())
    # Layers depend on each other, so a request for one renders them all. The host caches the others.
    extra_planes = () if requested_planes == [COLOUR_PLANE] else _get_extra_planes(instance)
    clips = _create_clips(instance, (scale_x, scale_y), extra_planes)
    evaluator = Evaluator(
        cancelled=host.disconnected,
        step_cache=instance.worker_state.step_cache,
        is_interactive=is_interactive or host.traits.has_unreliable_render_flags,
        proxy_scale=min(scale_x, scale_y),
    )
    with instance.start_evaluation(evaluator):
        node = _create_node(instance, evaluator, clips)
        if instance.framing != "resize":
            node = FitToHostFormat.create(source=node, original=clips[SOURCE], framing=instance.framing)
        result = evaluator.render(Request(node, instance.frame, window))
    for plane in dict.fromkeys([*requested_planes, *extra_planes]):
        channels = _extract_channels(result, plane, window)
        if plane == COLOUR_PLANE and (sprites := _create_sprites(instance, scale_x, scale_y)):
            channels = annotations.composite_sprites(channels, window, sprites, result.colorspace)
        host.write_image(instance.time, window, channels, "" if plane == COLOUR_PLANE else plane)
    if warning := instance.panel.get_warning(instance.values, clips):
        host.show_warning(warning)
    else:
        host.clear_message()
    return STATUS_OK


def _create_sprites(instance: EffectInstance, scale_x: float, scale_y: float) -> list[annotations.Sprite]:
    """Return the annotations of the node's preview, in pixels at the render scales `scale_x` and `scale_y`."""

    def reduce_window(window: Window) -> Window:
        left, right = round(window.x * scale_x), round(window.right * scale_x)
        return Window.from_edges(left, round(window.y * scale_y), right, round(window.bottom * scale_y))

    panel = instance.panel
    view = instance.values[VIEW] if panel.has_wipe else None
    if view == "wipe":
        frame = reduce_window(instance.get_preview_window())
        return list(annotations.create_wipe_sprites(frame, instance.values[WIPE], panel.wipe_labels))
    if view == "kernels":
        frame = reduce_window(instance.get_output_window(instance.time))
        return list(annotations.create_legend_sprites(frame, panel.legend_labels))
    return []


def _get_extra_planes(instance: EffectInstance) -> tuple[str, ...]:
    """Return the source's planes other than colour."""
    properties = instance.host.get_clip_properties(SOURCE)
    planes = properties.get_strings("uk.co.thefoundry.OfxImageEffectClipPropPlanesPresent")
    return tuple(filter(get_channel_names, convert_to_planes(planes)))


def _create_clips(
    instance: EffectInstance, render_scales: tuple[float, float] = (1, 1), extra_planes: tuple[str, ...] = ()
) -> dict[str, HostClip]:
    """Return a node for each connected clip, by name. Only the source has `extra_planes`."""
    span = instance.get_nearby_frames()
    return {
        name: instance.create_clip(
            name, span, render_scales=render_scales, extra_planes=extra_planes if name == SOURCE else ()
        )
        for name in instance.connected_clips
    }


def _create_node(instance: EffectInstance, evaluator: Evaluator, clips: dict[str, HostClip]) -> ImageNode:
    """Return the node with `clips` as inputs, and register its stored analysis with `evaluator`."""
    node = instance.panel.create_render_node(instance.values, clips)
    evaluator.set_analysis(node, instance.panel.get_stored_analysis(instance.values, clips))
    return node


def _extract_channels(result: Plate, plane: str, window: Window) -> list[Pixels]:
    """Return the channels of `plane` in `window`: RGBA for colour. A missing alpha is one, and other channels zero."""
    layer = picture_layer(result)
    part = result.parts[layer.part]
    shape = (window.height, window.width)
    if plane == COLOUR_PLANE:
        alpha = part.get_plane(layer.alpha, window) if layer.alpha else np.ones(shape, np.float32)
        return [*(part.get_plane(name, window) for name in (layer.channels * 3)[:3]), alpha]
    names = get_channel_names(plane)
    return [part.get_plane(name, window) if name in part.channels else np.zeros(shape, np.float32) for name in names]
