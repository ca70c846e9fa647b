"""Stills are written atomically, with a warning for what the format cannot store."""

import resource
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from still_files import convert_file
from support import SOFT, draw_disc, load_photograph, resize, write_image

from acutance import AcutanceError
from acutance.core.io.formats.registry import WRITABLE_FORMATS
from acutance.core.io.stills.write import write_plate
from acutance.core.plate.model import Plate


@contextmanager
def limit_file_size(size):
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


@pytest.mark.slow
@pytest.mark.parametrize(
    "suffix", [file_format.suffixes[0] for file_format in WRITABLE_FORMATS if not file_format.is_vector]
)
@pytest.mark.parametrize("digest", [None, "0123abcd"])
def test_full_disk_fails_write_and_preserves_existing_file(here, suffix, digest):
    plate = Plate.from_pixels(load_photograph(128), "display")
    path = Path(f"a{suffix}")
    write_plate(plate, path, digest=digest)
    size = path.stat().st_size
    path.write_text("the old file")
    for size_limit in 0, 100, size // 2, size - 3000, size - 300, size - 50, size - 1:
        with limit_file_size(size_limit), pytest.raises(AcutanceError, match="cannot write"):
            write_plate(plate, path, digest=digest)
        assert [(file.name, file.read_text()) for file in here.iterdir()] == [(path.name, "the old file")]


def test_resume_renders_png_truncated_by_one_byte(acutance):
    write_image("a.png", load_photograph(8))
    resize(acutance, "a.png", "b.png")
    Path("b.png").write_bytes(Path("b.png").read_bytes()[:-1])
    resize(acutance, "a.png", "b.png", "--resume")
    assert "1 rendered" in acutance.out


@pytest.mark.parametrize(
    ("value", "target", "options", "message"),
    [
        ([20, 20, 20, 1], "b.dpx", {}, "100% of its pixels are clipped: highlights up to 20 are cut to 13.52"),
        ([1.1, 1, 1, 1], "b.png", {}, "highlights up to 1.1 are cut to 1;"),
        ([4, 1, 1, 1], "b.jpg", {}, "highlights up to 4 are cut to 1;"),
        ([-0.05, 1, 1, 1], "b.png", {}, "values down to -0.05 are raised to 0"),
        ([-0.05, 1, 1, 1], "b.dpx", {}, "values down to -0.05 are raised to -0.00565"),
        ([-0.05, 1, 1, 1], "b.hdr", {}, "values down to -0.05 are raised to 0"),
        ([1e5, 1, 1, 1], "b.exr", {"depth": "half"}, "highlights up to 1e+05 are cut to 6.55e+04"),
        ([1, 1, 1, 0], "b.png", {}, "a glow up to 1 brighter than its alpha"),
        ([0, 0, 0, 0.5], "b.jpg", {}, "has no alpha"),
    ],
)
def test_clipping_warning_states_magnitude(here, *, caplog, value, target, options, message):
    write_image("a.exr", np.ones((8, 8, 1)) * value)
    convert_file("a.exr", target, **options)
    assert message in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(("source", "target"), [("a.exr", "b.png"), ("a.exr", "b.dpx"), ("a.png", "b.png")])
def test_lossless_write_logs_no_warning(acutance, source, target):
    write_image(source, draw_disc(24, 8, 3) * ([0.5, 0.5, 0.5, 1] if source == "a.exr" else [1, 1, 1, 1]))
    acutance("upscale", source, "-o", target, "--kernel", SOFT)
    assert target not in acutance.log
