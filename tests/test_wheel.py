import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT

PACKAGE_DIRECTORIES = "api", "core", "kernels", "nodes", "plugins", "training"


@pytest.mark.slow
def test_wheel_contains_every_module_weights_and_plugin(here):
    for directory in PACKAGE_DIRECTORIES:
        shutil.copytree(
            ROOT / directory, Path("source", directory), ignore=shutil.ignore_patterns("__pycache__", "*.so")
        )
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, "source")
    expected_names = {
        "acutance/" + path.relative_to("source").as_posix().removeprefix("api/")
        for path in Path("source").rglob("*")
        if path.suffix in (".py", ".safetensors", ".typed")
    }
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "./source"], check=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        metadata = wheel.read(next(name for name in names if name.endswith("/METADATA")))
    assert expected_names <= names
    assert b"<3.15" in metadata
    assert any(name.startswith("acutance/plugins/openfx/_shim.") for name in names)
