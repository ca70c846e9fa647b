"""Compiling with numba. Its cache on disk saves time where it works, and is never needed."""

# mypy: allow-untyped-calls

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

log = logging.getLogger(__name__)


@cache
def report_compilation() -> None:
    """Log, once in a process, that code is being compiled."""
    log.info("compiling code for this processor, which takes several seconds; later runs reuse it")


class _OptionalCache(FunctionCache):
    """numba's own cache raises on a corrupt file or a full disk. This one recompiles instead."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba's own first loads all that it needs to compile, which takes a quarter of a second. Code that is
            # compiled already needs only the runtime.
            rtsys.initialize(target_context)
            overload = self._load_overload(sig, target_context)
        except Exception:
            # Unpickling a corrupt file can raise anything at all.
            with suppress(OSError):
                self.flush()
            overload = None
        if overload is None:
            report_compilation()
        return overload

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def compile_cached[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Return `numba.njit` with `options`, a cache and no GIL. It also works where no directory is writable."""

    def decorate(function: F) -> F:
        all_options: dict[str, Any] = options | {"no_cfunc_wrapper": True}
        dispatcher: Any = numba.njit(nogil=True, **all_options)(function)
        # This is all that `cache=True` does. The RuntimeError says that numba found no writable directory.
        with suppress(RuntimeError):
            dispatcher._cache = _OptionalCache(function)
        return cast(F, dispatcher)

    return decorate


def compile_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a helper `function` that allocates nothing, for other compiled functions to inline."""
    # Wrappers for calls from Python and C would take longer to compile than the helper.
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(forceinline=True, error_model="numpy", _nrt=False, **options)(function))  # type: ignore[call-overload]
