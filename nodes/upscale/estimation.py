"""Kernel estimation for a shot, which EstimateKernel and Upscale share."""

import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.frame_analysis import FrameAnalysis
from acutance.core.blind.physics.kernel_field import KernelField, WeightedKernel, compute_region_weights
from acutance.core.blind.shot import BACKGROUND, BlurDomain, MeasurementSource, Region, Shot
from acutance.core.errors import AcutanceError, OutOfMemoryError
from acutance.core.io.sequence import describe_frames, parse_frames
from acutance.core.plate import mattes
from acutance.core.plate.layers import Layer, find_beauty
from acutance.core.plate.model import Part, Plate
from acutance.core.system.utf8 import escape_invalid_utf8
from acutance.core.video.shot_list import ShotList, ShotSpan, select_frames
from acutance.kernels.space import NEUTRAL, Taps
from acutance.nodes.declaration import ImageNode, RunsNetworks
from acutance.nodes.framework.context import get_current_evaluator, memoised
from acutance.nodes.framework.fields import ForAnalysis, Unit
from acutance.nodes.framework.parameters import FrameRange, Layers
from acutance.nodes.framework.request import STILL_FRAME
from acutance.nodes.framework.sampling import sample_frames
from acutance.nodes.read import Read
from acutance.nodes.upscale.borrowing import borrow_kernels, rank_nearby_spans
from acutance.nodes.upscale.compression import build_codec_transform, extract_codec_patches
from acutance.nodes.upscale.cuts import Cuts, find_shots
from acutance.nodes.upscale.lineariser import Lineariser
from acutance.nodes.upscale.regions import Mattes, create_sample, render_matte
from acutance.nodes.upscale.reporting import summarise_shot
from acutance.nodes.upscale.shot_analysis import ShotAnalysisNode

# These need torch, which is slow to import.
if TYPE_CHECKING:
    from acutance.core.blind.estimation.samples import FrameSample
    from acutance.core.blind.physics.encoding import ValueTransform

log = logging.getLogger(__name__)

# The number of frames that are measured: by default, and at most from those that `reference` names.
_DEFAULT_FRAME_COUNT = 7
_MAX_REFERENCE_FRAMES = 15
# A shot with fewer frames borrows its kernels.
_MIN_SHOT_LENGTH = 3


