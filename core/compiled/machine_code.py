"""Compiling LLVM functions for this processor. The cache on disk saves time where it works, and is never needed."""

# mypy: allow-untyped-calls

import ctypes
import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numba
from llvmlite import binding
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

from acutance.core.compiled.jit import report_compilation
from acutance.core.compiled.simd import CPU_FEATURES
from acutance.core.errors import AcutanceError
from acutance.core.system.atomic import write_atomically

FUNCTION_NAME = "loop"
_CPU_NAME: str = numba.config.CPU_NAME or binding.get_host_cpu_name()  # type: ignore[attr-defined]
_CHECKSUM_SIZE = hashlib.sha256().digest_size


class MachineCode(NamedTuple):
    """A compiled function of one pointer, which `run` calls without the GIL, and the `engine` that owns its code."""

    run: Callable[[Any], None]
    engine: Any


def load_or_compile(emitter: Callable[..., Any], variant: str, build_assembly: Callable[[], str]) -> MachineCode:
    """Return FUNCTION_NAME of the LLVM assembly from `build_assembly`, which is called only on a cache miss.

    The assembly must depend on nothing but `variant`, this package, and the module that defines `emitter`.
    """
    path = _get_cache_path(emitter, variant)
    cached_object = _read_object(path) if path else None
    if cached_object is None:
        report_compilation()
    assembly = "" if cached_object else build_assembly()
    new_objects: list[bytes] = []
    with global_compiler_lock:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        target = binding.Target.from_triple(binding.get_process_triple())
        machine = target.create_target_machine(cpu=_CPU_NAME, features=CPU_FEATURES, opt=1, jit=True)
        engine = binding.create_mcjit_compiler(binding.parse_assembly(assembly), machine)
        engine.set_object_cache(lambda _, data: new_objects.append(data), lambda _: cached_object)
        engine.finalize_object()
        address = engine.get_function_address(FUNCTION_NAME)
    if path and new_objects:
        with suppress(AcutanceError), write_atomically(path) as temporary_path:
            temporary_path.write_bytes(hashlib.sha256(new_objects[0]).digest() + new_objects[0])
    return MachineCode(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address), engine)


def _get_cache_path(emitter: Callable[..., Any], variant: str) -> Path | None:
    """Return the file for a `variant` of `emitter`, beside numba's own, or None if no directory is writable."""
    directory = _find_cache_directory()
    if directory is None:
        return None
    source_digest = _compute_source_digest(Path(inspect.getfile(emitter)))
    key = repr((emitter.__qualname__, variant, source_digest, binding.llvm_version_info, _CPU_NAME, CPU_FEATURES))
    return directory / f"loop-{hashlib.sha256(key.encode()).hexdigest()[:32]}.bin"


@cache
def _find_cache_directory() -> Path | None:
    with suppress(RuntimeError):
        return Path(FunctionCache(load_or_compile).cache_path)
    return None


@cache
def _compute_source_digest(module_path: Path) -> str:
    paths = [module_path, *sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def _read_object(path: Path) -> bytes | None:
    """Return the object code in `path`, or None if it is missing or corrupt, which would crash the process."""
    with suppress(OSError):
        contents = path.read_bytes()
        if hashlib.sha256(contents[_CHECKSUM_SIZE:]).digest() == contents[:_CHECKSUM_SIZE]:
            return contents[_CHECKSUM_SIZE:]
    return None
