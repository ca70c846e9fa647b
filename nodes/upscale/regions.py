"""The `mattes` parameter, and the regions of a plate as the estimators take them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.shot import BACKGROUND
from acutance.core.plate import mattes, straight_alpha
from acutance.core.plate.layers import Layer
from acutance.core.plate.model import Part, Plate
from acutance.core.schema.name_matching import normalise_name
from acutance.nodes.declaration import ImageNode
from acutance.nodes.upscale.lineariser import Lineariser

# This needs torch, which is slow to import.
if TYPE_CHECKING:
    from acutance.core.blind.estimation.samples import FrameSample


def _check_unique_names(nodes: dict[str, ImageNode]) -> dict[str, ImageNode]:
    if len({BACKGROUND, *map(normalise_name, nodes)}) <= len(nodes):
        raise ValueError(f"the names {list(nodes)} must be unique, and none may be {BACKGROUND!r}")
    return nodes


Mattes = Annotated[dict[str, ImageNode], AfterValidator(_check_unique_names)]


def render_matte(node: ImageNode, frame: int, part: Part) -> Pixels:
    """Return the matte of `node` at `frame` as an (h, w) plane over the data window of `part`."""
    return mattes.fit_matte(mattes.extract_matte(node.plate(frame)), part.display_window, part.data_window)


def create_sample(plate: Plate, layer: Layer, frame: int, weights: Sequence[Pixels] = ()) -> FrameSample:
    """Return the beauty `layer` of `plate` as an estimator takes it, with each region's (h, w) `weights`."""
    from acutance.core.blind.estimation.samples import FrameSample

    part, layer = straight_alpha.prepare_for_estimation(plate.parts[layer.part], layer)
    lineariser = Lineariser.from_plate(plate)
    planes = lineariser.decode_layer(part, layer)
    return FrameSample.from_planes(
        frame, planes, has_alpha=layer.alpha is not None, linear=lineariser.is_linear, weights=weights
    )
