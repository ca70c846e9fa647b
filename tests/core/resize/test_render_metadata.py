"""The layer metadata in a render's header, and the files that it may reference."""

from pathlib import Path

import numpy as np
import pytest
from support import SHARP, load_photograph, read_channels, read_header, write_image

from acutance.core.io.stills.read import read_plate
from acutance.core.resize.plate_resizer import Resize

IMAGE = load_photograph(16)
MANIFEST = '{"hero": "3f800000"}'


def sample_resized_file(path, channel_names):
    """Return one pixel of each of `channel_names`, after a baseline resize of `path` by 2."""
    plate = read_plate(Path(path))
    return Resize.for_scale_or_format(plate, 2).apply(plate).parts[0].pixels(channel_names)[9, 9]


@pytest.mark.parametrize(
    ("stored_path", "referenced_path", "content", "is_embedded"),
    [
        ("shot/manifests/a.json", "manifests/a.json", MANIFEST, True),
        ("shot/notes.txt", "notes.txt", "a private note", False),
        ("shot/keys.json", "keys.json", '{"token": "a private value"}', False),
        ("private/a.json", "../private/a.json", MANIFEST, False),
        ("private/a.json", "{root}/private/a.json", MANIFEST, False),
        ("private/a.json", "link/a.json", MANIFEST, False),
    ],
)
def test_only_valid_manifest_under_image_directory_is_embedded(
    here, stored_path, referenced_path, content, is_embedded
):
    write_image("shot/a.exr", IMAGE, attributes={"cryptomatte/abc/manif_file": referenced_path.format(root=here)})
    Path(stored_path).parent.mkdir(exist_ok=True)
    Path(stored_path).write_text(content)
    Path("shot/link").symlink_to(here / "private")
    embedded = read_plate(Path("shot/a.exr")).parts[0].header.getattribute("cryptomatte/abc/manifest")
    assert embedded == (content if is_embedded else None)


@pytest.mark.parametrize("stem", ["crypto", "ids", "ids0"])
def test_cryptomatte_types_that_end_in_digits_stay_separate(here, stem):
    names = [*"RGB", *(f"{stem}{number}00.{component}" for number in (1, 2) for component in "RGBA")]
    ranks = np.ones((16, 16, 1)) * [1.5, 1, 0, 0, 2.5, 1, 0, 0]
    attributes = {f"cryptomatte/key{number}/name": f"{stem}{number}" for number in (1, 2)}
    write_image("a.exr", np.dstack([IMAGE, ranks]), "float", names, attributes)
    assert sample_resized_file("a.exr", names[3:]) == pytest.approx(ranks[0, 0])


@pytest.mark.parametrize(
    ("layer", "vector", "expected_factor"),
    [("motion", (3, -0.5), 2), ("motion", (0.1, 0.05), 2), ("motion", (0.52, 0.47), 1), ("motionNDC", (0.01, 0), 1)],
)
def test_only_vectors_in_pixels_are_scaled(here, layer, vector, expected_factor):
    names = [*"RGB", f"{layer}.x", f"{layer}.y"]
    write_image("a.exr", np.dstack([IMAGE, np.ones((16, 16, 1)) * vector]), "float", names)
    assert sample_resized_file("a.exr", names[3:]) == pytest.approx(np.multiply(vector, expected_factor))


def test_depth_float_gives_passes_full_precision(acutance):
    write_image("a.exr", np.dstack([IMAGE, IMAGE / 2]), "half", [*"RGB", "key.R", "key.G", "key.B"])
    acutance("upscale", "a.exr", "-o", "b.exr", "--mix", 0, "--kernel", SHARP, "--depth", "float")
    result = read_channels("b.exr")
    assert str(read_header("b.exr").format) == "float"
    assert result["key.R"] == pytest.approx(result["R"] / 2, rel=2e-5)
