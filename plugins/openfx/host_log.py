"""A log of what each host did in its latest session, which `acutance doctor` prints."""

import os
import re
import threading
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from acutance.core.errors import AcutanceError
from acutance.core.system.atomic import write_text
from acutance.plugins.openfx.channel import PropertySet

# Each host keeps its most recent distinct events.
_MAX_EVENT_COUNT = 60
_MAX_EVENT_LENGTH = 400
# The type code and the number of values of each host property that changes the plugin's behaviour.
_HOST_PROPERTIES = {
    "OfxPropLabel": ("s", 1),
    "OfxPropVersionLabel": ("s", 1),
    "OfxPropVersion": ("i", 2),
    "OfxPropAPIVersion": ("i", 2),
    "OfxImageEffectHostPropIsBackground": ("i", 1),
    "OfxImageEffectPropSupportsMultiResolution": ("i", 1),
    "OfxImageEffectPropSupportsTiles": ("i", 1),
    "OfxImageEffectPropTemporalClipAccess": ("i", 1),
    "OfxImageEffectPropSupportsOverlays": ("i", 1),
    "uk.co.thefoundry.OfxImageEffectPropMultiPlanar": ("i", 1),
    "OfxImageEffectPropColourManagementStyle": ("s", 1),
}


def get_log_directory() -> Path:
    """Return the directory of the logs: `$ACUTANCE_HOST_LOGS`, or else one in the user's cache."""
    return Path(os.environ.get("ACUTANCE_HOST_LOGS") or Path.home() / ".cache" / "acutance" / "hosts")


def read_host_logs() -> dict[str, str]:
    """Return the text of each host's log, by host name."""
    paths = sorted(get_log_directory().glob("*.log"))
    return {path.stem: path.read_text(encoding="utf-8", errors="replace") for path in paths}


class HostLog:
    """The log of the host `name`, which starts with its `properties`. It replaces that of an earlier session."""

    def __init__(self, name: str, properties: PropertySet) -> None:
        self._name = re.sub(r"[^\w.-]", "_", name)[:100]
        self._header = [f"session of {datetime.now().astimezone():%Y-%m-%d %H:%M}"]
        for key, (type_code, count) in _HOST_PROPERTIES.items():
            values = properties.get_values(key, type_code, count)
            self._header.append(f"{key}: {'.'.join(map(str, values)) or 'not set'}")
        self._events: list[str] = []
        self._lock = threading.Lock()

    def record(self, event: str) -> None:
        """Add `event` unless the log has it. An unwritable log is ignored, since it must not fail a render."""
        # The representation escapes control characters in users' text.
        line = repr(event[:_MAX_EVENT_LENGTH])[1:-1]
        with self._lock, suppress(AcutanceError, OSError, RuntimeError):
            if line not in self._events:
                self._events = [*self._events, line][-_MAX_EVENT_COUNT:]
                write_text(get_log_directory() / f"{self._name}.log", "\n".join([*self._header, *self._events, ""]))
