"""Upscale's panel: matte inputs, an editable kernel for each region, and the shot file.

A region's control names start with its prefix: `background`, or the name of its matte clip in lower case.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from acutance.core.blind.frame_analysis import FrameAnalysis
from acutance.core.blind.kernel_parameters import KernelParameters
from acutance.core.blind.shot import BACKGROUND, Region, Shot
from acutance.core.errors import AcutanceError
from acutance.core.io.sequence import describe_frames
from acutance.core.schema.name_matching import normalise_name
from acutance.kernels.space import MAX_SIGMA, NEUTRAL, Kernel
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.fields import NodeField
from acutance.nodes.upscale.previews import SIGMA_RANGE
from acutance.nodes.upscale.reporting import summarise_shot
from acutance.plugins.openfx.controls import ANALYSIS, Control, ControlValues, create_control, create_group
from acutance.plugins.openfx.matte_panel import MATTE_CLIPS, MattePanel, list_enabled_mattes

_UNMEASURED = "unmeasured"
# The noise level of an unmeasured shot, high enough that fine grain is not sharpened.
_DEFAULT_NOISE = 0.003
_SHOT_FILE_CONTROLS = [
    Control(
        "shotFile",
        "String",
        "File",
        "A shot file, as `acutance estimate` writes, to share kernels between shots.",
        is_file=True,
        changes_pixels=False,
    ),
    Control(
        "loadShot",
        "PushButton",
        "Load",
        "Take the kernels from the shot file, whose regions must be the mattes.",
        changes_pixels=False,
    ),
    Control(
        "saveShot", "PushButton", "Save", "Write the kernels, as edited here, to the shot file.", changes_pixels=False
    ),
]


@cache
def _get_kernel_controls() -> dict[str, Control]:
    """Return a kernel's controls by name suffix, derived from the shot file's declaration of a kernel."""
    controls = {name: create_control(NodeField(name, info)) for name, info in KernelParameters.model_fields.items()}
    base = controls["base"]
    base_hint = f"{base.hint} Unmeasured takes the background's kernel, or a neutral one."
    sigma = replace(controls["sigmas"], default=0, limits=(0, MAX_SIGMA))
    return {
        "Base": replace(base, hint=base_hint, default=_UNMEASURED, choices=(_UNMEASURED, *base.choices)),
        "Sigma1": sigma,
        "Sigma2": sigma,
        # A shot file accepts any angle, but a slider needs limits.
        "Angle": replace(controls["angle"], limits=(-180, 180)),
        "Sharpen": controls["sharpen"],
        "Radius": controls["radius"],
    }


def _create_kernel_controls(prefix: str) -> list[Control]:
    """Return the controls of the kernel of the region `prefix`."""
    return [replace(control, name=prefix + suffix, label=suffix) for suffix, control in _get_kernel_controls().items()]


@lru_cache(maxsize=16)
def _parse_analysis(analysis: str) -> Shot:
    """Return the shot file `analysis`. Most actions need it, and that of a long edit is slow to parse."""
    return Shot.from_text(analysis, "the analysis")


def _get_region_name(values: ControlValues, prefix: str) -> str:
    return str(values[f"{prefix}Name"]).strip() or prefix


def _convert_values_to_kernel(values: ControlValues, prefix: str) -> Kernel:
    base, sigma1, sigma2, angle, sharpen, radius = (values[prefix + suffix] for suffix in _get_kernel_controls())
    return Kernel(NEUTRAL.base if base == _UNMEASURED else base, (sigma1, sigma2), angle, sharpen, radius)


def _convert_kernel_to_values(kernel: Kernel, prefix: str) -> dict[str, Any]:
    values = (kernel.base, *kernel.sigmas, kernel.angle % 180, kernel.sharpen, kernel.radius)
    return {prefix + suffix: value for suffix, value in zip(_get_kernel_controls(), values, strict=True)}


class UpscalePanel(MattePanel):
    """A panel with an editable kernel for each region."""

    unanalysed_text = "the kernel is mild unless you set one"
    wipe_labels = ("Lanczos", "Acutance")
    legend_labels = (f"sharp: {SIGMA_RANGE[0]}", f"soft: {SIGMA_RANGE[1]}")

    def _create_clip_controls(self, clip: str) -> list[Control]:
        controls = super()._create_clip_controls(clip)
        if clip not in MATTE_CLIPS:
            return controls
        prefix = clip.lower()
        name = Control(f"{prefix}Name", "String", "Name", "The region's name in shot files.", default=prefix)
        return [name, *controls, *_create_kernel_controls(prefix)]

    def _create_extra_controls(self) -> list[Control]:
        return [
            *create_group("backgroundKernel", "Background kernel", _create_kernel_controls(BACKGROUND)),
            *create_group("shotFileControls", "Shot file", _SHOT_FILE_CONTROLS),
        ]

    def get_clip_label(self, values: ControlValues, clip: str) -> str:
        name = values.get(f"{clip.lower()}Name", "").strip()
        return clip if name in ("", clip.lower()) else f"{name} ({clip})"

    def get_applicability(self, values: ControlValues, connected_clips: Collection[str]) -> dict[str, bool]:
        applicability = super().get_applicability(values, connected_clips)
        enabled_prefixes = [clip.lower() for clip in list_enabled_mattes(values, connected_clips)]
        for prefix in BACKGROUND, *(clip.lower() for clip in MATTE_CLIPS if clip in connected_clips):
            is_enabled = prefix in (BACKGROUND, *enabled_prefixes)
            has_kernel = is_enabled and (prefix == BACKGROUND or values[f"{prefix}Base"] != _UNMEASURED)
            applicability |= {prefix + suffix: has_kernel for suffix in _get_kernel_controls()}
            applicability[f"{prefix}Base"] = is_enabled
            applicability[f"{prefix}Radius"] = has_kernel and bool(values[f"{prefix}Sharpen"])
        return applicability

    def get_analysed_clips(self, values: ControlValues, connected_clips: Sequence[str]) -> list[str]:
        return [*super().get_analysed_clips(values, connected_clips), *list_enabled_mattes(values, connected_clips)]

    def describe_analysis(
        self, values: ControlValues, connected_clips: Collection[str], frame: int | None = None
    ) -> list[str]:
        lines = super().describe_analysis(values, connected_clips, frame)
        if not values[ANALYSIS]:
            return lines
        measured_names = set(map(normalise_name, _parse_analysis(values[ANALYSIS]).regions))
        matte_names = [_get_region_name(values, clip.lower()) for clip in list_enabled_mattes(values, connected_clips)]
        unmeasured_names = [name for name in matte_names if normalise_name(name) not in measured_names]
        return [*lines, *(f"{name}: not measured; it is new, or had no image" for name in unmeasured_names)]

    def describe_analysed_frames(self, values: ControlValues, frame: int | None) -> str:
        shot = FrameAnalysis.from_shot_file(_parse_analysis(values[ANALYSIS]), frame).shot
        return describe_frames(shot.measured_from.frames)

    def summarise_analysis(self, analysis: str, frame: int | None) -> str:
        return summarise_shot(analysis, frame)

    def has_timed_status(self, values: ControlValues) -> bool:
        return bool(values[ANALYSIS] and _parse_analysis(values[ANALYSIS]).shots)

    def needs_analysis_for_export(self, frame_count: int) -> bool:
        return False

    def get_warning(self, values: ControlValues, clips: Mapping[str, Any]) -> str:
        """List the regions that could not be measured, until the user edits their kernels or disables them."""
        regions = self._build_shot(values, clips).regions
        return "; ".join(f"{name} is {region.note}" for name, region in regions.items() if region.note)

    def _get_region_names(self, values: ControlValues, clips: Mapping[str, Any]) -> dict[str, str]:
        """Return the name of each enabled region by its prefix, starting with the background."""
        prefixes = [clip.lower() for clip in list_enabled_mattes(values, clips)]
        names = {prefix: _get_region_name(values, prefix) for prefix in prefixes}
        if len(set(map(normalise_name, names.values()))) < len(names):
            raise AcutanceError(f"two mattes have the same name: {', '.join(map(repr, names.values()))}")
        return {BACKGROUND: BACKGROUND} | names

    def get_inputs(self, values: ControlValues, clips: Mapping[str, Any]) -> dict[str, Any]:
        names = self._get_region_names(values, clips)
        mattes = {name: clips[prefix.capitalize()] for prefix, name in names.items() if prefix != BACKGROUND}
        return super().get_inputs(values, clips) | ({"mattes": mattes} if mattes else {})

    def _build_shot(self, values: ControlValues, clips: Mapping[str, Any]) -> Shot:
        """Return the stored analysis, with the kernels replaced by those of the controls."""
        measured_shot = _parse_analysis(values[ANALYSIS]) if values[ANALYSIS] else Shot.of(NEUTRAL)
        shots = measured_shot.shots or [measured_shot]
        return Shot.from_shots([self._apply_controls(shot, measured_shot, values, clips) for shot in shots])

    def _apply_controls(
        self, measured_shot: Shot, displayed_shot: Shot, values: ControlValues, clips: Mapping[str, Any]
    ) -> Shot:
        """Return `measured_shot` with each kernel that the controls have changed from that of `displayed_shot`."""
        measured_regions = {normalise_name(name): region for name, region in measured_shot.regions.items()}
        displayed_kernels = {normalise_name(name): region.kernel for name, region in displayed_shot.regions.items()}
        regions: dict[str, Region] = {}
        for prefix, name in self._get_region_names(values, clips).items():
            original = measured_regions.get(normalise_name(name)) or regions[BACKGROUND]
            changes: dict[str, Any] = {
                "noise": _DEFAULT_NOISE if original.noise is None else original.noise,
                "local": original.local if values["local"] else (),
                "note": original.note if normalise_name(name) in measured_regions else None,
            }
            follows_background = values[f"{prefix}Base"] == _UNMEASURED and prefix != BACKGROUND
            kernel = regions[BACKGROUND].kernel if follows_background else _convert_values_to_kernel(values, prefix)
            # A defocus or a motion blur has no controls, and comes from a loaded shot file.
            kernel = kernel._replace(defocus=original.defocus, motion=original.motion)
            if kernel not in (original.kernel, displayed_kernels.get(normalise_name(name))):
                # An edited kernel is deconvolved at full strength, on every frame.
                changes |= kernel._asdict() | dict.fromkeys(("confidence", "strength", "note")) | {"keyframes": {}}
            regions[name] = original.model_copy(update=changes)
        domain = (measured_shot.blurred_in or "file") if values["blurred_in"] == "auto" else values["blurred_in"]
        return measured_shot.model_copy(update={"regions": regions, "blurred_in": domain})

    def get_stored_analysis(self, values: ControlValues, clips: Mapping[str, Any]) -> str:
        return self._build_shot(values, clips).to_yaml()

    def handle_button(
        self, button: str, values: ControlValues, clips: Mapping[str, ImageNode], *, can_fetch: bool
    ) -> dict[str, Any]:
        path = Path(values["shotFile"] or "")
        if button in ("loadShot", "saveShot") and path.suffix.lower() not in (".yaml", ".yml"):
            raise AcutanceError(f"set the shot file to a name that ends in .yaml, not {values['shotFile'] or ''!r}")
        if button == "saveShot":
            self._build_shot(values, clips).save(path)
            return {}
        if not can_fetch:
            # Such a host also reports every matte as connected, so the shot file determines which are.
            stored_names = set(map(normalise_name, Shot.load(path).regions))
            unused_clips = {
                prefix.capitalize()
                for prefix, name in self._get_region_names(values, clips).items()
                if normalise_name(name) not in stored_names
            }
            clips = {name: clip for name, clip in clips.items() if name not in unused_clips}
        settings = self.get_settings(values, clips)
        if button == "loadShot":
            settings |= {"kernel": path, "local": False, "track_blur": False, "cuts": "auto"}
        node = self.node_class.create(**self.get_inputs(values, clips), **settings)
        if can_fetch:
            node.check()
        shot = Shot.from_text(node.analysis, "the analysis") if can_fetch else Shot.load(path)
        names = self._get_region_names(values, clips)
        regions = shot.select_regions(list(names.values())[1:], "the analysis")
        changes: dict[str, Any] = {
            ANALYSIS: shot.to_yaml(),
            "local": values["local"] or any(region.local for region in regions),
        }
        for prefix, region in zip(names, regions, strict=True):
            changes |= _convert_kernel_to_values(region.kernel, prefix)
        return changes

    def get_graph_settings(self, values: ControlValues, clips: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings, with `local` only if the analysis used it, since the graph measures nothing."""
        settings = self.get_settings(values, clips)
        if not self._build_shot(values, clips).measured_from.local:
            settings.pop("local", None)
        for name in "cuts", "track_blur":
            settings.pop(name, None)
        return settings

    def get_sidecar_files(self, values: ControlValues, clips: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
        # The shot is fixed, because a host uses its analysis even if that is stale or absent.
        shot_file = self._build_shot(values, clips)
        shots = [shot.model_copy(update={"fixed": True}) for shot in shot_file.shots or [shot_file]]
        return {"kernel": ("shot.yaml", Shot.from_shots(shots).to_yaml())}
