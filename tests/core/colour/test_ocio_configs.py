"""Colour management under the stock config, an ACES 1.x config and none, and the rules for `colorInteropID`."""

import re
from pathlib import Path

import numpy as np
import PyOpenColorIO as ocio
import pytest
from support import make_spec, read_header, read_image, read_parts, resize, write_config, write_image, write_parts

from acutance.core.io.stills.conform import WriteOptions
from acutance.core.io.stills.read import read_plate
from acutance.core.io.stills.write import write_plate

ONES = np.ones((8, 8, 3), np.float32)
# Linear Rec. 709's red primary in ACEScg.
RED_IN_ACESCG = [0.6131, 0.0702, 0.0206]


def serialise_stock_config():
    return ocio.Config.CreateFromFile("ocio://studio-config-latest").serialize()


def serialise_aces_1_config():
    """Return a version 1 config, which has no interchange role, aliases or interop IDs."""
    stock = ocio.Config.CreateFromFile("ocio://studio-config-latest")
    config = ocio.Config()
    config.setVersion(1, 0)
    config.addColorSpace(ocio.ColorSpace(name="ACES - ACES2065-1"))
    for name, stock_name in {"ACES - ACEScg": "ACEScg", "Utility - Linear - sRGB": "lin_rec709_scene"}.items():
        processor = stock.getProcessor(stock_name, "ACES2065-1").getDefaultCPUProcessor()
        matrix = np.eye(4)
        matrix[:3, :3] = np.transpose([processor.applyRGB(primary) for primary in np.eye(3).tolist()])
        config.addColorSpace(ocio.ColorSpace(name=name, toReference=ocio.MatrixTransform(matrix.ravel().tolist())))
    config.setRole("default", "ACES - ACES2065-1")
    config.setRole("scene_linear", "ACES - ACEScg")
    config.addDisplayView("ACES", "Reference", "ACES - ACES2065-1", "")
    return config.serialize()


@pytest.fixture(params=[serialise_stock_config, serialise_aces_1_config, None])
def config_path(request, here, monkeypatch):
    if not request.param:
        return None
    Path("config.ocio").write_text(request.param(), encoding="utf-8")
    monkeypatch.setenv("OCIO", str(here / "config.ocio"))
    return here / "config.ocio"


def test_srgb_converts_to_scene_linear_with_its_gamut(config_path):
    write_plate(read_plate(write_image("a.png", ONES * [1, 0, 0])), Path("b.exr"))
    expected = (RED_IN_ACESCG, "lin_ap1_scene") if config_path else ([1, 0, 0], "lin_rec709_scene")
    assert read_image("b.exr")[0, 0] == pytest.approx(expected[0], abs=1e-3)
    assert read_header("b.exr").getattribute("colorInteropID") == expected[1]


def test_tag_outranks_extension_rule(config_path):
    plate = read_plate(write_image("a.exr", ONES * RED_IN_ACESCG, attributes={"colorInteropID": "lin_ap1_scene"}))
    write_plate(plate, Path("b.exr"))
    write_plate(plate, Path("b.png"))
    assert read_header("b.exr").getattribute("colorInteropID") == "lin_ap1_scene"
    assert read_image("b.png")[0, 0] == pytest.approx([1, 0, 0], abs=0.005)


@pytest.mark.parametrize("suffix", ["tif", "png", "dpx", "exr"])
def test_data_is_never_converted(config_path, suffix):
    values = [0.6, 0.1, 0.05]
    plate = read_plate(write_image("a.exr", ONES * values, attributes={"colorInteropID": "data"}))
    write_plate(plate, Path(f"b.{suffix}"))
    write_plate(read_plate(Path(f"b.{suffix}")), Path("c.exr"))
    assert read_image("c.exr")[0, 0] == pytest.approx(values, abs=1e-3)
    assert read_header("c.exr").getattribute("colorInteropID") == "data"


def test_extension_rule_applies_to_untagged_file(here, monkeypatch):
    monkeypatch.setenv("OCIO", "ocio://studio-config-v4.0.0_aces-v2.0_ocio-v2.5")
    assert read_plate(write_image("a.exr", ONES)).colorspace == "ACES2065-1"


def test_name_rule_outranks_tag(here, monkeypatch):
    monkeypatch.setenv("OCIO", str(write_config({})))
    assert (
        read_plate(write_image("graded.exr", ONES, attributes={"colorInteropID": "lin_ap1_scene"})).colorspace == "show"
    )


def test_data_part_is_not_converted_with_the_beauty(here):
    tags = {"beauty": "lin_rec709_scene", "utility": "data"}
    pixels = ONES * [1, 0, 0]
    parts = [
        (make_spec(pixels, attributes={"name": name, "colorInteropID": tag}), pixels) for name, tag in tags.items()
    ]
    write_plate(read_plate(write_parts("a.exr", parts)), Path("b.exr"), WriteOptions("ACEScg"))
    (_, beauty), (utility_header, utility) = read_parts("b.exr")
    assert beauty[0, 0] == pytest.approx(RED_IN_ACESCG, abs=1e-3)
    assert (utility[0, 0].tolist(), utility_header.getattribute("colorInteropID")) == ([1, 0, 0], "data")


@pytest.mark.parametrize("interop_id", ["studio:lin_film_scene", "studio:filmlog_film_scene"])
def test_unknown_id_is_kept_in_exr_and_rejected_for_conversion(acutance, interop_id):
    write_image("a.exr", ONES * 0.4, attributes={"colorInteropID": interop_id})
    resize(acutance, "a.exr", "b.exr")
    assert read_header("b.exr").getattribute("colorInteropID") == interop_id
    assert read_header("b.exr").getattribute("chromaticities") is None
    assert read_image("b.exr") == pytest.approx(0.4)
    assert interop_id in acutance.get_error("upscale", "a.exr", "-o", "b.png")


def test_namespaced_id_falls_back_to_its_base(here):
    assert (
        read_plate(write_image("a.exr", ONES, attributes={"colorInteropID": "studio:lin_ap1_scene"})).colorspace
        == "ACEScg"
    )


@pytest.mark.parametrize("config_name", ["name: My Show\n", ""])
def test_studio_space_gets_valid_id_and_reads_back(here, monkeypatch, config_name):
    path = write_config({"sh010": 0.5})
    path.write_text(
        path.read_text().replace("name: show", "name: Show Grade").replace(": show,", ": lin,") + config_name
    )
    monkeypatch.setenv("OCIO", str(path))
    monkeypatch.setenv("SHOT", "sh010")
    write_plate(read_plate(write_image("a.exr", ONES * 0.2)), Path("b.exr"), WriteOptions("Show Grade"))
    assert re.fullmatch(r"my_show:local:show_grade|unknown", read_header("b.exr").getattribute("colorInteropID"))
    assert read_plate(Path("b.exr")).colorspace == "Show Grade"
