"""The nodes that are exposed to hosts, each with its panel."""

from functools import cache

from acutance.nodes.artwork.clipart import ClipArt
from acutance.nodes.artwork.halftone import Halftone
from acutance.nodes.artwork.moire_meter import MoireMeter
from acutance.nodes.declaration import ImageNode
from acutance.nodes.grain.denoise import Denoise
from acutance.nodes.grain.regrain import Regrain
from acutance.nodes.jobs.registry import load_node_classes
from acutance.nodes.upscale.deblur import Deblur
from acutance.nodes.upscale.degrade import Degrade
from acutance.nodes.upscale.node import Upscale
from acutance.plugins.openfx.clipart_panel import ClipArtPanel
from acutance.plugins.openfx.deblur_panel import DeblurPanel
from acutance.plugins.openfx.degrade_panel import DegradePanel
from acutance.plugins.openfx.grain_panels import DenoisePanel, RegrainPanel
from acutance.plugins.openfx.panel import FrameMeasuringPanel, Panel
from acutance.plugins.openfx.upscale_panel import UpscalePanel

IDENTIFIER_PREFIX = "org.acutance."
_PANEL_CLASSES: dict[type, type[Panel]] = {
    Upscale: UpscalePanel,
    Deblur: DeblurPanel,
    Degrade: DegradePanel,
    Denoise: DenoisePanel,
    Regrain: RegrainPanel,
    ClipArt: ClipArtPanel,
    Halftone: FrameMeasuringPanel,
    MoireMeter: FrameMeasuringPanel,
}


def _create_panel(node_class: type[ImageNode]) -> Panel:
    panel_class = next((_PANEL_CLASSES[base] for base in node_class.__mro__ if base in _PANEL_CLASSES), Panel)
    return panel_class(node_class)


@cache
def get_panels() -> dict[str, Panel]:
    """Return the panel of each exposed node, by OpenFX identifier."""
    panels = {
        name: _create_panel(node_class)
        for name, node_class in load_node_classes().items()
        if issubclass(node_class, ImageNode) and node_class.in_hosts
    }
    return {IDENTIFIER_PREFIX + name: panel for name, panel in panels.items() if panel.inputs}
