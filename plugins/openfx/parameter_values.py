"""The values of a node's controls in a host."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from acutance.plugins.openfx.controls import Control
from acutance.plugins.openfx.host import Host


class ParameterValues(Mapping[str, Any]):
    """The values of `controls` at `time`, by name. Each is read from `host` when it is first needed.

    An action therefore costs few requests, and an invalid value fails only the actions that use it.
    """

    def __init__(self, host: Host, controls: Sequence[Control], time: float) -> None:
        self._host = host
        self._controls = {control.name: control for control in controls if control.type_code}
        self._time = time
        self._values: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            control = self._controls[name]
            self._values[name] = control.from_host(self._host.get_parameter(name, control.type_code, self._time))
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._controls

    def __iter__(self) -> Iterator[str]:
        return iter(self._controls)

    def __len__(self) -> int:
        return len(self._controls)

    def apply_changes(self, changes: Mapping[str, Any]) -> None:
        """Set the host's parameters to `changes`, values by control name. Other names are ignored."""
        for name, control in self._controls.items():
            if name not in changes:
                continue
            host_value = control.to_host(changes[name])
            if host_value != self._host.get_parameter(name, control.type_code, self._time):
                self._host.set_parameter(name, host_value)
            self._values[name] = changes[name]
