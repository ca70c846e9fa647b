"""The GPU code paths return the same images as the CPU's."""

import numpy as np
import pytest
import torch
from mock_gpu import MockGpu, install_mock_driver
from support import SHARP, SOFT, downsample_by_box, downsample_through_kernel, draw_disc, draw_icon, load_photograph

import acutance
from acutance.core.arrays.srgb import encode_srgb
from acutance.nodes.framework.cache import Cache
from acutance.nodes.framework.networks import release_gpu_memory

pytestmark = pytest.mark.slow

DEFAULT_SIZE = 96
# `local` and `refine` need a plate with enough patches to measure.
LARGE_SIZE = 180
SHOT = acutance.Shot.of(SOFT)
MATTE = downsample_by_box(draw_disc(2 * DEFAULT_SIZE, 64)).astype(np.float32)


def make_specular_plate(size=DEFAULT_SIZE, *, offset=0, kernel=SOFT):
    """Return a scene-linear plate with a specular, panned by `offset`."""
    ground_truth = load_photograph(400)[offset:, 2 * offset // 3 :][: 2 * size, : 2 * size]
    linear_rgb = downsample_through_kernel(ground_truth, kernel).clip(0).astype(np.float32) ** 2.2
    linear_rgb[50:52, 60:62] = 400
    return linear_rgb


def make_wide_shot():
    """Return two frames with one specular, which is far from most of each."""
    return [np.hstack([frame[30:70], *[frame[30:70].clip(0, 1)] * 3]) for frame in make_shot()[:2]]


def make_element():
    return np.dstack([make_specular_plate() * MATTE, MATTE])


def make_display_shot():
    return [frame.clip(0, 1) ** (1 / 2.2) for frame in make_shot()[:2]]


def make_shot():
    return [make_specular_plate(offset=offset, kernel=SHARP) for offset in range(3)]


DISPLAY_JOBS = "half precision", "clip-art", "halftone"
JOBS = {
    "half precision": lambda device: np.array(
        acutance.upscale(make_display_shot(), kernel=SHOT, colorspace="display", grain=0.5, device=device)
    ),
    "half precision in light": lambda device: np.array(
        acutance.upscale(
            [frame.clip(0, 1) for frame in make_shot()[:2]],
            kernel=SHOT,
            blurred_in="light",
            grain=0.5,
            device=device,
        )
    ),
    "mixed precision": lambda device: np.array(
        acutance.upscale(make_wide_shot(), kernel=SHOT, blurred_in="light", device=device)
    ),
    "highlights": lambda device: acutance.upscale(make_specular_plate(), device=device),
    "neighbours": lambda device: np.array(acutance.upscale(make_shot(), device=device)),
    "refine": lambda device: acutance.upscale(make_specular_plate(LARGE_SIZE), refine=3, device=device),
    "local": lambda device: acutance.upscale(make_specular_plate(LARGE_SIZE), local=True, device=device),
    "matte": lambda device: acutance.upscale(make_specular_plate(), mattes={"disc": MATTE}, device=device),
    "alpha": lambda device: acutance.upscale(make_element(), device=device),
    "no grain": lambda device: acutance.upscale(make_specular_plate(), grain=0, device=device),
    "4x": lambda device: acutance.upscale(make_element(), scale=4, device=device),
    "clip-art": lambda device: acutance.clipart(draw_icon(32)[0], colorspace="display", device=device),
    "halftone": lambda device: acutance.halftone(
        downsample_through_kernel(load_photograph(), SHARP), colorspace="display", device=device
    ),
}


def assert_jobs_match(job, actual, expected):
    """Assert that the results differ by under a quarter of an 8-bit code or, above white, by as small a fraction."""
    if job not in DISPLAY_JOBS:
        actual, expected = encode_srgb(actual), encode_srgb(expected)
    assert actual.shape == expected.shape
    assert (np.abs(actual - expected) / np.maximum(np.abs(expected), 1)).max() < 0.25 / 255


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real GPU to test")
def test_mock_gpu_keeps_tensors_on_device_and_matches_cpu(job, monkeypatch):
    expected = JOBS[job]("cpu")
    install_mock_driver(monkeypatch)
    with MockGpu() as gpu:
        actual = JOBS[job]("cuda")
    assert_jobs_match(job, actual, expected)
    assert gpu.call_count > 100
    assert "precision" not in job or gpu.counts["float16 convolution"]


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_gpu_matches_cpu(job):
    assert_jobs_match(job, JOBS[job]("cuda"), JOBS[job]("cpu"))


def make_small_shot():
    return [frame[30:70, 40:88] for frame in make_shot()[:2]]


@pytest.mark.skipif(torch.cuda.is_available(), reason="the mock cannot coexist with a real GPU")
@pytest.mark.parametrize(
    ("settings", "is_half"),
    [
        ({"blurred_in": "light", "scale": 4, "paint": MATTE[30:70, 40:88], "sharpness": 0.5}, False),
        ({"colorspace": "display", "grain": 0.5}, True),
        ({"colorspace": "display", "scale": 4}, False),
    ],
)
def test_frame_is_uploaded_once_and_downloaded_once(settings, is_half, monkeypatch):
    install_mock_driver(monkeypatch)
    alpha = MATTE[30:70, 40:88] / 2 + 0.25
    frames = [np.dstack([(frame.clip(0, 1) if is_half else frame) * alpha, alpha]) for frame in make_small_shot()]
    with MockGpu() as gpu:
        # The first run also uploads weights and constants.
        for _ in range(2):
            gpu.counts.clear()
            acutance.upscale(frames, kernel=SHOT, device="cuda", **settings)
    assert bool(gpu.counts.pop("float16 convolution", 0)) == is_half
    # The download is the only wait.
    assert gpu.counts == {"upload": len(frames), "download": len(frames), "synchronisation": len(frames)}


def test_mock_gpu_counts_hidden_transfers_and_waits():
    with MockGpu() as gpu:
        values = torch.ones(3, device="cuda")
        assert values.max() > 0
        values[values > 0] = 2
        (values * values.new_tensor([1, 2, 3])).cpu()
    assert gpu.counts == {"upload": 1, "download": 1, "synchronisation": 4}


def test_release_gpu_memory_evicts_only_results_on_gpu(monkeypatch):
    calls = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: calls.append(cache.total_size))
    cache = Cache(2**20)
    with MockGpu():
        cache.put("luma", (None, [torch.ones(8, device="cuda")]))
        cache.put("motion", (np.ones(4, np.float32), torch.ones(4)))
        release_gpu_memory(cache)
    assert cache.get("luma") is None
    assert calls == [32]
