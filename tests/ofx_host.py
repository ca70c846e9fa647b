"""A mock OpenFX host in ctypes. It reproduces Natron's observed behaviour, or the documented quirks of other hosts.

It shares no declarations with the plugin. Run as a script with the path of a bundle's binary, it exercises every type
of request, for AddressSanitizer.
"""

import ctypes
import itertools
import math
import re
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

POINTER = ctypes.c_void_p
TEXT = ctypes.c_char_p
INT = ctypes.c_int
DOUBLE = ctypes.c_double
# OpenFX status codes.
OK = 0
FAILED = 1
UNKNOWN = 3
OUT_OF_MEMORY = 8
REPLY_NO = 13
COLOUR_PLANE = "uk.co.thefoundry.OfxImagePlaneColour"
# In pixels. Rows are longer than the image is wide, so that a wrong stride is detected.
_ROW_PADDING = 3
_GARBAGE_VALUE = 1000

_objects_by_handle = {}
_handle_counter = itertools.count(1)


class HostObject:
    """An object with properties, to which the plugin holds a handle."""

    def __init__(self, **properties):
        self.handle = next(_handle_counter)
        self.properties = {
            name: list(value) if isinstance(value, tuple | list) else [value] for name, value in properties.items()
        }
        self._string_buffers = {}
        _objects_by_handle[self.handle] = self

    def __getitem__(self, name):
        return self.properties[name][0]

    def store_string(self, key, text):
        """Return the address of a C string with `text`, which is valid until `key` is stored again."""
        self._string_buffers[key] = ctypes.create_string_buffer(text.encode())
        return ctypes.addressof(self._string_buffers[key])


class MockImage(HostObject):
    """An image that the plugin has fetched and not yet released."""


class MockClip(HostObject):
    """A clip of `effect`. `source`, and each value of `planes`, maps a time to (height, width, channels) or None."""

    def __init__(self, effect):
        super().__init__(OfxImageClipPropConnected=int(effect.host.product == "Resolve"))
        self.effect = effect
        self.source = lambda _time: None
        self.planes = {}
        self.origin = (0, 0)
        self.region = (0, 0, 0, 0)
        self.depth = "OfxBitDepthFloat"
        self.premultiplication = "OfxImageAlphaPremultiplied"
        self.fetch_status = OK
        self.fetched_times = []
        self.fetched_planes = {}
        self.image_cache = {}


class OfxPlugin(ctypes.Structure):
    _fields_ = (
        ("api", TEXT),
        ("api_version", INT),
        ("identifier", TEXT),
        ("major", ctypes.c_uint),
        ("minor", ctypes.c_uint),
        ("set_host", ctypes.CFUNCTYPE(None, POINTER)),
        ("entry", ctypes.CFUNCTYPE(INT, TEXT, POINTER, POINTER, POINTER)),
    )


def _make_property_setter(value_type):
    def set_property(handle, name, index, value):
        values = _objects_by_handle[handle].properties.setdefault(name.decode(), [])
        values[index : index + 1] = [value.decode() if value_type is TEXT else value]
        return OK

    return set_property, POINTER, TEXT, INT, value_type


def _make_property_getter(value_type):
    def get_property(handle, name, index, address):
        owner = _objects_by_handle[handle]
        values = owner.properties.get(name.decode(), [])
        if index >= len(values):
            return UNKNOWN
        value = values[index]
        if isinstance(value, str):
            value = owner.store_string((name, index), value)
        value_type.from_address(address).value = value
        return OK

    return get_property, POINTER, TEXT, INT, POINTER


def _get_dimension(handle, name, address):
    INT.from_address(address).value = len(_objects_by_handle[handle].properties.get(name.decode(), []))
    return OK


def _write_handle(address, host_object):
    """Write the handle of `host_object` to `address`, unless either is null, and return a status."""
    if address and host_object:
        POINTER.from_address(address).value = host_object.handle
    return OK if host_object else UNKNOWN


