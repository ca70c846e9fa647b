"""The implementation of `platform_api.py` for Windows. `posix.py` documents each name."""

import _winapi
import errno
import locale
import mmap
import msvcrt
import os
import re
import signal
import struct
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

from acutance.core.system.path_status import exists, is_directory

assert sys.platform == "win32"

STOP_SIGNAL = signal.SIGBREAK
# A pipe or a file would get the ANSI code page, which cannot encode every name.
STREAM_ENCODING: str | None = "utf-8"
NAMES_IGNORE_CASE = True
OFX_DIRECTORY = Path(os.environ.get("COMMONPROGRAMFILES", r"C:\Program Files\Common Files"), "OFX", "Plugins")
OFX_ARCHITECTURE = "Win64"
PLUGIN_INSTALL_ADVICE = "install Acutance from its win_amd64 wheel, which `make wheels` builds on Linux"
AS_ADMINISTRATOR = "in a terminal that is opened with Run as administrator"

_FORBIDDEN_CHARACTER = re.compile(r'[<>:"|?*\x00-\x1f]')
_ESCAPED_QUOTE_HINT = "; a backslash before a closing quote escapes it, so end a directory with /"
_DEVICE_NAME = re.compile(r"(CON|PRN|AUX|NUL|COM[1-9]|LPT[1-9]) *(\..*)?", re.IGNORECASE)
# Virus scanners, thumbnailers and most viewers close a file within this time.
_REPLACE_TIMEOUT_SECONDS = 5.0
_RETRY_INTERVAL_SECONDS = 0.1
# The message from shim/windows.c: the ID of the process that owns the handles, then the three handles.
_HANDLES_MESSAGE = struct.Struct("=4Q")


preserve_thread_priority = nullcontext


def enable_utf8_file_names() -> None:
    # The C runtime would otherwise decode them with the ANSI code page.
    locale.setlocale(locale.LC_CTYPE, ".UTF-8")


def can_write_in(directory: Path) -> bool:
    # os.access ignores access control lists, so the only reliable test is to create an entry.
    test_directory = directory / f".acutance-{uuid.uuid4().hex[:8]}"
    try:
        test_directory.mkdir()
    except OSError:
        return False
    with suppress(OSError):
        test_directory.rmdir()
    return True


def get_name_error(path: Path) -> str | None:
    for name in path.parts[1:] if path.anchor else path.parts:
        # A colon would otherwise succeed, and write the image to an alternate data stream of another file.
        if match := _FORBIDDEN_CHARACTER.search(name):
            hint = _ESCAPED_QUOTE_HINT if match[0] == '"' else ""
            return f"Windows allows no {match[0]!r} in a name{hint}"
        if _DEVICE_NAME.fullmatch(name):
            return f"Windows reserves the name {name} for a device"
    return None


def replace_file(source: Path, target: Path) -> None:
    if is_directory(target):
        raise IsADirectoryError(errno.EISDIR, "it is a directory")
    if exists(target) and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")
    deadline = time.monotonic() + _REPLACE_TIMEOUT_SECONDS
    while True:
        try:
            return _replace_once(source, target)
        except PermissionError as error:
            if time.monotonic() > deadline:
                raise PermissionError(errno.EACCES, "another program has it open, or it is protected") from error
        time.sleep(_RETRY_INTERVAL_SECONDS)


def _replace_once(source: Path, target: Path) -> None:
    """Rename `source` over `target`, first renaming `target` if it is open.

    Windows cannot replace an open file. It can rename one that is a loaded library or that is open with delete sharing.
    """
    try:
        source.replace(target)
    except PermissionError:
        if not exists(target):
            raise
        # This name still matches the temporary file pattern, so a later run deletes it if this one cannot.
        backup_path = source.with_stem(f"{source.stem}-old")
        target.replace(backup_path)
        try:
            source.replace(target)
        except BaseException:
            backup_path.rename(target)
            raise
        with suppress(OSError):
            backup_path.unlink()


def map_file(descriptor: int, size: int) -> mmap.mmap:
    return mmap.mmap(descriptor, size)


def receive_descriptors(control_descriptor: int) -> Iterator[tuple[int, int, int]]:
    with open(control_descriptor, "rb") as control_pipe:
        while len(message := control_pipe.read(_HANDLES_MESSAGE.size)) == _HANDLES_MESSAGE.size:
            owner_pid, read_handle, write_handle, memory_handle = _HANDLES_MESSAGE.unpack(message)
            yield (
                _acquire_handle(owner_pid, read_handle, os.O_RDONLY),
                _acquire_handle(owner_pid, write_handle, os.O_WRONLY),
                _acquire_handle(owner_pid, memory_handle, 0),
            )


def _acquire_handle(owner_pid: int, handle: int, flags: int) -> int:
    """Move `handle` from process `owner_pid`, this one or its launcher, and return it as a descriptor with `flags`."""
    process = _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, owner_pid)  # noqa: FBT003
    try:
        options = _winapi.DUPLICATE_SAME_ACCESS | _winapi.DUPLICATE_CLOSE_SOURCE
        duplicate = _winapi.DuplicateHandle(process, handle, _winapi.GetCurrentProcess(), 0, False, options)  # noqa: FBT003
    finally:
        _winapi.CloseHandle(process)
    return msvcrt.open_osfhandle(duplicate, flags | os.O_NOINHERIT)
