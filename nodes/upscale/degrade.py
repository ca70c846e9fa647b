"""The Degrade node."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.frame_analysis import FrameAnalysis
from acutance.core.blind.shot import BACKGROUND, Shot
from acutance.core.errors import AcutanceError
from acutance.core.plate.layers import Layer, classify_layers, select_beauties
from acutance.core.plate.model import Plate
from acutance.core.resize.plate_resizer import Resize, downsample_plate
from acutance.core.schema.name_matching import normalise_name, suggest_name
from acutance.kernels.point_spread import PointSpread
from acutance.kernels.space import Taps
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.context import memoised
from acutance.nodes.framework.fields import MeasuredOnly, NotInHosts, Prominent, Resizes
from acutance.nodes.framework.parameters import Layers
from acutance.nodes.framework.placeholders import describe_resized_plate
from acutance.nodes.framework.request import STILL_FRAME
from acutance.nodes.upscale.channel_groups import measure_grain, select_frame_pairs
from acutance.nodes.upscale.estimate_kernel import EstimateKernel
from acutance.nodes.upscale.kernel_spec import KernelSource, KernelSpec
from acutance.nodes.upscale.lineariser import Lineariser
from acutance.nodes.upscale.reporting import summarise_shot

# An analysis is a shot file, then this separator, and then the grain as JSON.
_GRAIN_SEPARATOR = "\n--- grain\n"


class Degrade(ImageNode):
    """Matches a CG element to a plate: gives it the plate's softness, sharpening and grain.

    Without a plate it blurs with a given kernel, and adds no grain.
    """

    source: ImageNode
    """The sharp image."""
    match: Annotated[ImageNode | None, MeasuredOnly] = None
    """The plate to match, which is measured once for the whole shot."""
    estimate: Annotated[EstimateKernel | None, NotInHosts] = None
    """Kernels from an EstimateKernel node, in place of `match`, to match one matte's region."""
    grain: Annotated[float, Prominent] = Field(1.0, ge=0, le=2)
    """How much of the matched plate's grain to add to the beauty, anew on each frame. Set it to 0 if you will grain the
    whole comp, or need the passes to sum."""
    size: Annotated[Literal["same", "half"], Resizes, Prominent] = "same"
    """`same` softens an image that is already at the plate's size. `half` reduces one of twice that size."""
    kernel: Annotated[KernelSource, Prominent] = "bicubic:1,1,0"
    """The blur to apply when nothing is measured: a shot file, an image of the taps, or text such as
    `bicubic:1.2,0.8,30`, `defocus:4` or `motion:12,30`. Larger sigmas are softer."""
    region: str = BACKGROUND
    """Which of a shot's regions to match. Name a matte's region if the element sits at that object's depth."""
    blurred_in: Literal["light", "curve", "file", "auto"] = "auto"
    """Where to blur. In `light`, highlights spread as through a lens; in a display `curve`, they do not, as in resized
    video. `file` takes whichever the image holds, so that its passes still sum. `auto` follows the matched plate, and
    is otherwise `file`."""
    layers: Layers = {}

    @model_validator(mode="after")
    def _reject_conflicting_parameters(self) -> Self:
        is_set = {"kernel": "kernel" in self.model_fields_set, "estimate": self.estimate, "match": self.match}
        names = [name for name, value in is_set.items() if value]
        if len(names) > 1:
            raise ValueError(f"give only one of kernel, estimate and match, not {' and '.join(names)}")
        return self

    @property
    @memoised
    def _estimation_node(self) -> EstimateKernel | None:
        return EstimateKernel(source=self.match, cuts="none") if self.match else None

    @property
    def _downsampling_factor(self) -> int:
        return 2 if self.size == "half" else 1

    @property
    def varies_with_time(self) -> bool:
        return bool(self.match and self.grain)

    def analysed_frames(self) -> list[int]:
        if not (self.match and self._estimation_node):
            return []
        grain_frames = (frame for pair in select_frame_pairs(self.match.frames or [STILL_FRAME]) for frame in pair)
        return sorted({*self._estimation_node.analysed_frames(), *grain_frames})

    def analyse(self) -> str:
        """Return the kernel and grain of `match`, or an empty string if it is not connected."""
        from acutance.core.blind.grain.model import Grain

        if not (self.match and self._estimation_node):
            return ""
        shot = self._estimation_node.shot
        grains = measure_grain(self.match.plate, self.match.frames or [STILL_FRAME], {})
        grain = grains[0] if grains else Grain()
        return shot.to_yaml() + _GRAIN_SEPARATOR + grain.model_dump_json()

    @classmethod
    def summarise(cls, analysis: str) -> str:
        from acutance.core.blind.grain.model import Grain

        shot_text, _, grain_text = analysis.partition(_GRAIN_SEPARATOR)
        grain_lines = [Grain.model_validate_json(grain_text).describe()] if grain_text else []
        return "\n".join([summarise_shot(shot_text), *grain_lines])

    @property
    @memoised
    def _kernel_spec(self) -> KernelSpec:
        if self.match and self.analysis:
            return KernelSpec("the plate", Shot.from_text(self.analysis.partition(_GRAIN_SEPARATOR)[0], "the analysis"))
        return KernelSpec("the estimate", self.estimate.shot) if self.estimate else KernelSpec.load(self.kernel)

    def _get_taps(self, frame: int) -> Taps:
        """Return the taps of the kernel for `region` at `frame`."""
        spec = self._kernel_spec
        self._check_region(spec.name, list(spec.shot.regions))
        analysis = FrameAnalysis.from_shot_file(spec.shot, frame if self.source.frames else None)
        return analysis.compute_taps(self.region) if spec.taps is None else spec.taps

    def _get_point_spread(self, frame: int) -> PointSpread | None:
        """Return any defocus or motion blur of `region` at `frame`."""
        shot = FrameAnalysis.from_shot_file(self._kernel_spec.shot, frame if self.source.frames else None).shot
        return shot.get_region(self.region).point_spread

    def _check_region(self, source_name: str, region_names: list[str]) -> None:
        if normalise_name(self.region) not in map(normalise_name, region_names):
            suggestion = suggest_name(self.region, region_names)
            raise AcutanceError(f"{source_name}: has no region {self.region!r}{suggestion}")

    def check(self) -> None:
        super().check()
        if self.estimate:
            self._check_region("the estimate", [BACKGROUND, *self.estimate.mattes])
        elif self.match:
            self._check_region("the plate", [BACKGROUND])
        else:
            self._get_taps(STILL_FRAME)

    def outside(self, frame: int) -> list[object]:
        # The frame number seeds the grain.
        return [*super().outside(frame), frame if self.varies_with_time else None]

    def get_effective_analysis(self, frame: int) -> object:
        return self.analysis, None if self.match else (self._get_taps(frame).tolist(), self._get_point_spread(frame))

    def describe(self, frame: int) -> Plate:
        plate = self.source.description(frame)
        return describe_resized_plate(plate, Resize.for_downsampling(plate, self._downsampling_factor, self.layers))

    def render(self, frame: int) -> Plate:
        from acutance.core.blind.degradation.degrade import convert_domain, degrade_plane

        plate = self.source.plate(frame)
        taps = self._get_taps(frame)
        spread = self._get_point_spread(frame)
        lineariser = Lineariser.from_plate(plate)
        is_linear = lineariser.is_linear
        measured_domain = self._kernel_spec.shot.blurred_in if self.match else None
        domain = measured_domain if self.blurred_in == "auto" else self.blurred_in
        has_grain = self.varies_with_time and self.analysis
        grain_layers = select_beauties(classify_layers(plate, self.layers)).values() if has_grain else ()

        def degrade_layer(planes: Pixels, layer: Layer) -> Pixels:
            planes = lineariser.decode_planes(planes, layer)
            has_alpha = layer.alpha is not None
            needs_conversion = layer.treatment == "colour" and domain == ("curve" if is_linear else "light")
            if needs_conversion:
                planes = convert_domain(planes, has_alpha=has_alpha, into_curve=is_linear)
            blurred = np.stack(
                [
                    degrade_plane(
                        plane, taps, downsample=self.size == "half", proxy_scale=self.proxy_scale, spread=spread
                    )
                    for plane in planes
                ]
            )
            if needs_conversion:
                blurred = convert_domain(blurred, has_alpha=has_alpha, into_curve=not is_linear)
            if layer in grain_layers:
                blurred = self._add_grain(blurred, layer, frame, is_linear=is_linear)
            return lineariser.encode_planes(blurred, layer)

        return downsample_plate(plate, self._downsampling_factor, self.layers, degrade_layer)

    def _add_grain(self, planes: Pixels, layer: Layer, frame: int, *, is_linear: bool) -> Pixels:
        """Return the (channels, h, w) `planes` of `layer` with the analysed grain, seeded by `frame`."""
        from acutance.core.blind.degradation.grain import add_grain
        from acutance.core.blind.grain.model import Grain

        grain = Grain.model_validate_json(self.analysis.partition(_GRAIN_SEPARATOR)[2])
        # A proxy's pixel is the mean of several, which attenuates grain in proportion to the pixel's size.
        return add_grain(
            planes,
            has_alpha=layer.alpha is not None,
            linear=is_linear,
            grain=grain,
            amount=self.grain * self.proxy_scale,
            seed=frame,
        )
