"""The ways in which hosts depart from OpenFX, or from each other. docs/hosts.md gives the source of each."""

from dataclasses import dataclass
from typing import Self

from acutance.plugins.openfx.channel import PropertySet


@dataclass(frozen=True, kw_only=True)
class HostTraits:
    """A host's `name` and behaviour. The defaults are the safe assumptions for an unknown host."""

    name: str
    is_natron: bool = False
    # Nuke does not render while any persistent message is set.
    renders_with_warning: bool = False
    # Some hosts report every connection as a user's edit while they load a project.
    reports_true_connections: bool = False
    # An unconnected clip is reported as connected, and has no images.
    has_phantom_clips: bool = False
    # Images that are fetched outside a render action may hold garbage.
    has_unreliable_fetch: bool = False
    has_unreliable_render_flags: bool = False
    fetches_subframes: bool = True
    # Video editors pass display-encoded pixels without declaring it. Compositors pass scene-linear values.
    is_display_encoded: bool = False

    @classmethod
    def from_properties(cls, properties: PropertySet) -> Self:
        """Return the traits of the host with `properties`."""
        name = properties.get_value("OfxPropName", "s") or ""
        # Natron can be configured to give another host's name.
        if properties.get_value("NatronOfxHostIsNatron", "i"):
            return cls(name=name, is_natron=True, renders_with_warning=True, reports_true_connections=True)
        if name.startswith("uk.co.thefoundry.nuke"):
            return cls(name=name, reports_true_connections=True, fetches_subframes=False)
        if name.startswith("DaVinciResolve"):
            return cls(name=name, has_phantom_clips=True, has_unreliable_fetch=True, has_unreliable_render_flags=True)
        return cls(name=name, has_unreliable_render_flags=name.endswith("Fusion"), is_display_encoded=name == "MLT")
