"""Classifying layers by the names that renderers give them."""

import numpy as np
import pytest
from support import SHARP, SOFT, make_plate, read_channels, write_image

CHECKERBOARD = np.kron([[7.25, -3], [-3, 7.25]], np.ones((4, 4)))[..., None]
COLOUR_NAMES = (
    "RGBA_lavaFlow lgt_backward beauty_noMotionBlur diffuse_point1 C_mist Combined_Point lavaFlow RGBA_id AO rim"
)
DATA_NAMES = (
    "Pcam Ncam worldpos objid uvs UVs __Nref __Pworld dPdtime VRaySamplerInfo VRayZDepth Pref Nw IndexOB hero_position"
)
VECTOR_NAMES = "motionvector MotionVectors VRayVelocity forward backward disparityL"
MATTE_NAMES = "hair_mask puzzleMatte1 VRayMultiMatte roto"


def infer_treatment(plane):
    values = set(np.unique(plane))
    if values in ({7.25, -3}, {14.5, -6}):
        return "data" if 7.25 in values else "vector"
    return "matte" if (min(values), max(values)) == (-3, 7.25) else "colour"


def test_rgb_layers_are_classified_by_full_name(acutance):
    names_by_treatment = {"colour": COLOUR_NAMES, "data": DATA_NAMES, "vector": VECTOR_NAMES, "matte": MATTE_NAMES}
    expected = {name: treatment for treatment, names in names_by_treatment.items() for name in names.split()}
    names = [*"RGB", *(f"{name}.{component}" for name in expected for component in "RGB")]
    write_image("a.exr", CHECKERBOARD.repeat(len(names), 2), channels=names)
    acutance("upscale", "a.exr", "-o", "b.exr", "--mix", 0, "--kernel", SHARP)
    result = read_channels("b.exr")
    assert {name: infer_treatment(result[f"{name}.G"]) for name in expected} == expected


def test_partial_name_match_is_logged_and_can_be_overridden(acutance):
    write_image(
        "a.exr", CHECKERBOARD.repeat(6, 2), channels=[*"RGB", *(f"deep_depth_glow.{component}" for component in "RGB")]
    )
    acutance("upscale", "a.exr", "-o", "b.exr", "--mix", 0, "--kernel", SHARP, "--layer", "deep_depth_glow=colour")
    assert "taken for" not in acutance.log
    assert infer_treatment(read_channels("b.exr")["deep_depth_glow.G"]) == "colour"
    acutance("upscale", "a.exr", "-o", "b.exr", "--mix", 0, "--kernel", SHARP)
    assert "deep_depth_glow is taken for data" in acutance.log


@pytest.mark.slow
@pytest.mark.parametrize("beauty", ["Image", "C", "ViewLayer.Combined"])
def test_beauty_is_deblurred_instead_of_first_layer(acutance, beauty):
    write_image("alone.exr", make_plate(24))
    names = [f"{layer}.{component}" for layer in ("AO", beauty) for component in "RGB"]
    write_image("a.exr", np.dstack([make_plate(24)[::-1], make_plate(24)]), channels=names)
    acutance("upscale", "a.exr", "alone.exr", "-o", "out/", "--kernel", SOFT)
    assert read_channels("out/a.exr")[f"{beauty}.G"] == pytest.approx(read_channels("out/alone.exr")["G"], abs=1e-5)


@pytest.mark.parametrize(
    ("stored", "expected"), [([1, 2, -3, 0.5], [2, 4, -6, 1]), ([1, 2, 0, 1], [2, 4, 0, 1]), ([1, 2, 3], [2, 4, 3])]
)
def test_rgba_vector_pairs_are_scaled_but_alpha_is_not(acutance, stored, expected):
    names = [f"Vector.{component}" for component in "RGBA"[: len(stored)]]
    write_image("a.exr", np.ones((8, 8, 1)) * [0.5, 0.5, 0.5, *stored], channels=[*"RGB", *names])
    acutance("upscale", "a.exr", "-o", "b.exr", "--mix", 0, "--kernel", SHARP)
    assert [read_channels("b.exr")[name][3, 3] for name in names] == expected
