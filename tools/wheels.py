"""Build two wheels on Linux: one for this machine, and one for 64-bit Windows. Each contains the OpenFX plugin.

Usage: python tools/wheels.py OUTPUT_DIRECTORY
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMPILER = "x86_64-w64-mingw32-gcc"
# With a static runtime, the plugin depends only on libraries that are part of Windows.
_COMPILER_FLAGS = "-shared", "-static", "-O2", "-s", "-Wall", "-Wextra", "-Wl,--no-insert-timestamp"
_SHIM_DIRECTORY = "plugins/openfx/shim"


def build_wheels(output_directory: Path) -> None:
    if not shutil.which(COMPILER):
        sys.exit(f"{COMPILER} is missing; on Debian or Ubuntu, install the package gcc-mingw-w64-x86-64")
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as build_directory:
        native_wheel = _build_native_wheel(Path(build_directory))
        for wheel in native_wheel, _build_windows_wheel(native_wheel, Path(build_directory, "windows")):
            print(shutil.copy(wheel, output_directory))


def _run_module(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True, stdout=subprocess.DEVNULL)


def _build_native_wheel(build_directory: Path) -> Path:
    """Build this platform's wheel in `build_directory`, and return its path.

    The sources are copied first, since setuptools would also pack the outputs of earlier builds in the checkout.
    """
    source = build_directory / "source"
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    for name in settings["tool"]["setuptools"]["package-dir"].values():
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, source)
    # The copy has no git history to take the version from.
    version = subprocess.check_output([sys.executable, "-m", "setuptools_scm"], cwd=ROOT, text=True).strip()
    os.environ["SETUPTOOLS_SCM_PRETEND_VERSION_FOR_ACUTANCE"] = version
    _run_module("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", build_directory, source)
    return next(build_directory.glob("*.whl"))


def _build_windows_wheel(native_wheel: Path, build_directory: Path) -> Path:
    """Repack `native_wheel` in `build_directory` with the Windows plugin, and return its path.

    The plugin does not link to Python, so the wheel is compatible with every version.
    """
    _run_module("wheel", "unpack", "--dest", build_directory, native_wheel)
    (unpacked_directory,) = build_directory.iterdir()
    package = unpacked_directory / "acutance" / "plugins" / "openfx"
    for binary in package.glob("_shim.*"):
        binary.unlink()
    sources = [ROOT / _SHIM_DIRECTORY / name for name in ("windows.c", "requests.c", "shim.c")]
    subprocess.run([COMPILER, *_COMPILER_FLAGS, *sources, "-o", package / "_shim.pyd"], check=True)
    _run_module("wheel", "pack", "--dest-dir", build_directory, unpacked_directory)
    tags = "--python-tag=py3", "--abi-tag=none", "--platform-tag=win_amd64"
    _run_module("wheel", "tags", "--remove", *tags, next(build_directory.glob("*.whl")))
    return next(build_directory.glob("*.whl"))


if __name__ == "__main__":
    build_wheels(Path(sys.argv[1]))