def _define_clip(effect_handle, name, address):
    effect = _objects_by_handle[effect_handle]
    return _write_handle(address, effect.clips.setdefault(name.decode(), MockClip(effect)))


def _get_clip(effect_handle, name, address, properties_address):
    clip = _objects_by_handle[effect_handle].clips.get(name.decode())
    return _write_handle(address, clip) or _write_handle(properties_address, clip)


def _fetch_image(handle, time, region, address):
    return _fetch_plane(handle, time, None, region, address)


def _fetch_plane(handle, time, plane, _region, address):
    clip = _objects_by_handle[handle]
    effect = clip.effect
    is_output = clip is effect.clips["Output"]
    is_resolve = effect.host.product == "Resolve"
    clip.fetched_times.append(time)
    if clip.fetch_status != OK:
        return clip.fetch_status
    if effect.host.product == "Nuke" and time % 1 and not is_output:
        return FAILED
    # Without a name, Natron returns the plane that is being rendered.
    plane = (plane and plane.decode()) or (effect.render_plane if is_output else None)
    plane = None if plane == COLOUR_PLANE else plane
    pixels = (clip.planes[plane] if plane else clip.source)(time)
    if pixels is None:
        # Resolve returns success and no image.
        return OK if is_resolve else FAILED
    if is_resolve and not effect.render_plane and effect.host["OfxPropVersion"] <= 14:
        pixels = np.random.default_rng(0).random(pixels.shape, np.float32)
    if is_output:
        origin = clip.origin
        rows = _convert_to_rows(pixels, 1)
    else:
        # A host returns the image from its cache.
        key = (time, plane, effect.render_scale)
        if clip.image_cache.get(key, [None])[0] is not pixels:
            clip.image_cache[key] = (pixels, _convert_to_rows(pixels, effect.render_scale))
        origin = [round(value * effect.render_scale) for value in clip.origin]
        rows = clip.image_cache[key][1]
    height, padded_width, channel_count = rows.shape
    width = padded_width - _ROW_PADDING
    components = "OfxImageComponentRGBA" if channel_count == 4 else plane or "OfxImageComponentAlpha"
    image = MockImage(
        OfxImagePropData=rows.ctypes.data,
        OfxImagePropRowBytes=rows.strides[0],
        OfxImagePropBounds=(*origin, origin[0] + width, origin[1] + height),
        OfxImageEffectPropPixelDepth=clip.depth,
        OfxImageEffectPropComponents=components,
        OfxImageEffectPropPreMultiplication=clip.premultiplication,
    )
    image.pixels = rows[::-1, :width]
    if is_output:
        clip.fetched_planes[plane or COLOUR_PLANE] = image.pixels
    return _write_handle(address, image)


