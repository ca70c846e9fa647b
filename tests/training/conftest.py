import numpy as np
import pytest
from support import load_photograph, write_image

from acutance.training import bank, detail, discriminator, estimator, generator
from acutance.training.icons import draw_flat_icon
from acutance.training.simulator import RecordingCounts


@pytest.fixture(scope="session")
def data_directory(tmp_path_factory):
    """Read-only training data: a display-encoded image, a scene-linear one in a subdirectory, and an SVG."""
    directory = tmp_path_factory.mktemp("training") / "data"
    write_image(directory / "display.png", load_photograph(256))
    write_image(directory / "subdirectory" / "linear.exr", load_photograph(256, "camera") ** 2.2 * 30)
    (directory / "icon.svg").write_text(draw_flat_icon(np.random.default_rng(0)))
    return directory


@pytest.fixture
def small_chunks(monkeypatch):
    """Chunks of a few plates. By default a chunk supplies dozens of steps, and simulating it dominates a short run."""
    counts = RecordingCounts(filtered=2, stored=2)
    monkeypatch.setattr(bank, "_SEEDED_DRAWS_PER_ROUND", 1)
    monkeypatch.setattr(generator, "_CHUNK_COUNTS", counts)
    monkeypatch.setattr(discriminator, "_CHUNK_COUNTS", counts)
    monkeypatch.setattr(detail, "_CHUNK_SIZE", 4)
    monkeypatch.setattr(estimator, "_STILLS_PER_CHUNK", 4)
    monkeypatch.setattr(estimator, "_CHUNK_COUNTS", dict.fromkeys(estimator._CHUNK_COUNTS, counts))
    monkeypatch.setattr(estimator, "_BATCH_SIZES", dict.fromkeys(estimator._BATCH_SIZES, 4))
