"""`make test-windows`: installs the Windows wheel under Wine, and runs this directory's tests there.

Usage: python tests/windows/under_wine.py LINUX_PYTHON [PYTEST_ARGUMENT...]

LINUX_PYTHON has Acutance installed, and renders the reference images. The Wine environment is cached in
build/windows. Every Wine-specific workaround is in this file.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

TEST_DIRECTORY = Path(__file__).resolve().parent
ROOT = TEST_DIRECTORY.parents[1]
BUILD_DIRECTORY = ROOT / "build" / "windows"
PREFIX = BUILD_DIRECTORY / "prefix"
PYTHON = PREFIX / "drive_c" / "Python"
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
# A virtual environment, as the README makes, whose path needs quoting and is not ASCII.
VENV = PREFIX / "drive_c" / "Zoë's tools"
SHARE = BUILD_DIRECTORY / "share"
COMPILER = "x86_64-w64-mingw32-gcc"
CPP_COMPILER = "x86_64-w64-mingw32-g++"
LIBRARIES = VENV / "Lib" / "site-packages"

_PROGRAMS = {
    "wine": "Debian's or Ubuntu's packages wine and wine64",
    "wineserver": "Debian's or Ubuntu's packages wine and wine64",
    COMPILER: "Debian's or Ubuntu's package gcc-mingw-w64-x86-64",
    CPP_COMPILER: "Debian's or Ubuntu's package g++-mingw-w64-x86-64",
    "micromamba": "micromamba, which fetches conda-forge's Python for Windows; see its own manual",
}
_TEST_PACKAGES = "hypothesis", "opencue-pyoutline", "pip", "psutil", "pytest", "scikit-image"
_WINE_SETTINGS = {
    "WINEPREFIX": str(PREFIX),
    "WINEARCH": "win64",
    "WINEDEBUG": "-all",
    # numpy needs functions that Wine's own C runtime lacks. The others would offer downloads, or add to the menus.
    "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe=d",
    # torch's OpenMP uses a processor affinity query that Wine does not implement.
    "KMP_AFFINITY": "disabled",
    # Wine reads file names in the locale's encoding.
    "LC_ALL": "C.UTF-8",
}
# Extensions written in Rust take random numbers from this library, which Wine 8 lacks.
_BCRYPT_PRIMITIVES = """
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count) { return RtlGenRandom(bytes, count); }
"""


def run_command(*command, **options):
    subprocess.run(command, check=True, **options)


def run_in_wine(*command, **variables):
    """Run a Windows program. Its streams are pipes, since Python cannot use every kind of Linux file under Wine."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "OCIO", "PIP_"))}
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["wine", *command], env=inherited | variables, **streams) as process:
        while output := process.stdout.read1():
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)


def to_windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def run_once(step, *inputs):
    """Call `step` with `inputs`, unless its last successful run had the same inputs."""
    stamp = BUILD_DIRECTORY / f"{step.__name__}.done"
    if not stamp.exists() or stamp.read_text() != repr(inputs):
        print(step.__doc__, flush=True)
        step(*inputs)
        stamp.write_text(repr(inputs))


def make_prefix():
    """Set up the Wine prefix."""
    run_in_wine("winecfg", "-v", "win10")
    library = PREFIX / "drive_c" / "windows" / "system32" / "bcryptprimitives.dll"
    run_command(COMPILER, "-shared", "-x", "c", "-", "-o", library, input=_BCRYPT_PRIMITIVES, text=True)
    # The same directory is drive S: and \\studio\shots.
    SHARE.mkdir(exist_ok=True)
    for name in "s:", "unc/studio/shots":
        link = PREFIX / "dosdevices" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(SHARE)


def install_python(version):
    """Install Python for Windows."""
    shutil.rmtree(PYTHON, ignore_errors=True)
    source = "--platform=win-64", "--override-channels", "--channel=conda-forge"
    run_command("micromamba", "create", "--yes", "--quiet", "--prefix", PYTHON, *source, f"python={version}")
    # Its queries fail under Wine, and `platform` does without it.
    (PYTHON / "DLLs" / "_wmi.pyd").unlink()


def install_libraries(version, requirements, _constraints):
    """Install the libraries for Windows."""
    shutil.rmtree(VENV, ignore_errors=True)
    run_in_wine(PYTHON / "python.exe", "-m", "venv", "--without-pip", f"C:\\{VENV.name}")
    # pip would choose each library's own requirements for Linux, whatever platform it is given.
    platform_options = "--python-platform=x86_64-pc-windows-msvc", f"--python-version={version}", "--only-binary=:all:"
    target_options = "--python", sys.executable, "--target", LIBRARIES, "--constraint=constraints.txt"
    (maxflow,) = (requirement for requirement in requirements if requirement.startswith("PyMaxflow"))
    others = (requirement for requirement in requirements if requirement != maxflow)
    run_command(
        sys.executable, "-m", "uv", "pip", "install", "--quiet", *platform_options, *target_options, *others, cwd=ROOT
    )
    build_maxflow(maxflow)


