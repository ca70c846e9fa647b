"""One Acutance node in a host, for the duration of an action: its control values, its clips and their geometry."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from acutance.core.arrays.window import Window
from acutance.core.colour.conversion import DISPLAY, LINEAR, LOG, find_canonical_name
from acutance.core.io.sequence import MAX_FRAMES
from acutance.core.plate.plane_store import MAX_IMAGE_SIZE
from acutance.nodes.framework.cache import Cache
from acutance.nodes.framework.evaluator import Evaluator
from acutance.nodes.internal.fit_to_host_format import compute_centring_offset
from acutance.plugins.openfx.clips import ClipReader, HostClip
from acutance.plugins.openfx.controls import COLOURSPACE, FRAMING, get_drawn_over_name
from acutance.plugins.openfx.host import Host, convert_rectangle_to_window, convert_window_to_rectangle
from acutance.plugins.openfx.host_log import HostLog
from acutance.plugins.openfx.panel import NOMINAL_DISPLAY_WINDOW, SOURCE, Panel
from acutance.plugins.openfx.parameter_values import ParameterValues
from acutance.plugins.openfx.render_lock import RenderLock

STATUS_OK = 0
STATUS_FAILED = 1
STATUS_DEFAULT = 14
# OpenFX 1.5's names for classes of colour space.
_GENERIC_SPACES = {
    "ofx_scene_linear": LINEAR,
    "ofx_scene_log": LOG,
    "ofx_display_sdr": DISPLAY,
    "ofx_display_hdr": DISPLAY,
}
# In frames. No node reads further from the current frame, so the rest of a long clip need not be listed.
_MAX_TEMPORAL_RADIUS = 64
# More than the frames that a host renders ahead of the one in view.
_RENDERED_HASH_COUNT = 1024
# Enough for the steps of two HD frames.
_STEP_CACHE_BYTES = 768 * 2**20


@dataclass
class WorkerState:
    """The state that all actions of a worker share.

    Each action has its own evaluator, and `step_cache` holds the expensive steps for all of them. `busy_effect_ids`
    identifies the nodes whose button is running, which a second click must not start again. `undoable_effect_ids`
    identifies those whose button has run, and `stale_effect_ids` those whose input was last seen to differ from their
    analysis. `rendered_hashes` identifies the sources of recent renders, in a host whose other images are unreliable.
    """

    render_lock: RenderLock = field(default_factory=RenderLock)
    step_cache: Cache = field(default_factory=lambda: Cache(_STEP_CACHE_BYTES))
    busy_effect_ids: set[float] = field(default_factory=set)
    undoable_effect_ids: set[float] = field(default_factory=set)
    stale_effect_ids: set[float] = field(default_factory=set)
    rendered_hashes: deque[str] = field(default_factory=lambda: deque(maxlen=_RENDERED_HASH_COUNT))
    _logs: dict[str, HostLog] = field(default_factory=dict)

    def get_log(self, host: Host) -> HostLog:
        name = host.traits.name
        return self._logs.get(name) or self._logs.setdefault(name, HostLog(name, host.properties))


class EffectInstance:
    """A node's state in `host` at the start of an action. `effect_id` is unique among the host's nodes."""

    def __init__(self, host: Host, panel: Panel, effect_id: float, worker_state: WorkerState) -> None:
        self.host = host
        self.panel = panel
        self.effect_id = effect_id
        self.worker_state = worker_state
        self.time = float(host.in_arguments.get_value("OfxPropTime", "d") or 0)
        self.frame = round(self.time)
        self.values = ParameterValues(host, panel.controls, self.time)
        self.connected_clips = [name for name in panel.clip_names if host.is_connected(name)]
        self.pixel_aspect = float(host.get_clip_properties(SOURCE).get_value("OfxImagePropPixelAspectRatio", "d") or 1)

    @cached_property
    def framing(self) -> str:
        """The value of the Framing control, or `same size` if that is `resize` and the host cannot change sizes."""
        framing: str = self.values.get(FRAMING, "resize")
        has_fixed_size = self.host.properties.get_value("OfxImageEffectPropSupportsMultiResolution", "i") == 0
        return "same size" if has_fixed_size and self.panel.resizes and framing == "resize" else framing

    def remove_phantom_clips(self, *times: float) -> None:
        """Remove from `connected_clips` each clip that has no image at any of `times`, if the host misreports them."""
        if self.host.traits.has_phantom_clips:
            self.connected_clips = [
                name
                for name in self.connected_clips
                if name == SOURCE or any(self.host.has_image(name, time) for time in times)
            ]

    def log_event(self, event: str) -> None:
        """Record `event` for `acutance doctor`."""
        # The probe of `acutance doctor` has no name.
        if self.host.traits.name:
            self.worker_state.get_log(self.host).record(f"{self.panel.node_class.__name__}: {event}")

    def get_data_window(self, clip: str, time: float) -> Window:
        """Return the full-resolution data window of `clip`. An unbounded one is cropped to the project extent."""
        x1, y1, x2, y2 = self.host.get_region_of_definition(clip, time) or (0, 0, 0, 0)
        if max(x2 - x1, y2 - y1) > MAX_IMAGE_SIZE and (
            extent := self.host.effect_properties.get_values("OfxImageEffectPropProjectExtent", "d", 2)
        ):
            x1, y1 = max(x1, 0), max(y1, 0)
            x2, y2 = min(x2, extent[0]), min(y2, extent[1])
        x1, x2 = round(x1 / self.pixel_aspect, 6), round(x2 / self.pixel_aspect, 6)
        return convert_rectangle_to_window(math.floor(x1), math.floor(y1), math.ceil(x2), math.ceil(y2))

    def get_output_window(self, time: float) -> Window:
        """Return the full-resolution data window of the output at `time`."""
        window = self.get_data_window(SOURCE, time)
        if self.framing != "resize" or window.is_empty:
            return window
        return self.panel.describe_output(self.values, window).data_window

    def get_preview_window(self) -> Window:
        """Return the full-resolution window that the node's result spans. In a zoom it exceeds the output."""
        source_window = self.get_data_window(SOURCE, self.time)
        if self.framing != "zoom" or source_window.is_empty:
            return self.get_output_window(self.time)
        window = self.panel.describe_output(self.values, source_window).data_window
        return window.translate(*compute_centring_offset(window, source_window))

    def hash_source_image(self) -> str:
        """Return a hash of the source's image at the action's time."""
        return self.host.hash_image(SOURCE, self.time, self.get_region_of_interest(SOURCE, self.time))

    def to_canonical(self, window: Window) -> list[float]:
        """Return `window` in OpenFX canonical coordinates, in which pixels are square and y points up."""
        x1, y1, x2, y2 = convert_window_to_rectangle(window)
        return [x1 * self.pixel_aspect, float(y1), x2 * self.pixel_aspect, float(y2)]

    def get_region_of_interest(self, clip: str, time: float) -> list[float]:
        """Return the canonical region of `clip` that is used. For a mask, it is the part that overlaps the image."""
        if clip not in self.panel.mask_clips:
            return self.to_canonical(self.get_data_window(clip, time))
        if self._is_drawn_over_result(clip):
            return self.to_canonical(self.get_output_window(time))
        return self.to_canonical(self.get_data_window(SOURCE, time))

    def _is_drawn_over_result(self, clip: str) -> bool:
        return self.values.get(get_drawn_over_name(clip)) == "result" and self.framing != "same size"

    def _get_display_window(self, clip: str, proxy_scale: float) -> Window:
        """Return the window of `clip` that aligns with the source's `NOMINAL_DISPLAY_WINDOW`."""
        if not self._is_drawn_over_result(clip):
            return NOMINAL_DISPLAY_WINDOW
        source_window = self.get_data_window(SOURCE, self.time)
        output = self.panel.describe_output(self.values, source_window)
        offset_x, offset_y = (
            compute_centring_offset(output.data_window, source_window) if self.framing == "zoom" else (0, 0)
        )
        return output.display_window.translate(round(offset_x * proxy_scale), round(offset_y * proxy_scale))

    def get_frame_range(self, clip: str) -> range | None:
        """Return the frames of `clip`, or None if its range is unbounded, as that of a still or a generator is."""
        properties = self.host.get_clip_properties(clip)
        first, last = properties.get_values("OfxImageEffectPropFrameRange", "d", 2) or (0, -1)
        return range(math.ceil(first), math.floor(last) + 1) if 0 <= last - first < MAX_FRAMES else None

    def get_accessible_frames(self, clip: str) -> range:
        """Return the frames of `clip` that the host can fetch."""
        has_temporal_access = self.host.properties.get_value("OfxImageEffectPropTemporalClipAccess", "i") != 0
        return (has_temporal_access and self.get_frame_range(clip)) or range(self.frame, self.frame + 1)

    def get_nearby_frames(self) -> range:
        """Return the source's frames that a render of the current frame may read."""
        frame = self.frame
        frames = self.get_accessible_frames(SOURCE)
        # Outside its range a clip repeats its nearest frame, which has no neighbours there.
        if frame not in frames:
            return range(frame, frame + 1)
        return range(
            max(frames.start, frame - _MAX_TEMPORAL_RADIUS), min(frames.stop, frame + _MAX_TEMPORAL_RADIUS + 1)
        )

    def get_colorspace(self, clip: str) -> str:
        """Return the colour space of `clip`: the control's, else the one that the host declares, else its default."""
        selected_space: str = self.values[COLOURSPACE]
        if selected_space != "auto":
            return selected_space
        declared_name = self.host.get_clip_properties(clip).get_value("OfxImageClipPropColourspace", "s")
        if declared_name and (space := _GENERIC_SPACES.get(declared_name) or find_canonical_name(declared_name)):
            return space
        return DISPLAY if self.host.traits.is_display_encoded else LINEAR

    def create_clip(
        self, name: str, span: range, *, render_scales: tuple[float, float] = (1, 1), extra_planes: tuple[str, ...] = ()
    ) -> HostClip:
        """Return input `name` as a node with the frames of `span`. Each keeps the action's subframe offset."""

        def get_time(frame: int) -> float:
            return frame + (self.time - self.frame if self.host.traits.fetches_subframes else 0.0)

        def get_region(frame: int) -> list[float]:
            return self.get_region_of_interest(name, get_time(frame))

        reader = ClipReader(
            host=self.host,
            name=name,
            get_time=get_time,
            get_region=get_region,
            get_data_window=lambda frame: self.get_data_window(name, get_time(frame)),
            render_scales=render_scales,
            display_window=self._get_display_window(name, min(render_scales)),
            colorspace=LINEAR if name in self.panel.mask_clips else self.get_colorspace(name),
            extra_planes=extra_planes,
            current_frame=self.frame,
        )
        return HostClip(reader=reader, span=span)

    @contextmanager
    def start_evaluation(self, evaluator: Evaluator) -> Iterator[None]:
        """Activate `evaluator`, and hold the render lock for the block."""
        with evaluator.activate(), self.worker_state.render_lock.hold():
            yield
