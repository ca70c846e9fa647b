"""The latency of a viewer after a control changes, on an HD shot with a warm worker. Run this on an idle machine."""

import time

import numpy as np
from common import print_row
from inputs import make_mosaic
from ofx_host import MockHost, get_worker_cpu_seconds

from acutance.plugins.openfx import bundle

FRAME = 4
REPEAT_COUNT = 3
FULL_FRAME = (0, 0, 3840, 2160)
REGION = (1600, 800, 2112, 1312)
# The request of a viewer that fits UHD to its size.
FITTED_VIEW = {"window": (0, 0, 960, 540), "scale": 0.25}
# Each case's control and render arguments.
CASES = {
    "Mix, 512-pixel region": ("mix", {"window": REGION}),
    "Grain, 512-pixel region": ("grain", {"window": REGION}),
    "the kernel, 512-pixel region": ("backgroundSigma1", {"window": REGION}),
    "Mix, fitted at 25%": ("mix", FITTED_VIEW),
    "Grain, fitted at 25%": ("grain", FITTED_VIEW),
    "the kernel, fitted at 25%": ("backgroundSigma1", FITTED_VIEW),
    "Mix, all of UHD at 100%": ("mix", {"window": FULL_FRAME}),
    "Grain, all of UHD at 100%": ("grain", {"window": FULL_FRAME}),
}


def measure_latencies(options):
    bundle.install(options.temporary_directory)
    effect = MockHost(bundle.get_binary_path(options.temporary_directory)).create("Upscale")
    linear_rgb = make_mosaic(options, 1920 + 2 * FRAME, 1080) ** 2.2
    effect.connect("Source", *(linear_rgb[:, shift : shift + 1920] for shift in range(2 * FRAME - 1)))
    effect.press("analyse")
    rng = np.random.default_rng(0)

    def measure_edit_latency(control, view):
        start_time = time.perf_counter()
        effect.edit(**{control: rng.uniform(0.3, 0.9)})
        assert effect.render(FRAME, **view) is not None, effect.message
        return time.perf_counter() - start_time

    print_row("change", "seconds")
    for name, case in CASES.items():
        measure_edit_latency(*case)
        print_row(name, np.median([measure_edit_latency(*case) for _ in range(REPEAT_COUNT)]))
    abort_latency = max(_measure_abort_latency(effect, delay_seconds) for delay_seconds in (0.5, 1.0, 2.0))
    print_row("an abort, until the worker is idle", abort_latency)


def _measure_abort_latency(effect, delay_seconds):
    """Abort an uncached render after `delay_seconds`, and return the seconds until the worker is idle."""
    effect.edit(sharpness=delay_seconds / 4)
    abort_time = time.perf_counter() + delay_seconds
    effect.cancel = lambda: time.perf_counter() > abort_time
    assert effect.render(FRAME, FULL_FRAME) is None
    cpu_seconds = None
    idle_time = abort_time
    while cpu_seconds != (cpu_seconds := get_worker_cpu_seconds()):
        idle_time = time.perf_counter()
        time.sleep(0.05)
    return idle_time - abort_time
