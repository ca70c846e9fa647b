"""Requests to the shim during one action, and the host's property sets, which are accessed through them."""

import threading
from dataclasses import dataclass
from typing import Any

from acutance.core.errors import AcutanceError
from acutance.core.system.progress import CancelledError
from acutance.plugins.openfx import protocol
from acutance.plugins.openfx.connection import ShimConnection
from acutance.plugins.openfx.protocol import MessageField
from acutance.plugins.openfx.render_lock import RenderLock

# The fields of a `select` request, such as ("in",) or ("clip", "Source").
Selector = tuple[str, ...]
# A `fetch` request selects its image. No `select` request can, so those properties last until the next selection.
_FETCHED_IMAGE: Selector = ("fetched image",)
# Of a fetch's failures, only this one means that the image is transparent.
_STATUS_NO_IMAGE = 1
_STATUS_OUT_OF_MEMORY = 8


class HostDisconnectedError(CancelledError):
    """The shim closed the connection, because the user cancelled or the host quit."""


class RequestChannel:
    """One action's message exchange with the shim. `disconnected` is set once a send finds the connection closed.

    The shim applies property requests to the set that was last selected. Only this class tracks that selection.
    """

    def __init__(self, connection: ShimConnection, render_lock: RenderLock) -> None:
        self.connection = connection
        self.disconnected = threading.Event()
        self._render_lock = render_lock
        self._selector: Selector | None = None

    def send(self, *fields: MessageField) -> None:
        """Send a message without waiting for a reply. Thread-safe."""
        try:
            self.connection.write(protocol.encode_message(*fields))
        except OSError as error:
            self.disconnected.set()
            raise HostDisconnectedError from error

    def receive(self) -> list[bytes]:
        """Return the fields of the next message."""
        try:
            return protocol.receive_message(self.connection.read)
        except (OSError, EOFError) as error:
            raise HostDisconnectedError from error

    def request(self, *fields: MessageField) -> list[bytes] | None:
        """Send a request, and return the values of the reply, or None if its status is a failure."""
        status, values = self._exchange_messages(*fields)
        return None if status else values

    def _exchange_messages(self, *fields: MessageField) -> tuple[int, list[bytes]]:
        """Send a request, and return the OpenFX status and the values of the reply."""
        with self._render_lock.release_temporarily():
            self.send(*fields)
            *values, status = self.receive()
        return int(protocol.decode_number(status)), values

    def request_values(self, type_code: str, *fields: MessageField) -> list[Any]:
        """Send a request, and return the reply's values decoded as `type_code`; empty if the request fails."""
        return [protocol.decode_value(field, type_code) for field in self.request(*fields) or ()]

    def select_properties(self, selector: Selector) -> bool:
        """Make `selector` the target of property requests, and return whether the host has that property set."""
        if selector != self._selector:
            self._selector = None if self.request("select", *selector) is None else selector
        return selector == self._selector

    def fetch_image(self, clip: str, plane: str, time: float, *region: float) -> PropertySet | None:
        """Fetch `plane` of `clip` at `time`, optionally only `region`, and return its properties, or None without one.

        The properties are readable until any other set is accessed, and the pixels until the next fetch.
        """
        status, _ = self._exchange_messages("fetch", clip, plane, time, *region)
        self._selector = None if status else _FETCHED_IMAGE
        if status == _STATUS_OUT_OF_MEMORY:
            raise AcutanceError(f"{clip}: the host is out of memory for the image at time {time:g}")
        # Hosts reject a plane that they lack with various statuses.
        if status not in (0, _STATUS_NO_IMAGE) and not plane:
            raise AcutanceError(f"{clip}: the host returned OpenFX status {status} for the image at time {time:g}")
        return None if status else PropertySet(self, _FETCHED_IMAGE)


@dataclass(frozen=True)
class PropertySet:
    """An OpenFX property set. One that the host lacks reads as empty, and ignores writes."""

    channel: RequestChannel
    selector: Selector

    def get_values(self, name: str, type_code: str, count: int = 1) -> list[Any]:
        """Return the first `count` values of property `name`, or an empty list if the host does not have it."""
        if not self.channel.select_properties(self.selector):
            return []
        return self.channel.request_values(type_code, "get", type_code, name, count)

    def get_value(self, name: str, type_code: str) -> Any:
        """Return the first value of property `name`, or None if the host does not have it."""
        return next(iter(self.get_values(name, type_code)), None)

    def get_strings(self, name: str) -> list[str]:
        """Return every value of the string property `name`."""
        if not self.channel.select_properties(self.selector):
            return []
        count = next(iter(self.channel.request_values("i", "count", name)), 0)
        return self.get_values(name, "s", count) if count else []

    def set_values(self, name: str, *values: MessageField) -> None:
        """Set property `name` to `values`, whose first determines the type."""
        if self.channel.select_properties(self.selector):
            self.channel.request("set", protocol.get_type_code(values[0]), name, *values)
