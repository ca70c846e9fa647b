"""Generated loops are compiled once, cached on disk, and work on any processor."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from acutance.core.compiled.loops import generate_loop

pytestmark = pytest.mark.slow

BOX_FILTER_SCRIPT = """
import logging
import numpy as np
from acutance.core.compiled.fused import apply_box_filter
logging.basicConfig(level=logging.INFO)
print(int(apply_box_filter(np.eye(20, dtype=np.float32), radius=1, statistic="maximum").sum()))
"""
CONVOLUTION_SCRIPT = """
import numpy as np
from acutance.core.compiled import winograd
rng = np.random.default_rng(0)
images, gradient = rng.normal(size=(2, 1, 15, 80, 32)).astype(np.float32)
weight = rng.normal(size=(32, 32, 3, 3)).astype(np.float32)
windows = np.lib.stride_tricks.sliding_window_view(np.pad(images[0], [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1))
result = np.empty_like(images)
winograd.convolve(images, winograd.Filters.build(weight, None), 1, result)
np.testing.assert_allclose(result[0], np.einsum("yxijk,oijk->yxo", windows, weight), atol=0.01)
expected_gradient = np.einsum("yxijk,yxo->oijk", windows, gradient[0])
np.testing.assert_allclose(winograd.compute_weight_gradient(images, gradient, 1), expected_gradient, atol=0.01)
"""


def run_script(script, **environment):
    return subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True, check=True
    )


def test_loop_is_cached_on_disk_and_recompiled_if_corrupt(tmp_path):
    def is_compiled():
        process = run_script(BOX_FILTER_SCRIPT, NUMBA_CACHE_DIR=str(tmp_path))
        assert int(process.stdout) == 20 + 2 * 19 + 2 * 18
        return "compiling code" in process.stderr

    assert is_compiled()
    assert not is_compiled()
    (path,) = tmp_path.rglob("loop-*.bin")
    path.write_bytes(path.read_bytes()[:-40] + bytes(40))
    assert is_compiled()


def test_convolution_is_correct_without_avx512(tmp_path):
    run_script(CONVOLUTION_SCRIPT, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


def test_threads_share_loop_that_they_compile_at_once():
    emitted_counts = []

    @generate_loop
    def add_number(code, values, *, number):
        emitted_counts.append(1)
        with code.iterate(values.get_size(0), step=16) as index:
            pointer = values.locate(index)
            pointer.store(pointer.load() + number)

    rows = np.zeros((4, 2**20), np.float32)
    with ThreadPoolExecutor(len(rows)) as pool:
        list(pool.map(lambda row: add_number(row, number=3), rows))
    assert (rows == 3).all()
    assert len(emitted_counts) <= 1
