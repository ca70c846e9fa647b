"""The public names for declaring a node.

A node is a frozen pydantic model that holds no state. Its docstring is its help. Fields that hold nodes are its
inputs, and the others are its parameters, each with a range and a docstring. Graph checks, command options, host
controls and the reference page are all generated from that declaration.

The evaluator calls these methods of an image node, and only the last is required:

- `describe`: a frame's windows, channels and colour space, without its pixels;
- `needs` and `outside`: a request's dependencies on the node's inputs, and on state outside the graph;
- `render`: the pixels.
"""

from acutance.nodes.framework.networks import RunsNetworks
from acutance.nodes.framework.node import ImageNode, Node
from acutance.nodes.framework.paths import File
from acutance.nodes.framework.request import Request
from acutance.nodes.framework.step import Step

__all__ = ["File", "ImageNode", "Node", "Request", "RunsNetworks", "Step"]
