"""The base of nodes that run trained networks."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

from acutance.core.system.device import DeviceName, check_device, release_unused_memory
from acutance.nodes.framework.cache import Cache
from acutance.nodes.framework.context import memoised
from acutance.nodes.framework.digests import compute_digest
from acutance.nodes.framework.fields import Indirect, ListedLast, Runtime
from acutance.nodes.framework.node import Node
from acutance.nodes.framework.paths import File

# The weights need torch, which is slow to import.
if TYPE_CHECKING:
    from acutance.core.weights import Network


def release_gpu_memory(step_cache: Cache) -> None:
    """Give the GPU's memory back to other programs, except for the weights. Call it only while nothing renders.

    Results in `step_cache` that are on the GPU are evicted. Without a GPU it does nothing.
    """
    step_cache.discard_gpu_values()
    release_unused_memory()


class RunsNetworks(Node):
    """A node whose result depends on trained weights."""

    # The models whose weights affect the result.
    models: ClassVar[tuple[str, ...]] = ()

    weights: Annotated[File | None, Indirect, ListedLast] = None
    """Your own weights, for material that the shipped ones suit badly: a file from `acutance train`, or a directory of
    them. Models that it lacks stay the shipped ones."""
    device: Annotated[DeviceName, Runtime, ListedLast] = "auto"
    """Where the networks run; the image differs only by rounding. `auto` takes a CUDA GPU if there is one, `cuda:N`
    names one, and `mps` is Apple's, which is untested. Choose `cpu` to leave the GPU's memory to other programs."""

    def network[N: Network](self, network_class: type[N]) -> N:
        """Return an instance of `network_class` with this node's weights, on its device."""
        from acutance.core.weights import load_network

        return load_network(network_class, self.weights, self.device)

    def list_input_files(self) -> list[Path]:
        return [*super().list_input_files(), *(self.weights.glob("*.safetensors") if self.weights else ())]

    def check(self) -> None:
        check_device(self.device)
        if self.weights:
            from acutance.nodes.framework.models import check_weights

            check_weights(self.models, self.weights)
        super().check()

    def outside(self, frame: int) -> list[object]:
        return [*super().outside(frame), self._get_weights_digest()]

    @memoised
    def _get_weights_digest(self) -> str:
        from acutance.core.weights import locate_weights

        return compute_digest({model: locate_weights(model, self.weights) for model in self.models})
