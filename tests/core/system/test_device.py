"""GPU selection and out-of-memory handling, with torch's queries mocked."""

import numpy as np
import pytest
import torch
from mock_gpu import install_mock_driver

from acutance.core.arrays.parallel import process_tiles
from acutance.core.arrays.window import Window
from acutance.core.errors import AcutanceError
from acutance.core.system.device import get_max_tile_size, select_device, set_worker_rank


@pytest.fixture
def mock_gpus(monkeypatch):
    def install_mocks(capabilities, free_bytes=()):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Test GPU")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "sm_100", "compute_120"])
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda index: (free_bytes[index], 0))

    yield install_mocks
    set_worker_rank(None)


@pytest.mark.parametrize(
    ("capability", "expected"),
    [((6, 1), "cpu"), ((7, 0), "cpu"), ((7, 5), "cuda"), ((8, 9), "cuda"), ((9, 0), "cpu"), ((13, 0), "cuda")],
)
def test_auto_selects_only_supported_gpu(mock_gpus, capability, expected):
    mock_gpus([capability])
    assert select_device("auto").type == expected


def test_cuda_rejects_unsupported_gpu(mock_gpus):
    mock_gpus([(6, 1)])
    with pytest.raises(AcutanceError, match="no code for the Test GPU"):
        select_device("cuda")


def test_supported_gpu_with_most_free_memory_is_selected(mock_gpus):
    mock_gpus([(6, 1), (8, 6), (8, 6)], free_bytes=[9, 1, 5])
    assert select_device("auto") == torch.device("cuda", 2)


def test_index_selects_that_gpu(mock_gpus):
    mock_gpus([(6, 1), (8, 6), (8, 6)], free_bytes=[9, 1, 5])
    assert select_device("cuda:1") == torch.device("cuda", 1)
    with pytest.raises(AcutanceError, match=r"cuda:0: .* no code for the Test GPU"):
        select_device("cuda:0")
    with pytest.raises(AcutanceError, match=r"cuda:3: the last .* is cuda:2"):
        select_device("cuda:3")


def test_worker_ranks_cycle_through_supported_gpus(mock_gpus):
    mock_gpus([(6, 1), (8, 6), (8, 6)])
    indices = []
    for rank in range(3):
        set_worker_rank(rank)
        indices.append(select_device("auto").index)
    assert indices == [1, 2, 1]
    assert select_device("cuda:2").index == 2


def test_mps_is_selected_only_by_name(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (select_device("auto").type, select_device("mps").type) == ("cpu", "mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(AcutanceError, match="device mps"):
        select_device("mps")


@pytest.mark.parametrize(("gibibytes", "expected"), [(0.1, 256), (8, 1024), (80, 2048)])
def test_tile_size_follows_gpu_memory(monkeypatch, gibibytes, expected):
    install_mock_driver(monkeypatch, int(gibibytes * 2**30))
    assert get_max_tile_size(torch.device("cuda"), 3000) == expected


def test_tile_is_split_when_gpu_is_out_of_memory():
    visit_counts = np.zeros((300, 500), int)

    def process_tile(tile, max_pixel_count):
        if visit_counts[tile.to_slices()].size > max_pixel_count:
            raise torch.OutOfMemoryError
        visit_counts[tile.to_slices()] += 1

    process_tiles(Window(0, 0, 500, 300), 2048, torch.device("cuda"), lambda tile: process_tile(tile, 20_000))
    assert (visit_counts == 1).all()
    with pytest.raises(torch.OutOfMemoryError):
        process_tiles(Window(0, 0, 500, 300), 2048, torch.device("cuda"), lambda tile: process_tile(tile, 0))
