"""What a shot file says about one frame: its shot, blended across a dissolve, with any keyframes interpolated."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from acutance.core.blind.shot import Keyframe, Region, Shot
from acutance.core.schema.name_matching import normalise_name
from acutance.kernels.space import Kernel, Taps

_WeightedRegion = tuple[float, Region]


@dataclass(frozen=True)
class FrameAnalysis:
    """The `shot` of one frame, with that frame's noise, confidence and exposure.

    `kernels` has each region's (weight, kernel) pairs, by normalised name. Their taps are blended, because a fit can
    flip between bases. `is_dissolve` says that the frame shows two shots.
    """

    shot: Shot
    kernels: dict[str, list[tuple[float, Kernel]]]
    is_dissolve: bool = False

    @classmethod
    def from_shot_file(cls, shot_file: Shot, frame: int | None) -> Self:
        """Return the analysis of `frame`. For a still, None selects an edit's longest shot, and no keyframes."""
        if frame is None or not shot_file.shots:
            return cls.from_shots([shot_file], frame)
        index = max(bisect_right(shot_file.shots, frame, key=lambda shot: shot.frames.start) - 1, 0)
        is_dissolve = index > 0 and frame in shot_file.shots[index - 1].frames
        return cls.from_shots(shot_file.shots[index - 1 if is_dissolve else index : index + 1], frame)

    @classmethod
    def from_shots(cls, shots: Sequence[Shot], frame: int | None) -> Self:
        """Return the analysis of `frame`, which shows one of `shots`, or a dissolve from the first to the second."""
        weights = [1.0]
        if frame is not None and len(shots) > 1:
            outgoing, incoming = (shot.frames for shot in shots)
            fraction = (frame - incoming.start + 1) / (outgoing.stop - incoming.start + 1)
            weights = [1 - fraction, fraction]
        main_shot = shots[int(np.argmax(weights))]
        regions = {}
        kernels = {}
        for name, main_region in main_shot.regions.items():
            terms = [
                (shot_weight * weight, region)
                for shot_weight, shot in zip(weights, shots, strict=True)
                for weight, region in _interpolate_keyframes(shot.get_region(name), frame)
            ]
            regions[name] = _blend_regions(main_region, terms)
            kernels[normalise_name(name)] = [(weight, region.kernel) for weight, region in terms]
        changes = {
            "regions": regions,
            "exposure": sum(weight * shot.exposure for weight, shot in zip(weights, shots, strict=True)),
            "peak": max((shot.peak for shot in shots if shot.peak), default=None),
            "shots": (),
        }
        return cls(main_shot.model_copy(update=changes), kernels, is_dissolve=len(shots) > 1)

    def compute_taps(self, region_name: str) -> Taps:
        """Return the (SIZE, SIZE) taps of the region `region_name`."""
        terms = [weight * kernel.taps() for weight, kernel in self.kernels[normalise_name(region_name)]]
        return np.asarray(np.sum(terms, 0))

    def to_digest_input(self) -> object:
        """Return plain values for all that affects the frame's pixels."""
        regions = {name: region.model_dump(exclude={"note"}) for name, region in self.shot.regions.items()}
        return regions, self.kernels, self.shot.blurred_in, self.shot.exposure, self.shot.peak, self.shot.compression


def _interpolate_keyframes(region: Region, frame: int | None) -> list[_WeightedRegion]:
    """Return `region` as it is at the keyframes on either side of `frame`, each with its weight."""
    if frame is None or not region.keyframes:
        return [(1.0, region.model_copy(update={"keyframes": {}}))]
    before = max((key for key in region.keyframes if key <= frame), default=min(region.keyframes))
    after = min((key for key in region.keyframes if key >= frame), default=max(region.keyframes))
    fraction = (frame - before) / (after - before) if after > before else 0.0
    weights = {after: fraction} | {before: 1 - fraction}
    return [(weight, _apply_keyframe(region, region.keyframes[key])) for key, weight in weights.items()]


def _apply_keyframe(region: Region, keyframe: Keyframe) -> Region:
    return region.model_copy(update=dict(keyframe) | {"keyframes": {}})


def _blend_regions(main_region: Region, terms: Sequence[_WeightedRegion]) -> Region:
    """Return the only one of `terms`, or else `main_region` with their mean noise, confidence and strength."""
    if len(terms) == 1:
        return terms[0][1]
    values = [(region.noise or 0, 1 - region.uncertainty, region.mix) for _, region in terms]
    means = np.average(values, 0, [weight for weight, _ in terms]).clip(0, 1).tolist()
    changes = dict(zip(("noise", "confidence", "strength"), means, strict=True))
    return main_region.model_copy(update=changes | {"keyframes": {}})