def _convert_to_rows(pixels, render_scale):
    """Return `pixels` at `render_scale`, bottom row first, with `_ROW_PADDING` NaN pixels after each row."""
    if (factor := round(1 / render_scale)) > 1:
        # Natron leaves garbage in a reduced pixel that the image covers only in part, at the top and on the right.
        padding = (-len(pixels) % factor, 0), (0, -pixels.shape[1] % factor), (0, 0)
        pixels = np.pad(pixels, padding, constant_values=_GARBAGE_VALUE)
        pixels = pixels.reshape(len(pixels) // factor, factor, -1, factor, pixels.shape[2]).mean((1, 3))
    height, width, channel_count = pixels.shape
    rows = np.full((height, width + _ROW_PADDING, channel_count), np.nan, np.float32)
    rows[:, :width] = pixels[::-1]
    return rows


def _release_image(handle):
    del _objects_by_handle[handle]
    return OK


def _get_clip_region(handle, _time, address):
    (DOUBLE * 4).from_address(address)[:] = _objects_by_handle[handle].region
    return OK


def _define_parameter(effect_handle, parameter_type, name, address):
    effect = _objects_by_handle[effect_handle]
    parameter = HostObject(OfxParamPropType=parameter_type.decode())
    parameter.effect = effect
    parameter.name = name.decode()
    return _write_handle(address, effect.parameters.setdefault(parameter.name, parameter))


def _get_parameter(effect_handle, name, address, properties_address):
    parameter = _objects_by_handle[effect_handle].parameters.get(name.decode())
    return _write_handle(address, parameter) or _write_handle(properties_address, parameter)


def _get_parameter_value(handle, _time, address):
    parameter = _objects_by_handle[handle]
    value = parameter["OfxParamPropDefault"]
    parameter_type = parameter["OfxParamPropType"]
    if parameter_type == "OfxParamTypeString":
        if parameter.effect.host.product == "Nuke":
            # TCL substitution: a command or a variable fails, and a backslash escapes the next character.
            value = re.sub(r"\\(.)|\[[^]]*]?|\$\w*", lambda match: match[1] or "", value)
        POINTER.from_address(address).value = parameter.store_string(threading.get_ident(), value)
    else:
        (DOUBLE if parameter_type == "OfxParamTypeDouble" else INT).from_address(address).value = value
    return OK


def _set_parameter_value(handle, integer_register, float_register):
    """Set a parameter from a variadic call.

    The value is in the first free integer register or, for a double on Linux, in the first floating-point register.
    """
    if sys.platform == "win32":
        float_register = DOUBLE.from_buffer(POINTER(integer_register)).value
    parameter = _objects_by_handle[handle]
    effect = parameter.effect
    effect.actions_that_set_values.add(effect.action_stack[-1])
    if effect.host.product == "Nuke" and parameter.properties.get("OfxParamPropStringMode") == [
        "OfxParamStringIsLabel"
    ]:
        return OK
    if parameter["OfxParamPropType"] == "OfxParamTypeDouble":
        value = float_register
    elif parameter["OfxParamPropType"] == "OfxParamTypeString":
        value = ctypes.string_at(integer_register).decode()
    else:
        value = INT(integer_register or 0).value
    # Natron can undo only changes inside an edit, and only those of controls that trigger a render.
    if effect.is_editing and parameter["OfxParamPropEvaluateOnChange"]:
        effect.undo_steps[-1].append((parameter, parameter["OfxParamPropDefault"]))
        # It also ends the edit when it notifies the plugin of the change.
        effect.is_editing = effect.host.product != "Natron"
    parameter.properties["OfxParamPropDefault"] = [value]
    effect.notify_plugin_edit(parameter.name)
    return OK


def _begin_edit(effect_handle, _label):
    effect = _objects_by_handle[effect_handle]
    effect.is_editing = True
    effect.undo_steps.append([])
    return OK


def _end_edit(effect_handle):
    _objects_by_handle[effect_handle].is_editing = False
    return OK


def _set_message(effect_handle, _message_type, _message_id, text):
    _objects_by_handle[effect_handle].message = text.decode() % ()
    return OK


def _show_dialog(effect_handle, message_type, message_id, text):
    _objects_by_handle[effect_handle].dialog_count += 1
    return _set_message(effect_handle, message_type, message_id, text)


def _set_persistent_message(effect_handle, message_type, message_id, text):
    if _objects_by_handle[effect_handle].host.product == "Resolve":
        return FAILED
    return _set_message(effect_handle, message_type, message_id, text)


def _update_progress(effect_handle, progress_fraction):
    effect = _objects_by_handle[effect_handle]
    effect.progress_fractions.append(progress_fraction)
    # Natron handles clicks from inside this call.
    while effect.pending_clicks:
        effect.pending_clicks.pop()()
    return REPLY_NO if effect.cancel() else OK


# The slots of each suite, by name and version: None, or a function followed by its argument types.
_SUITES = {
    ("OfxPropertySuite", 1): [
        *map(_make_property_setter, (POINTER, TEXT, DOUBLE, INT)),
        *[None] * 4,
        *map(_make_property_getter, (POINTER, POINTER, DOUBLE, INT)),
        *[None] * 5,
        (_get_dimension, POINTER, TEXT, POINTER),
    ],
    ("uk.co.thefoundry.FnOfxImageEffectPlaneSuite", 1): [(_fetch_plane, POINTER, DOUBLE, TEXT, POINTER, POINTER)],
    ("OfxImageEffectSuite", 1): [
        *[(lambda handle, address: _write_handle(address, _objects_by_handle[handle]), POINTER, POINTER)] * 2,
        (_define_clip, POINTER, TEXT, POINTER),
        (_get_clip, POINTER, TEXT, POINTER, POINTER),
        None,
        (_fetch_image, POINTER, DOUBLE, POINTER, POINTER),
        (_release_image, POINTER),
        (_get_clip_region, POINTER, DOUBLE, POINTER),
        (lambda handle: int(_objects_by_handle[handle].cancel()), POINTER),
    ],
    ("OfxParameterSuite", 1): [
        (_define_parameter, POINTER, TEXT, TEXT, POINTER),
        (_get_parameter, POINTER, TEXT, POINTER, POINTER),
        *[None] * 3,
        (_get_parameter_value, POINTER, DOUBLE, POINTER),
        *[None] * 2,
        (_set_parameter_value, POINTER, POINTER, DOUBLE),
        *[None] * 7,
        (_begin_edit, POINTER, TEXT),
        (_end_edit, POINTER),
    ],
    ("OfxProgressSuite", 1): [
        (lambda *_: OK, POINTER, TEXT),
        (_update_progress, POINTER, DOUBLE),
        (lambda _: OK, POINTER),
    ],
    ("OfxMessageSuite", 1): [(_show_dialog, POINTER, TEXT, TEXT, TEXT)],
    ("OfxMessageSuite", 2): [
        (_show_dialog, POINTER, TEXT, TEXT, TEXT),
        (_set_persistent_message, POINTER, TEXT, TEXT, TEXT),
        (lambda handle: _set_persistent_message(handle, None, None, b""), POINTER),
    ],
}
_callbacks = {
    key: [slot and ctypes.CFUNCTYPE(INT, *slot[1:])(slot[0]) for slot in slots] for key, slots in _SUITES.items()
}
_tables = {
    key: (POINTER * len(slots))(*(ctypes.cast(slot, POINTER) for slot in slots)) for key, slots in _callbacks.items()
}
# In Resolve 14, the slot that sets a message is null, and a call to the slot that clears it would crash.
_RESOLVE_MESSAGE_TABLE = (POINTER * 3)(_tables["OfxMessageSuite", 1][0], None, 1)
_DEFAULT_PROPERTIES = {"OfxImageEffectPropSupportsMultiResolution": 1, "OfxImageEffectHostPropIsBackground": 0}
_PROPERTIES_BY_PRODUCT = {
    "Natron": {"OfxPropName": "fr.inria.Natron", "NatronOfxHostIsNatron": 1},
    "Nuke": {"OfxPropName": "uk.co.thefoundry.nuke"},
    "Resolve": {
        "OfxPropName": "DaVinciResolveLite",
        "OfxPropVersion": 14,
        "OfxImageEffectPropSupportsMultiResolution": 0,
    },
    "MLT": {
        "OfxPropName": "MLT",
        "OfxImageEffectPropSupportsMultiResolution": 0,
        "OfxImageEffectPropTemporalClipAccess": 0,
    },
}


@ctypes.CFUNCTYPE(POINTER, POINTER, TEXT, INT)
def _fetch_suite(host_handle, name, version):
    key = (name.decode(), version)
    host = _objects_by_handle[host_handle]
    product = host.product
    if product == "Resolve" and host["OfxPropVersion"] <= 14 and key == ("OfxMessageSuite", 2):
        return ctypes.addressof(_RESOLVE_MESSAGE_TABLE)
    if key not in _tables or ("Plane" in key[0] and product in ("Resolve", "MLT")):
        return None
    return ctypes.addressof(_tables[key])


def format_plane_name(layer, channel_names):
    """Return Natron's name for the plane `layer` with `channel_names`."""
    suffix = "".join(f"_Channel_{name}" for name in channel_names)
    return f"NatronOfxImageComponentsPlaneName_{layer}_PlaneLabel_{layer}{suffix}"


class MockHost(HostObject):
    """A host that emulates `product`. A loaded binary serves the host that last called `load_plugins`."""

    def __init__(self, binary_path, product="Natron", **properties):
        super().__init__(**_DEFAULT_PROPERTIES | _PROPERTIES_BY_PRODUCT[product] | properties)
        self.product = product
        self.library = ctypes.CDLL(str(binary_path))
        self.library.OfxGetPlugin.restype = ctypes.POINTER(OfxPlugin)
        self._structure = (POINTER * 2)(self.handle, ctypes.cast(_fetch_suite, POINTER))
        plugins = [self.library.OfxGetPlugin(index).contents for index in range(self.library.OfxGetNumberOfPlugins())]
        self.plugins = {plugin.identifier.decode(): plugin for plugin in plugins}
        self.load_plugins()

    def load_plugins(self):
        for plugin in self.plugins.values():
            plugin.set_host(ctypes.addressof(self._structure))
            assert plugin.entry(b"OfxActionLoad", None, None, None) == OK

    def create(self, name, **values):
        """Return an instance of the node `name`, with the control `values`."""
        effect = MockEffect(self, self.plugins[f"org.acutance.{name}"])
        effect.set_values(**values)
        return effect

    @staticmethod
    def count_unreleased_images():
        return len([value for value in list(_objects_by_handle.values()) if isinstance(value, MockImage)])


class MockEffect(HostObject):
    """An instance of `plugin` in `host`. The host aborts its action while `cancel()` returns true."""

    def __init__(self, host, plugin):
        super().__init__()
        self.host = host
        self.plugin = plugin
        self.clips = {}
        self.parameters = {}
        self.render_scale = 1
        self.render_plane = None
        self.is_editing = False
        self.undo_steps = []
        self.pending_clicks = []
        self.message = ""
        self.dialog_count = 0
        self.action_stack = []
        self.actions_that_set_values = set()
        self.progress_fractions = []
        self.cancel = lambda: False
        context = {"OfxImageEffectPropContext": "OfxImageEffectContextGeneral"}
        assert self.send_action("OfxActionDescribe") == OK
        assert self.send_action("OfxImageEffectActionDescribeInContext", **context) == OK
        self._described_secrets = {name for name, each in self.parameters.items() if each["OfxParamPropSecret"]}
        assert self.send_action("OfxActionCreateInstance") == OK

    def send_action(self, action, out_arguments=None, **in_arguments):
        """Call the plugin's entry point with `action`, and return its status."""
        out_handle = out_arguments and out_arguments.handle
        return self._call_entry(self.plugin.entry, action, HostObject(**in_arguments).handle, out_handle)

    def _call_entry(self, entry, action, in_handle, out_handle):
        self.action_stack.append(action)
        status = entry(action.encode(), self.handle, in_handle, out_handle)
        self.action_stack.pop()
        return status

    def send_pen_action(self, name, x, pixel_size=1.0):
        """Send the overlay the pen action `name`, Down, Motion or Up, at the canonical `x`, and return its status."""
        arguments = HostObject(
            OfxPropEffectInstance=self.handle,
            OfxPropTime=1,
            OfxInteractPropPenPosition=(x, 0),
            OfxInteractPropPixelScale=(pixel_size, pixel_size),
        )
        entry = type(self.plugin.entry)(self["OfxImageEffectPluginPropOverlayInteractV1"])
        return self._call_entry(entry, f"OfxInteractActionPen{name}", arguments.handle, None)

    def open_panel(self):
        self.send_action("OfxActionBeginInstanceEdit")

    def seek(self, time):
        """Move the timeline to `time`. Natron reports that only to input file controls that are not secret."""
        for name, parameter in self.parameters.items():
            is_input_file = parameter.properties.get("OfxParamPropStringFilePathExists") == [1]
            if is_input_file and not parameter["OfxParamPropSecret"]:
                reason = {"OfxPropChangeReason": "OfxChangeTime"}
                self.send_action("OfxActionInstanceChanged", OfxPropName=name, OfxPropTime=time, **reason)

    def is_visible(self, name):
        """Return whether control `name` is shown. Nuke never reveals one that was described as secret."""
        is_doomed = self.host.product == "Nuke" and name in self._described_secrets
        return not (is_doomed or self.parameters[name]["OfxParamPropSecret"])

    def is_enabled(self, name):
        return self.parameters[name].properties.get("OfxParamPropEnabled") != [0]

    def notify_plugin_edit(self, name):
        self.send_action("OfxActionInstanceChanged", OfxPropName=name, OfxPropChangeReason="OfxChangePluginEdited")

    def set_values(self, **values):
        """Set controls to `values` without notifying the plugin."""
        for name, value in values.items():
            options = self.parameters[name].properties.get("OfxParamPropChoiceOption")
            self.parameters[name].properties["OfxParamPropDefault"] = [options.index(value) if options else value]

    def edit(self, **values):
        """Set controls to `values` as a user does, which notifies the plugin."""
        self.set_values(**values)
        for name in values:
            self.press(name)

    def undo_last_step(self):
        step = self.undo_steps.pop()
        for parameter, value in reversed(step):
            parameter.properties["OfxParamPropDefault"] = [value]
        for parameter in self.parameters.values():
            if parameter in dict(step):
                self.notify_plugin_edit(parameter.name)

    def get_value(self, name):
        value = self.parameters[name]["OfxParamPropDefault"]
        options = self.parameters[name].properties.get("OfxParamPropChoiceOption")
        return options[value] if options else value

    def connect(self, name, *frames, origin=(0, 0), aspect=1.0):
        """Connect `frames`, numbered from 1, to clip `name`, and return the clip. RGB frames get an alpha of one."""
        frames = [np.dstack([frame, np.ones(frame.shape[:2])]) if frame.shape[2] == 3 else frame for frame in frames]
        height, width, _ = frames[0].shape
        clip = self.clips[name]
        clip.source = lambda time: frames[int(np.clip(time, 1, len(frames))) - 1]
        clip.origin = origin
        clip.region = (origin[0] * aspect, origin[1], (origin[0] + width) * aspect, origin[1] + height)
        clip.properties |= {
            "OfxImageClipPropConnected": [1],
            "OfxImagePropPixelAspectRatio": [aspect],
            "OfxImageEffectPropFrameRange": [1, len(frames)],
        }
        return clip

    def add_plane(self, plane, pixels):
        source = self.clips["Source"]
        source.planes[plane] = lambda _time: pixels
        names = [COLOUR_PLANE, *source.planes]
        if self.host.product == "Nuke":
            # Nuke lists components, and its only other planes here are the two of motion.
            names = ["OfxImageComponentRGBA", "uk.co.thefoundry.OfxImageComponentMotionVectors"]
        source.properties["uk.co.thefoundry.OfxImageEffectClipPropPlanesPresent"] = names

    def query_action(self, action, time=1):
        """Send `action` at `time`, and return its output properties."""
        out_arguments = HostObject()
        self.send_action(action, out_arguments, OfxPropTime=time)
        return out_arguments.properties

    def get_region_of_definition(self):
        properties = self.query_action("OfxImageEffectActionGetRegionOfDefinition")
        return properties.get("OfxImageEffectPropRegionOfDefinition")

    def get_output_format(self, *source_format):
        out_arguments = HostObject(OfxImageClipPropFormat=source_format)
        self.send_action("OfxImageEffectActionGetClipPreferences", out_arguments)
        return out_arguments.properties["OfxImageClipPropFormat"]

    def render(self, time=1, window=None, scale=1.0, plane=COLOUR_PLANE):
        """Return `plane` in `window`, (x1, y1, x2, y2), top row first, or None if the render failed."""
        if self.host.product == "Nuke" and self.message:
            return None
        if window is None:
            pixel_size = (self.clips["Source"]["OfxImagePropPixelAspectRatio"] / scale, 1 / scale)
            region = self.get_region_of_definition() or (0, 0, 1, 1)
            window = [math.ceil(edge / size - 1e-6) for edge, size in zip(region, pixel_size * 2, strict=True)]

        def make_nan_image(_time):
            return np.broadcast_to(np.float32("nan"), (window[3] - window[1], window[2] - window[0], 4))

        output = self.clips["Output"]
        output.origin = window[:2]
        output.fetched_planes = {}
        output.source = make_nan_image
        output.planes = dict.fromkeys(self.clips["Source"].planes, make_nan_image)
        self.render_scale = scale
        self.render_plane = plane
        status = self.send_action(
            "OfxImageEffectActionRender",
            OfxPropTime=time,
            OfxImageEffectPropRenderWindow=window,
            OfxImageEffectPropRenderScale=(scale, scale),
            OfxImageEffectPropRenderPlanes=plane,
        )
        self.render_scale = 1
        self.render_plane = None
        if status != OK or plane not in output.fetched_planes:
            return None
        # Natron renders every plane as RGBA, and reads a single channel from alpha.
        channel_count = plane.count("_Channel_") or 4
        return output.fetched_planes[plane][..., slice(3, 4) if channel_count == 1 else slice(channel_count)]

    def press(self, name):
        """Notify the plugin that the user pressed the button, or changed the control or clip, `name`."""
        self.send_action(
            "OfxActionInstanceChanged", OfxPropName=name, OfxPropChangeReason="OfxChangeUserEdited", OfxPropTime=1
        )


def get_worker_cpu_seconds():
    """Return the total CPU time of the workers, in seconds."""
    records = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in list_worker_pids()]
    return sum(int(fields[11]) + int(fields[12]) for fields in records) / 100


