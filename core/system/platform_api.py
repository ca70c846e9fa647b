"""The platform-dependent interface. `posix.py` documents each name, and `windows.py` defines the same names."""

import sys

if sys.platform == "win32":
    from acutance.core.system import windows as _system
else:
    from acutance.core.system import posix as _system

STOP_SIGNAL = _system.STOP_SIGNAL
STREAM_ENCODING = _system.STREAM_ENCODING
NAMES_IGNORE_CASE = _system.NAMES_IGNORE_CASE
OFX_DIRECTORY = _system.OFX_DIRECTORY
OFX_ARCHITECTURE = _system.OFX_ARCHITECTURE
PLUGIN_INSTALL_ADVICE = _system.PLUGIN_INSTALL_ADVICE
AS_ADMINISTRATOR = _system.AS_ADMINISTRATOR

enable_utf8_file_names = _system.enable_utf8_file_names
preserve_thread_priority = _system.preserve_thread_priority
can_write_in = _system.can_write_in
get_name_error = _system.get_name_error
replace_file = _system.replace_file
map_file = _system.map_file
receive_descriptors = _system.receive_descriptors
