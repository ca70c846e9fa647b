"""Text about a node's parameters, which the command line's help and the reference page share."""

from acutance.nodes.framework.fields import NodeField

# A greater limit only prevents overflow, and tells a user nothing.
_MAX_USEFUL_LIMIT = 10**6


def format_limits(field: NodeField) -> str:
    """Return the range of `field`, as in `0 to 4 frames`, or empty text if it has no useful one."""
    if not field.limits or max(map(abs, field.limits)) >= _MAX_USEFUL_LIMIT:
        return ""
    return f"{field.limits[0]:g} to {field.limits[1]:g} {field.unit}".rstrip()
