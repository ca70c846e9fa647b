"""Handlers of the pen actions that drag the wipe in a host's viewer. Each returns an OpenFX status."""

from acutance.plugins.openfx.annotations import locate_wipe
from acutance.plugins.openfx.controls import VIEW, WIPE
from acutance.plugins.openfx.instance import STATUS_DEFAULT, STATUS_OK, EffectInstance

# In screen pixels.
_GRAB_RADIUS = 12


def grab_wipe(instance: EffectInstance) -> int:
    """Accept a click on the wipe's line. The shim then forwards the pen's motion until it is released."""
    if instance.values.get(VIEW) != "wipe":
        return STATUS_DEFAULT
    pixel_size = instance.host.in_arguments.get_value("OfxInteractPropPixelScale", "d") or 1
    distance = abs(_get_pen_x(instance) - locate_wipe(instance.get_preview_window(), instance.values[WIPE]))
    return STATUS_OK if distance * instance.pixel_aspect <= _GRAB_RADIUS * pixel_size else STATUS_DEFAULT


def drag_wipe(instance: EffectInstance) -> int:
    """Move the wipe to the pen."""
    frame = instance.get_preview_window()
    if not frame.is_empty:
        instance.values.apply_changes({WIPE: min(max((_get_pen_x(instance) - frame.x) / frame.width, 0), 1)})
    return STATUS_OK


def _get_pen_x(instance: EffectInstance) -> float:
    """Return the pen's x coordinate in full-resolution pixels."""
    return float(instance.host.in_arguments.get_value("OfxInteractPropPenPosition", "d") or 0) / instance.pixel_aspect
