"""A minimal host that renders through a real worker, with which `acutance doctor` verifies the plugin."""

import ctypes
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.errors import AcutanceError
from acutance.plugins.openfx import protocol
from acutance.plugins.openfx.panel_registry import IDENTIFIER_PREFIX
from acutance.plugins.openfx.protocol import MessageField, decode_text

_TIMEOUT_SECONDS = 120
# At least ERROR_TEXT_BYTES of shim/system.h.
_ERROR_TEXT_BYTES = 4096
_CONNECTION = ctypes.c_void_p
_BYTES = ctypes.c_void_p
_SIZE = ctypes.c_size_t
# The functions of shim/system.h, in the order in which `AcutanceLinkFunction` indexes them.
_PROTOTYPES = {
    "open_connection": ctypes.CFUNCTYPE(_CONNECTION, ctypes.POINTER(ctypes.c_char_p), _BYTES),
    "close_connection": ctypes.CFUNCTYPE(None, _CONNECTION),
    "stop_worker": ctypes.CFUNCTYPE(None, _CONNECTION),
    "send_bytes": ctypes.CFUNCTYPE(ctypes.c_bool, _CONNECTION, _BYTES, _SIZE),
    "receive_bytes": ctypes.CFUNCTYPE(ctypes.c_long, _CONNECTION, _BYTES, _SIZE),
    "write_shared_memory": ctypes.CFUNCTYPE(ctypes.c_bool, _CONNECTION, _SIZE, _BYTES, _SIZE),
    "read_shared_memory": ctypes.CFUNCTYPE(ctypes.c_bool, _CONNECTION, _SIZE, _BYTES, _SIZE),
}


class _WorkerClient:
    """A worker that runs `command`, and one connection to it, both created by the shim at `shim_path`."""

    def __init__(self, shim_path: Path, command: Sequence[str]) -> None:
        get_address = ctypes.CDLL(str(shim_path)).AcutanceLinkFunction
        get_address.restype = ctypes.c_void_p
        self._functions = {
            name: prototype(get_address(index)) for index, (name, prototype) in enumerate(_PROTOTYPES.items())
        }
        arguments = [argument.encode(errors="surrogateescape") for argument in command]
        argument_array = (ctypes.c_char_p * (len(arguments) + 1))(*arguments)
        error_text = ctypes.create_string_buffer(_ERROR_TEXT_BYTES)
        self._connection = self._functions["open_connection"](argument_array, error_text)
        self._deadline = time.monotonic() + _TIMEOUT_SECONDS
        if not self._connection:
            raise AcutanceError(f"cannot start {command[0]}: {error_text.value.decode(errors='replace')}")

    def send(self, *fields: MessageField) -> None:
        message = protocol.encode_message(*fields)
        if not self._functions["send_bytes"](self._connection, message, len(message)):
            raise EOFError

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes, or none if the worker has exited or the timeout has expired."""
        buffer = ctypes.create_string_buffer(size)
        byte_count = 0
        while not byte_count and time.monotonic() < self._deadline:
            byte_count = self._functions["receive_bytes"](self._connection, buffer, size)
        return buffer.raw[: max(byte_count, 0)]

    def copy_pixels(self, function_name: str, pixels: Pixels) -> None:
        """Copy the contiguous array `pixels` to or from shared memory, with the shim's `function_name`."""
        if not self._functions[function_name](self._connection, 0, pixels.ctypes.data, pixels.nbytes):
            raise AcutanceError("cannot share an image with the worker")

    def close(self) -> None:
        self._functions["stop_worker"](self._connection)
        self._functions["close_connection"](self._connection)


def upscale_through_worker(shim_path: Path, command: Sequence[str], rgba: Pixels) -> Pixels:
    """Upscale `rgba`, (height, width, 4), with Upscale's defaults, in a worker that runs `command`."""
    height, width, _ = rgba.shape
    result = np.empty((2 * height, 2 * width, 4), np.float32)
    client = _WorkerClient(shim_path, command)
    try:
        client.copy_pixels("write_shared_memory", np.ascontiguousarray(rgba[::-1]))
        _run_render_action(client, width, height)
        client.copy_pixels("read_shared_memory", result)
    except EOFError as error:
        raise AcutanceError("the worker crashed or hung") from error
    finally:
        client.close()
    return result[::-1]


def _run_render_action(client: _WorkerClient, width: int, height: int) -> None:
    """Emulate a host with one connected clip of `width` by `height`, and only the properties that a render needs."""
    client.send(protocol.VERSION, f"{IDENTIFIER_PREFIX}Upscale", "OfxImageEffectActionRender", 0)
    source_bounds = (0, 0, width, height)
    is_source_selected = False
    while True:
        fields = protocol.receive_message(client.read)
        request = decode_text(fields[0])
        if request == "done":
            return
        if request == "error":
            raise AcutanceError(decode_text(fields[1]))
        if request in ("select", "fetch"):
            is_source_selected = decode_text(fields[-1 if request == "select" else 1]) == "Source"
        bounds = source_bounds if is_source_selected else (0, 0, 2 * width, 2 * height)
        properties: dict[str, Sequence[MessageField]] = {
            "OfxImageClipPropConnected": [int(is_source_selected)],
            "OfxImageEffectPropRenderWindow": bounds,
            "OfxImagePropBounds": bounds,
            "OfxImageEffectPropPixelDepth": ["OfxBitDepthFloat"],
            "OfxImageEffectPropComponents": ["OfxImageComponentRGBA"],
        }
        # None is a failure. Any other request succeeds with no values.
        replies = {
            "get": properties.get(decode_text(fields[2])) if request == "get" else None,
            "value": None,
            "count": None,
            "region": source_bounds,
            "hash": ["the only image"],
        }
        if request not in ("alive", "progress"):
            values = replies.get(request, ())
            status = 1 if values is None else 0
            client.send(*(values or ()), status)
