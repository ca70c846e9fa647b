"""The layer names of OpenFX's multi-plane extension, whose planes have up to four channels."""

import re
from collections.abc import Iterable

COLOUR_PLANE = "uk.co.thefoundry.OfxImagePlaneColour"
# The planes that the extension defines, with the names of their channels in files.
_STANDARD_PLANES = {
    "uk.co.thefoundry.OfxImagePlaneForwardMotionVector": ("forward.u", "forward.v"),
    "uk.co.thefoundry.OfxImagePlaneBackMotionVector": ("backward.u", "backward.v"),
    "uk.co.thefoundry.OfxImagePlaneStereoDisparityLeft": ("disparityL.x", "disparityL.y"),
    "uk.co.thefoundry.OfxImagePlaneStereoDisparityRight": ("disparityR.x", "disparityR.y"),
}
# Nuke lists components where Natron lists planes. Each of these has two planes.
_PLANES_BY_COMPONENTS = {
    "uk.co.thefoundry.OfxImageComponentMotionVectors": tuple(_STANDARD_PLANES)[:2],
    "uk.co.thefoundry.OfxImageComponentStereoDisparity": tuple(_STANDARD_PLANES)[2:],
    "OfxImageComponentRGBA": (COLOUR_PLANE,),
}
# Natron's name for any other plane, and for its components: the layer, optional labels, and the channels.
_CUSTOM_PLANE = re.compile(
    r"NatronOfxImageComponentsPlaneName_(.*?)(?:_(?:Plane|Channels)Label_.*?)?((?:_Channel_.*)+)", re.S
)
_CHANNEL_COUNTS = {
    "OfxImageComponentRGBA": 4,
    "OfxImageComponentRGB": 3,
    "OfxImageComponentAlpha": 1,
    "NatronOfxImageComponentXY": 2,
    "uk.co.thefoundry.OfxImageComponentMotionVectors": 2,
    "uk.co.thefoundry.OfxImageComponentStereoDisparity": 2,
}


def get_channel_names(plane: str) -> tuple[str, ...]:
    """Return the `layer.channel` names of `plane`; empty for the colour plane, or for an unrecognised one."""
    if match := _CUSTOM_PLANE.fullmatch(plane):
        return tuple(f"{match[1]}.{channel}" for channel in match[2].split("_Channel_")[1:])
    return _STANDARD_PLANES.get(plane, ())


def convert_to_planes(names: Iterable[str]) -> list[str]:
    """Return the planes of `names`, each of which names a plane or components."""
    return [plane for name in names for plane in _PLANES_BY_COMPONENTS.get(name, (name,))]


def convert_to_components(planes: Iterable[str]) -> list[str]:
    """Return the names of the components that hold `planes`. Planes that only Natron has are omitted."""
    components = (name for plane in planes for name, members in _PLANES_BY_COMPONENTS.items() if plane in members)
    return list(dict.fromkeys(components))


def count_channels(components: str) -> int:
    """Return the channel count of an image with `components`, or 0 if they are unrecognised."""
    return _CHANNEL_COUNTS.get(components) or len(get_channel_names(components))