class KernelEstimationNode(RunsNetworks, ShotAnalysisNode):
    """A node that can estimate its source's kernels."""

    models: ClassVar[tuple[str, ...]] = ("estimator", "generator", "discriminator", "codec_detector")

    source: ImageNode
    """The plate."""
    mattes: Mattes = {}
    """Named regions that each get their own kernel. Whatever no matte covers is the background. Use them where
    elements of a composite differ in softness."""
    local: bool = False
    """Find where the blur varies without mattes, as between elements or towards a lens's corners. This also sharpens
    what was out of focus."""
    blurred_in: Literal["auto", "light", "curve"] = "auto"
    """Where the blur happened, and so where it is undone: in `light`, as in a lens or a render, or in a display
    `curve`, as when video is resized or sharpened. `auto` measures it, unless a shot file says. Try the other if
    highlights get dark rings or stay soft."""
    cuts: Annotated[Cuts, ForAnalysis] = "auto"
    """Where an edit's shots begin, each of which is measured by itself: `auto` finds them, and `none` takes all frames
    for one shot. Or list each new shot's first frame and each dissolve's frames, as in `25,49-60`, or give an EDL or
    OpenTimelineIO file whose first event is the first frame."""
    track_blur: Annotated[bool, ForAnalysis] = False
    """Measure every frame, and follow blur that changes along a shot. Turn it on to rescue focus that drifts or hunts.
    It also sharpens a rack that was meant."""
    reference: Annotated[FrameRange | None, ForAnalysis] = None
    """The frames to measure, such as `1001,1040-1042`. By default they are spread over each shot, skipping
    slates and black. Name sharp frames if most of the shot has motion blur or is out of focus."""
    refine: Annotated[int, ForAnalysis, Unit("steps")] = Field(0, ge=0, le=500)
    """Let a second network, which looks for ringing and softness in the result, adjust each measured kernel in up to
    this many steps. It stops where it is uncertain, so most kernels stay as they are. Try 3 if a result looks wrong."""
    layers: Layers = {}

    @model_validator(mode="after")
    def _reject_local_tracking(self) -> Self:
        if self.local and self.track_blur:
            raise ValueError("give local or track_blur, not both; track_blur follows each matte's region")
        return self

    @property
    @memoised
    def shot(self) -> Shot:
        """The parsed analysis, of every shot."""
        return Shot.from_text(self.analysis, "the analysis")

    @property
    @memoised
    def shot_list(self) -> ShotList:
        """The source's shots."""
        return find_shots(self.source, self.cuts)

    def get_frame_analysis(self, frame: int) -> FrameAnalysis:
        """Return the kernels, noise and exposure of `frame`."""
        owner = get_current_evaluator().get_analysis_owner(self)
        if owner._is_analysed_by_shot:
            return FrameAnalysis.from_shots(
                list(map(owner._get_shot, owner.shot_list.find_visible_spans(frame))), frame
            )
        return FrameAnalysis.from_shot_file(owner.shot, frame if self.source.frames else None)

    def get_effective_analysis(self, frame: int) -> object:
        return self.get_frame_analysis(frame).to_digest_input()

    @property
    def measures_kernels(self) -> bool:
        """Whether the kernels are measured, and not specified."""
        return True

    @property
    def domain_override(self) -> BlurDomain | None:
        """The domain that `blurred_in` sets, or None for `auto`."""
        return None if self.blurred_in == "auto" else self.blurred_in

    def get_value_transform(self, plate: Plate, frame: int) -> ValueTransform:
        """Return the conversion of the values of `plate` for the networks, from the exposure and domain at `frame`."""
        from acutance.core.blind.estimation.measure import build_value_transform

        is_linear = Lineariser.from_plate(plate).is_linear
        shot = self.get_frame_analysis(frame).shot
        return build_value_transform(shot, linear=is_linear, blurred_in=self.domain_override)

    def check(self) -> None:
        super().check()
        frames = self.source.frames
        if self.reference and frames and (missing := set(parse_frames(self.reference)) - set(frames)):
            raise AcutanceError(f"reference frames {describe_frames(missing)} are not among {describe_frames(frames)}")
        if self.cuts != "auto":
            _ = self.shot_list

    def check_frame(self, frame: int) -> None:
        find_beauty(self.source.description(frame), self.layers)
        for matte in self.mattes.values():
            mattes.extract_matte(matte.description(frame))

    def get_analysis_parameters(self) -> dict[str, Any]:
        return super().get_analysis_parameters() | {"cuts": list(self.shot_list.iterate_spans())}

    def analyse(self) -> str:
        spans = list(self.shot_list.iterate_spans())
        if len(spans) > 1:
            return Shot.from_shots(list(map(self._get_shot, spans))).to_yaml()
        shot = self.analyse_shot(spans[0])
        if self.measures_kernels:
            self._warn_of_unmeasured_regions(shot)
        return shot.to_yaml()

    def analyse_shot(self, span: ShotSpan) -> Shot:
        """Return the analysis of the one shot in `span`."""
        return self.measure(span)

    @classmethod
    def summarise(cls, analysis: str) -> str:
        return summarise_shot(analysis)

    def list_frames(self, frames: range) -> list[int]:
        """Return those of `frames` that the source has."""
        return select_frames(self.source.frames or [STILL_FRAME], frames)

    def _list_reference_frames(self, span: ShotSpan) -> list[int]:
        named_frames = parse_frames(self.reference) if self.reference and self.source.frames else []
        return [frame for frame in named_frames if frame in span.unmixed_frames]

    def _list_sampled_frames(self, span: ShotSpan) -> list[int]:
        if reference_frames := self._list_reference_frames(span):
            return sample_frames(reference_frames, _MAX_REFERENCE_FRAMES)
        frames = self.list_frames(span.unmixed_frames)
        return sample_frames(frames, _DEFAULT_FRAME_COUNT) if frames else []

    def _list_analysed_frames(self, span: ShotSpan) -> list[int]:
        return self.list_frames(span.unmixed_frames) if self.track_blur else self._list_sampled_frames(span)

    @memoised
    def _measure_once(self, span: ShotSpan) -> Shot:
        """Return `analyse_shot(span)`, which the processes of a job share."""
        evaluator = get_current_evaluator()
        frames = self._list_analysed_frames(span)
        parameters = super().get_analysis_parameters() | {"cuts": span}
        key = evaluator.compute_analysis_key(self, frames, parameters)
        return Shot.from_text(evaluator.cache_text(self, key, lambda: self._analyse_readable(span)), "the analysis")

    def _analyse_readable(self, span: ShotSpan) -> str:
        """Return the analysis of `span`. An unreadable shot is unmeasured, so that it does not fail the whole edit."""
        try:
            return self.analyse_shot(span).to_yaml()
        except OutOfMemoryError:
            raise
        except AcutanceError as error:
            if self._list_reference_frames(span):
                raise
            log.warning("skipped in the estimate: %s", error)
            region = Region(
                **NEUTRAL._asdict(), confidence=0, strength=1, note="unreadable, so it has a neutral kernel"
            )
            return Shot(regions=dict.fromkeys((BACKGROUND, *self.mattes), region)).to_yaml()

    @memoised
    def _get_shot(self, span: ShotSpan) -> Shot:
        """Return one shot of an edit. If it is too short or too flat to measure, it borrows another's kernels."""
        from acutance.core.blind.estimation.measure import RENDER_NOISE_NOTE

        shot = self._measure_once(span)
        donor_span = None
        # A shot with a kept blur or a render's noise has been measured, and another's kernel would not suit it.
        is_measured = shot.regions[BACKGROUND].kept_blur or shot.regions[BACKGROUND].note == RENDER_NOISE_NOTE
        if self.measures_kernels and not (self._is_reliable(span) or is_measured):
            donor_span = next(filter(self._is_reliable, rank_nearby_spans(self.source, self.shot_list, span)), None)
        if donor_span:
            shot = borrow_kernels(shot, self._measure_once(donor_span), donor_span.frames)
        elif self.measures_kernels:
            self._warn_of_unmeasured_regions(shot, f", frames {span.frames.start}-{span.frames[-1]}")
        return shot.model_copy(update={"first_frame": span.frames.start, "last_frame": span.frames[-1]})

    def _is_reliable(self, span: ShotSpan) -> bool:
        return len(span.unmixed_frames) >= _MIN_SHOT_LENGTH and not self._measure_once(span).regions[BACKGROUND].note

    def _warn_of_unmeasured_regions(self, shot: Shot, location: str = "") -> None:
        for name, region in shot.regions.items():
            if region.note:
                subject = name if self.mattes else "it"
                log.warning("%s%s: %s is %s", shot.measured_from.plate, location, subject, region.note)

    def measure(self, span: ShotSpan, *, needs_kernels: bool = True, known_domain: BlurDomain | None = None) -> Shot:
        """Measure the kernels, noise, compression, exposure and blur domain of the shot in `span`.

        Without `needs_kernels` the kernels are only approximate, for a caller that has its own. A `known_domain` is
        not measured.
        """
        from acutance.core.blind.estimation.measure import MeasurementSettings, measure_shot
        from acutance.core.blind.estimation.samples import remove_slates_and_cuts

        has_reference = bool(self._list_reference_frames(span))
        frames_to_measure = self._list_sampled_frames(span)
        samples, fingerprints, patches, plate = self._collect_samples(frames_to_measure, is_strict=has_reference)
        if plate is None or not samples:
            return Shot(regions={name: Region(**NEUTRAL._asdict()) for name in (BACKGROUND, *self.mattes)})
        if not has_reference:
            samples = remove_slates_and_cuts(samples)

        is_local = self.local and needs_kernels
        file_names = (
            escape_invalid_utf8(node.file.name) for node in self.source.walk_upstream() if isinstance(node, Read)
        )
        plate_name = next(file_names, plate.name)
        frames = tuple(sample.frame for sample in samples)
        origin = MeasurementSource(
            plate=plate_name,
            frames=frames,
            linear=Lineariser.from_plate(plate).is_linear,
            local=is_local,
            fingerprint=fingerprints.get(frames[0]) or self.compute_fingerprint(self.source.plate(frames[0])),
        )
        refine_step_count = self.refine if needs_kernels else 0
        domain = self.domain_override or known_domain
        settings = MeasurementSettings(refine_step_count, is_local, domain, self.weights, self.device)
        shot = measure_shot(samples, list(self.mattes), settings, origin)
        shot = self._add_compression(shot, plate, [patches[frame] for frame in frames if frame in patches])
        if not (self.track_blur and needs_kernels):
            return shot
        from acutance.core.blind.estimation.tracking import track_blur

        return track_blur(shot, self._iterate_samples(self.list_frames(span.unmixed_frames)), settings)

    def _add_compression(self, shot: Shot, plate: Plate, frame_patches: list[Pixels]) -> Shot:
        """Return `shot` with the level of any codec's artefacts in `frame_patches`, from frames such as `plate`."""
        from acutance.core.blind.compression.detection import CodecDetector, measure_compression
        from acutance.core.blind.estimation.measure import RENDER_NOISE_NOTE

        if shot.regions[BACKGROUND].note == RENDER_NOISE_NOTE:
            return shot
        transform = build_codec_transform(plate, shot.exposure, shot.peak)
        level = measure_compression(self.network(CodecDetector), frame_patches, transform)
        return shot.model_copy(update={"compression": level or None})

    def _iterate_samples(self, frames: Sequence[int]) -> Iterator[FrameSample]:
        """Yield a sample of each of `frames` that is readable, holding only one at a time."""
        for frame in frames:
            try:
                sample = self._create_sample(self.source.plate(frame), frame)
            except OutOfMemoryError:
                raise
            except AcutanceError:
                continue
            if sample:
                yield sample

    def _collect_samples(
        self, frames: Sequence[int], *, is_strict: bool
    ) -> tuple[list[FrameSample], dict[int, str], dict[int, Pixels], Plate | None]:
        """Return a sample of each of `frames` that has a beauty, fingerprints, codec patches and the last plate read.

        If `is_strict`, an unreadable frame raises its error.
        """
        samples = []
        fingerprints: dict[int, str] = {}
        patches = {}
        errors = []
        plate = None
        for frame in frames:
            try:
                plate = self.source.plate(frame)
                if sample := self._create_sample(plate, frame):
                    samples.append(sample)
                    # Only the first measured frame's is stored, which is this one's unless it is a slate.
                    fingerprints = fingerprints or {frame: self.compute_fingerprint(plate)}
                    if (frame_patches := extract_codec_patches(plate, self.layers)) is not None:
                        patches[frame] = frame_patches
            except AcutanceError as error:
                # One corrupt frame must not fail the whole shot. The error recurs when that frame is rendered.
                errors.append(error)
        if errors and (is_strict or not samples):
            raise errors[0]
        for frame_error in errors:
            log.warning("skipped in the estimate: %s", frame_error)
        return samples, fingerprints, patches, plate

    def _create_sample(self, plate: Plate, frame: int) -> FrameSample | None:
        """Return `plate` as the estimator takes it, or None if it has no beauty."""
        layer = find_beauty(plate, self.layers)
        if layer is None:
            return None
        return create_sample(plate, layer, frame, self._compute_region_weights(plate.parts[layer.part], frame))

    def compute_fingerprint(self, plate: Plate) -> str:
        """Return the hash by which a shot file identifies `plate`, or an empty string if it has no beauty."""
        from acutance.core.blind.estimation.samples import compute_fingerprint

        layer = find_beauty(plate, self.layers)
        if layer is None:
            return ""
        planes = Lineariser.from_plate(plate).decode_layer(plate.parts[layer.part], layer)
        return compute_fingerprint(planes, has_alpha=layer.alpha is not None)

    def _compute_region_weights(self, part: Part, frame: int) -> list[Pixels]:
        """Return the background's weight, then each matte's, over the data window of `part`; empty without mattes."""
        if not self.mattes:
            return []
        return compute_region_weights([render_matte(node, frame, part) for node in self.mattes.values()])

    def compute_kernel_field(self, plate: Plate, layer: Layer, frame: int, taps: Taps | None = None) -> KernelField:
        """Return the kernels of `frame` over the data window of the beauty `layer`. `taps` replaces each region's."""
        part = plate.parts[layer.part]
        analysis = self.get_frame_analysis(frame)
        regions = analysis.shot.select_regions(list(self.mattes), "the analysis")
        fields = [
            KernelField((WeightedKernel.from_region(region, analysis.compute_taps(name) if taps is None else taps),))
            for name, region in zip((BACKGROUND, *self.mattes), regions, strict=True)
        ]
        # A proxy's patches are too small to show where the blur varies.
        if any(region.local for region in regions) and get_current_evaluator().proxy_scale == 1:
            from acutance.core.blind.estimation.local import LocalBlurMap
            from acutance.core.blind.estimation.samples import FrameSample

            lineariser = Lineariser.from_plate(plate)
            planes = lineariser.decode_layer(part, layer)
            sample = FrameSample.from_planes(
                frame, planes, has_alpha=layer.alpha is not None, linear=lineariser.is_linear
            )
            if patches := LocalBlurMap.from_sample(sample, self.weights, self.device):
                value_transform = self.get_value_transform(plate, frame)
                fields = [
                    patches.to_kernel_field(region, value_transform) if region.local else field
                    for region, field in zip(regions, fields, strict=True)
                ]
        weights = self._compute_region_weights(part, frame)
        return KernelField.composite(list(zip(fields, weights, strict=True))) if weights else fields[0]
