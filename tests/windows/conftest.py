"""These tests run on Windows, or under Wine by `make test-windows`, which also provides a share that Linux can read."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest


def _get_path_or_skip(variable):
    return Path(os.environ.get(variable) or pytest.skip(f"${variable} is set by make test-windows"))


@pytest.fixture(scope="session")
def share_directory():
    """Return a directory on a drive letter, whose subdirectory `linux` contains the Linux renders."""
    return _get_path_or_skip("ACUTANCE_TEST_SHARE")


@pytest.fixture(scope="session")
def unc_directory():
    """Return the UNC path of the same directory."""
    return _get_path_or_skip("ACUTANCE_TEST_UNC")


@pytest.fixture(scope="session")
def require_plugin():
    if not find_spec("acutance.plugins.openfx._shim") and "ACUTANCE_TEST_SHARE" not in os.environ:
        pytest.skip("only the win_amd64 wheel contains the plugin")
