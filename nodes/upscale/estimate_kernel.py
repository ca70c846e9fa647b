"""The EstimateKernel node."""

from typing import Annotated, ClassVar

from acutance.nodes.declaration import File, Request
from acutance.nodes.framework.fields import NotInHosts, Output
from acutance.nodes.upscale.estimation import KernelEstimationNode


class EstimateKernel(KernelEstimationNode):
    """Measures a shot's kernels, where its blur happened, and its noise and exposure, once for each shot.

    Connect it to the `estimate` input of Upscale or Degrade, or save it for other shots from the same camera.
    """

    in_hosts: ClassVar[bool] = False

    file: Annotated[File | None, Output, NotInHosts] = None
    """Where to write the shot file, to read or edit the kernels, or to use them for another shot."""

    def needs(self, request: Request) -> list[Request]:
        # Its only result is its analysis, which may be of a shot with other frames.
        return []
