"""OpenColorIO view transforms, which render scene values for a display."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import PyOpenColorIO as ocio

from acutance.core.arrays.array_types import Pixels
from acutance.core.colour import conversion, ocio_spaces
from acutance.core.colour.ocio_config import OCIO_ERRORS
from acutance.core.errors import AcutanceError
from acutance.core.plate.model import Plate
from acutance.core.schema.name_matching import normalise_name, suggest_name

DEFAULT_NAME = "default"
_SRGB_DISPLAY_ID = "srgb_rec709_display"


@dataclass(frozen=True)
class DisplayView:
    """A `display` and a `view` of the config `config_name`, whose output is in the colour space `colorspace`."""

    config_name: str
    display: str
    view: str
    colorspace: str

    @classmethod
    def from_names(cls, display: str | None = None, view: str | None = None) -> Self:
        """Look up `display` and `view` in the active config. None or `default` selects the config's default."""
        config_name = ocio_spaces.get_config_name()
        config = ocio_spaces.get_config(config_name)
        display = _match_name(
            display, config.getDefaultDisplay(), list(config.getDisplaysAll()), f"{config_name} has no display"
        )
        # Listing by type includes the inactive views.
        views = [
            name for view_type in ocio.ViewType.__members__.values() for name in config.getViews(view_type, display)
        ]
        view = _match_name(view, config.getDefaultView(display), views, f"the display {display!r} has no view")
        space_name = config.getDisplayViewColorSpaceName(display, view)
        space_name = display if space_name == ocio.OCIO_VIEW_USE_DISPLAY_NAME else space_name
        colorspace = conversion.resolve_colorspace(space_name)
        is_srgb = conversion.get_interop_id(colorspace) == _SRGB_DISPLAY_ID
        return cls(config_name, display, view, conversion.DISPLAY if is_srgb else colorspace)

    def transform_pixels(self, rgb: Pixels, source: str) -> Pixels:
        """Return unpremultiplied (height, width, 3) `rgb`, which is in colour space `source`, through the view."""
        linear_rgb = conversion.convert_pixels(rgb, source, conversion.LINEAR)
        return ocio_spaces.apply_processor(self._get_processor(), linear_rgb)

    def transform_plate(self, plate: Plate) -> Plate:
        """Return `plate` with every colour layer through the view. A plate of data is unchanged."""
        plate = conversion.convert_inks_to_rgb(plate)
        return conversion.transform_plate(
            plate, lambda rgb: self.transform_pixels(rgb, plate.colorspace), self.colorspace
        )

    def describe_plate(self, plate: Plate) -> Plate:
        """Return the description of `transform_plate(plate)`, without reading the pixels of `plate`."""
        conversion.check_convertible(plate.colorspace, plate.name)
        self._get_processor()
        return plate if conversion.is_data(plate.colorspace) else replace(plate, colorspace=self.colorspace)

    def _get_processor(self) -> Any:
        return _create_processor(self, conversion.get_named_space(conversion.LINEAR).name)


def _match_name(name: str | None, default: str, choices: list[str], error_prefix: str) -> str:
    """Return the one of `choices` that `name` spells in any letter case, or `default` if it asks for that."""
    key = normalise_name(name or DEFAULT_NAME)
    match = next((choice for choice in choices if name and normalise_name(choice) == key), None)
    if match := match or (default if key == DEFAULT_NAME else None):
        return match
    raise AcutanceError(f"{error_prefix} {name or DEFAULT_NAME!r}{suggest_name(key, choices)}")


@cache
def _create_processor(view: DisplayView, source_name: str) -> Any:
    transform = ocio.DisplayViewTransform(src=source_name, display=view.display, view=view.view)
    try:
        return ocio_spaces.get_config(view.config_name).getProcessor(transform).getDefaultCPUProcessor()
    except OCIO_ERRORS as error:
        reason = " ".join(str(error).split())
        raise AcutanceError(f"{view.config_name}: cannot apply the view {view.view!r}: {reason}") from error