def build_maxflow(requirement):
    """Cross-compile PyMaxflow, which has no wheel for this Python. On Windows, pip uses Microsoft's compiler."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        pip_options = "--no-deps", "--no-binary=PyMaxflow"
        run_command(
            sys.executable, "-m", "pip", "download", "--quiet", *pip_options, requirement, cwd=temporary_directory
        )
        shutil.unpack_archive(next(Path(temporary_directory).iterdir()), temporary_directory)
        package = shutil.copytree(next(Path(temporary_directory).glob("*/maxflow")), LIBRARIES / "maxflow")
    run_command(sys.executable, "-m", "cython", "-3", "--cplus", "-I", LIBRARIES, "src/_maxflow.pyx", cwd=package)
    headers = f"-I{PYTHON / 'include'}", f"-I{LIBRARIES / 'numpy' / '_core' / 'include'}"
    sources = "src/_maxflow.cpp", "src/core/maxflow.cpp", "src/fastmin.cpp"
    python = PYTHON / f"python{PYTHON_VERSION.replace('.', '')}.dll"
    run_command(
        CPP_COMPILER, "-shared", "-static", "-O1", "-w", *headers, *sources, python, "-o", "_maxflow.pyd", cwd=package
    )


def hide_missing_function(libraries):
    """Hide CopyFile2, which Wine 8 lacks, from the Python that uses `libraries`. `shutil` then uses its fallback."""
    (libraries / "wine.pth").write_text("import _winapi; vars(_winapi).pop('CopyFile2', None)\n")


def set_up_environment():
    BUILD_DIRECTORY.mkdir(parents=True, exist_ok=True)
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    run_once(make_prefix)
    run_once(install_python, PYTHON_VERSION)
    hide_missing_function(PYTHON / "Lib" / "site-packages")
    run_once(
        install_libraries, PYTHON_VERSION, [*dependencies, *_TEST_PACKAGES], (ROOT / "constraints.txt").read_text()
    )
    hide_missing_function(LIBRARIES)


def run_tests(linux_python, arguments):
    python = f"C:\\{VENV.name}\\Scripts\\python.exe"
    for directory in BUILD_DIRECTORY / "wheels", *SHARE.iterdir():
        shutil.rmtree(directory, ignore_errors=True)
    run_command(sys.executable, ROOT / "tools" / "wheels.py", BUILD_DIRECTORY / "wheels")
    (wheel,) = (BUILD_DIRECTORY / "wheels").glob("*win_amd64.whl")
    pip_options = "--no-index", "--no-deps", "--no-compile", "--force-reinstall", "--no-warn-script-location"
    run_in_wine(python, "-m", "pip", "install", "--quiet", *pip_options, to_windows_path(wheel))

    print("Rendering on Linux.", flush=True)
    scenes = Path(linux_python).absolute(), "-m", "windows.scenes"
    run_command(*scenes, "render", SHARE / "linux", cwd=TEST_DIRECTORY.parent)
    tests = (
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        to_windows_path(TEST_DIRECTORY),
        "--basetemp=S:\\tests",
        *arguments,
    )
    run_in_wine(
        python, *tests, ACUTANCE_TEST_SHARE="S:\\", ACUTANCE_TEST_UNC="\\\\studio\\shots", PYTHONIOENCODING="utf-8"
    )
    if not arguments:
        run_command(*scenes, "compare", SHARE / "linux", SHARE / "windows", cwd=TEST_DIRECTORY.parent)


def main():
    if missing := {advice for program, advice in _PROGRAMS.items() if not shutil.which(program)}:
        sys.exit(
            "To test on Windows under Wine, first install:\n" + "\n".join(f"  {advice}" for advice in sorted(missing))
        )
    os.environ.update(_WINE_SETTINGS)
    try:
        set_up_environment()
        run_tests(sys.argv[1], sys.argv[2:])
    except subprocess.CalledProcessError as error:
        sys.exit(f"failed: {' '.join(map(str, error.cmd))}")
    finally:
        # Terminate any process that a failed test left running, in this prefix only.
        subprocess.run(["wineserver", "--kill"], check=False)


if __name__ == "__main__":
    main()
