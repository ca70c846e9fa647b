import os
import signal
from functools import partial

import pytest
from ofx_host import MockHost, list_worker_pids

from acutance.plugins.cli import run
from acutance.plugins.openfx import bundle


@pytest.fixture(scope="session")
def plugin_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plug ins 100%")
    assert run(["plugin", "install", "--to", str(directory)]) == 0
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("ACUTANCE_HOST_LOGS", str(tmp_path_factory.mktemp("host logs")))
        yield directory


@pytest.fixture(scope="session")
def host(plugin_directory):
    """Yield a mock of Natron. All tests share its worker, which takes seconds to start."""
    yield MockHost(bundle.get_binary_path(plugin_directory))
    for pid in list_worker_pids():
        os.kill(pid, signal.SIGKILL)


@pytest.fixture
def switch_host(host, plugin_directory):
    """Yield a function that attaches the loaded plugin and its worker to a mock of another product, for one test."""
    yield partial(MockHost, bundle.get_binary_path(plugin_directory))
    host.load_plugins()
