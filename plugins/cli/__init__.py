"""The command line's entry points."""

import atexit
import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from cyclopts import App, CycloptsError

from acutance.core.errors import AcutanceError, OutOfMemoryError, translate_system_errors
from acutance.core.system.platform_api import STOP_SIGNAL
from acutance.plugins.cli.commands import COMMANDS
from acutance.plugins.cli.examples import format_examples
from acutance.plugins.cli.exit_codes import FRAMES_FAILED, INTERRUPTED, INVALID_INPUT, SUCCESS
from acutance.plugins.cli.streams import EscapingFormatter, prepare_streams, print_error


def create_app(called_names: Sequence[str] = ()) -> App:
    """Return the application with the commands in `called_names`, or else with all."""
    app = App(
        "acutance",
        help="Super-resolution for VFX plates.",
        help_epilogue=format_examples(called_names[0]) if called_names else None,
        version=_get_version,
        suppress_keyboard_interrupt=False,
    )
    for index, name in enumerate(called_names or COMMANDS):
        app.command(COMMANDS[name].import_path, name=name, help=COMMANDS[name].read_summary(), sort_key=index)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run the command in `arguments`, which exclude the program name, and return its exit code."""
    app = create_app([name for name in arguments[:1] if name in COMMANDS])
    try:
        with translate_system_errors():
            result = app(arguments, print_error=False, exit_on_error=False, result_action="return_value")
    except (AcutanceError, CycloptsError) as error:
        print_error(error)
        return FRAMES_FAILED if isinstance(error, OutOfMemoryError) else INVALID_INPUT
    return int(result or SUCCESS)


def main() -> None:
    """Set up streams, logging and signals, run the command in `sys.argv`, and exit."""
    prepare_streams()
    # A handler on the root logger would also print other libraries' messages with our prefix.
    handler = logging.StreamHandler()
    handler.setFormatter(EscapingFormatter("acutance: %(message)s"))
    logging.getLogger("acutance").addHandler(handler)
    logging.getLogger("acutance").setLevel(logging.INFO)
    # A farm's termination signal then unwinds the stack as Ctrl-C does, which removes temporary files.
    signal.signal(STOP_SIGNAL, signal.default_int_handler)
    # torch and numba create a million objects that live until exit. Collecting garbage among them slows start-up.
    gc.set_threshold(1_000_000)
    # For an uncaught exception.
    exit_code = 1
    # The first handler to be registered runs last, after threads have ended and temporary files are removed.
    atexit.register(lambda: _exit_immediately(exit_code))
    try:
        exit_code = run(sys.argv[1:])
    except KeyboardInterrupt:
        print_error("interrupted")
        exit_code = INTERRUPTED
    sys.exit(exit_code)


def _get_version() -> str:
    from importlib.metadata import version

    return version("acutance")


def _exit_immediately(exit_code: int) -> None:
    """Exit without module finalisation, which takes a quarter of a small job's time."""
    for stream in sys.stdout, sys.stderr:
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(exit_code)