def list_worker_pids(parent_pid=None):
    """Return the IDs of the running workers of the host process `parent_pid`, by default this one."""
    pids = []
    for child in psutil.Process(parent_pid).children():
        with suppress(psutil.NoSuchProcess):
            if "openfx.worker" in " ".join(child.cmdline()):
                pids.append(child.pid)
    return pids


def print_worker_pids():
    print(*list_worker_pids(), flush=True)


def _run_every_request(binary_path):
    node = MockHost(binary_path).create("Upscale")
    node.connect("Source", np.random.default_rng(0).random((33, 41, 4), np.float32), origin=(-5, 7))
    node.connect("Matte1", np.ones((9, 9, 1), np.float32))
    node.press("analyse")
    assert node.get_output_format(0, 0, 41, 33) == [0, 0, 82, 66]
    assert np.isfinite(node.render()).all()
    depth_plane = format_plane_name("depth", "Z")
    node.add_plane(depth_plane, np.ones((33, 41, 1), np.float32))
    assert (node.render(plane=depth_plane) == 1).all()
    node.edit(view="wipe")
    assert [node.send_pen_action(*step) for step in (("Down", 31), ("Motion", 72), ("Up", 72))] == [OK] * 3
    assert node.get_value("wipe") == 1
    node.set_values(shotFile="%s" * 5000 + ".yaml")
    node.press("loadShot")
    assert "%s%s" in node.message
    psutil.Process(list_worker_pids()[0]).kill()
    assert node.get_region_of_definition() == [-10, 14, 72, 80]
    print_worker_pids()


if __name__ == "__main__":
    _run_every_request(sys.argv[1])
