"""The worker process, which the shim starts.

Its standard input is a private control connection, over which it receives a connection and shared memory per action.
"""

import os
import signal
import threading
import time
import traceback
from contextlib import closing, suppress

from pydantic import ValidationError

from acutance.core.errors import AcutanceError, translate_system_errors
from acutance.core.schema.yaml_file import get_first_error
from acutance.core.system.platform_api import receive_descriptors
from acutance.core.system.progress import CancelledError
from acutance.core.system.threads import set_thread_count
from acutance.nodes.framework.networks import release_gpu_memory
from acutance.plugins.openfx import protocol
from acutance.plugins.openfx.actions import ACTIONS
from acutance.plugins.openfx.channel import HostDisconnectedError, RequestChannel
from acutance.plugins.openfx.connection import ShimConnection
from acutance.plugins.openfx.host import Host
from acutance.plugins.openfx.instance import STATUS_FAILED, EffectInstance, WorkerState
from acutance.plugins.openfx.panel_registry import get_panels

# This also bounds the delay before the worker detects that the host has disconnected.
_HEARTBEAT_INTERVAL_SECONDS = 0.1
# Less CPU time than this in one interval means that the worker is blocked, not slow.
_MIN_BUSY_CPU_SECONDS = 0.001
_DEFAULT_UMASK = 0o022
# After this long without an action, the host and other programs get the GPU's memory back.
_IDLE_SECONDS = 30


class Worker:
    """The server that handles each action in its own thread, and owns all state that actions share."""

    def __init__(self) -> None:
        self._state = WorkerState()
        self._open_channels: set[RequestChannel] = set()
        # The monotonic time at which to release memory, or None if no action has run since the last release.
        self._release_time: float | None = None

    def serve_connections(self, control_descriptor: int) -> None:
        """Handle each connection that arrives over `control_descriptor`, until the host closes it."""
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        for descriptors in receive_descriptors(control_descriptor):
            threading.Thread(target=self._handle_connection, args=[ShimConnection(*descriptors)], daemon=True).start()

    def _handle_connection(self, connection: ShimConnection) -> None:
        with closing(connection), suppress(CancelledError):
            channel = RequestChannel(connection, self._state.render_lock)
            self._open_channels.add(channel)
            try:
                channel.send("done", self._handle_action(channel))
            finally:
                self._release_time = time.monotonic() + _IDLE_SECONDS
                self._open_channels.discard(channel)

    def _handle_action(self, channel: RequestChannel) -> int:
        """Execute the action that the first message on `channel` names, and return its OpenFX status."""
        version, identifier, action_name, *remaining_fields = channel.receive()
        action = ACTIONS.get(protocol.decode_text(action_name))
        instance = None
        try:
            panel = get_panels().get(protocol.decode_text(identifier))
            if protocol.decode_number(version) != protocol.VERSION or action is None or panel is None:
                raise AcutanceError("the plugin is from another release; run `acutance plugin install` again")
            effect_id = protocol.decode_number(remaining_fields[0])
            instance = EffectInstance(Host(channel), panel, effect_id, self._state)
            with translate_system_errors():
                status = action.handle(instance)
            instance.log_event(f"{protocol.decode_text(action_name)} returned {status}")
            return status
        except CancelledError:
            raise
        except Exception as error:
            # Every error must appear on the node, and must not terminate the renders of other nodes.
            message = str(error)
            if isinstance(error, ValidationError):
                message = f"the stored analysis or a control is invalid: {get_first_error(error)[1]}"
            elif not isinstance(error, AcutanceError):
                traceback.print_exc()
                message = f"{type(error).__name__}: {error}"
            channel.request("error", message)
            if instance:
                instance.log_event(f"{protocol.decode_text(action_name)} failed: {message}")
            return action.fallback_status if action else STATUS_FAILED

    def _send_heartbeats(self) -> None:
        """Send heartbeats while the process is computing, so that the shim can tell a slow frame from a hang."""
        while True:
            start_cpu_seconds = time.process_time()
            time.sleep(_HEARTBEAT_INTERVAL_SECONDS)
            if time.process_time() - start_cpu_seconds > _MIN_BUSY_CPU_SECONDS:
                for channel in list(self._open_channels):
                    with suppress(HostDisconnectedError):
                        channel.send("alive")
            if self._release_time and time.monotonic() > self._release_time and not self._open_channels:
                self._release_time = None
                # An action that starts meanwhile waits for the lock.
                with self._state.render_lock.hold():
                    release_gpu_memory(self._state.step_cache)


def _detach_standard_input() -> int:
    """Move standard input to a new descriptor, and return that.

    On Windows, a library that inspects standard input while it loads would block on the worker's pending read.
    """
    control_descriptor = os.dup(0)
    null_descriptor = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null_descriptor, 0)
    os.close(null_descriptor)
    return control_descriptor


def main() -> None:
    # The host handles Ctrl-C in its terminal.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Resolve runs with a umask of 0, which would let any user write to the files that the worker saves.
    os.umask(os.umask(_DEFAULT_UMASK) or _DEFAULT_UMASK)
    set_thread_count()
    Worker().serve_connections(_detach_standard_input())
    # The host has exited, so renders in progress are abandoned.
    os._exit(0)


if __name__ == "__main__":
    main()
