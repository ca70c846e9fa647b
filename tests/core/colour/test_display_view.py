"""Write's OpenColorIO display and view."""

import av
import numpy as np
import PyOpenColorIO as ocio
import pytest
from support import read_image, write_config, write_image

from acutance import AcutanceError, Graph

LINEAR_RGB = np.tile(
    np.array([[0.18] * 3, [4] * 3, [0.5, 0.1, 0.02], [0.02] * 3], np.float32).repeat(16, 0), (16, 1, 1)
)


def render_file(file, **parameters):
    write_image("in.exr", LINEAR_RGB)
    nodes = {"a": {"type": "Read", "file": "in.exr"}, "b": {"type": "Write", "source": "a", "file": file, **parameters}}
    Graph.from_nodes(nodes).render()


def apply_view(display, view=None):
    config = ocio.Config.CreateFromFile("ocio://studio-config-latest")
    transform = ocio.DisplayViewTransform("lin_rec709_scene", display, view or config.getDefaultView(display))
    pixels = LINEAR_RGB.copy()
    config.getProcessor(transform).getDefaultCPUProcessor().applyRGB(pixels)
    return pixels.clip(0, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parameters", "expected_names"),
    [
        ({"ocio_view": "default"}, ["sRGB - Display"]),
        ({"ocio_view": "un-tone-mapped"}, ["sRGB - Display", "Un-tone-mapped"]),
        ({"ocio_display": "Display P3 - Display"}, ["Display P3 - Display"]),
    ],
)
def test_still_has_values_of_view(here, parameters, expected_names):
    render_file("out.png", depth="uint16", **parameters)
    assert read_image("out.png") == pytest.approx(apply_view(*expected_names), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("display", "transfer"), [("Rec.1886 Rec.709 - Display", 1), ("Rec.2100-PQ - Display", 16)])
def test_movie_has_values_and_tag_of_display(here, display, transfer):
    render_file("out.mov", ocio_display=display, compression="prores:4444")
    with av.open("out.mov") as container:
        frame = next(container.decode(video=0))
        assert frame.color_trc == transfer
        assert frame.to_ndarray(format="rgb48le")[8, 8::16] / 65535 == pytest.approx(
            apply_view(display)[8, 8::16], abs=0.01
        )


def test_view_of_studio_config_is_applied(here, monkeypatch):
    config = write_config({"a": 2})
    config.write_text(config.read_text().replace("name: raw, colorspace: lin", "name: graded, colorspace: show"))
    monkeypatch.setenv("OCIO", str(config))
    monkeypatch.setenv("SHOT", "a")
    render_file("out.exr", ocio_view="graded")
    assert read_image("out.exr")[0, 0] == pytest.approx([0.09] * 3, abs=1e-4)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"ocio_view": "Rwa"}, "has no view 'Rwa'; the nearest is 'Raw'"),
        ({"ocio_display": "sRGB Display"}, "the nearest is 'sRGB - Display'"),
        ({"ocio_view": "Raw", "colorspace": "linear"}, "not both"),
    ],
)
def test_invalid_view_is_rejected(here, parameters, message):
    with pytest.raises(AcutanceError, match=message):
        render_file("out.png", **parameters)
