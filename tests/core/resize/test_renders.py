"""An upscaled multi-pass render still reproduces the comp that was built on it."""

import cg
import numpy as np
import pytest
from scipy.ndimage import maximum_filter, minimum_filter
from support import (
    SHARP,
    SOFT,
    compute_psnr,
    downsample_through_kernel,
    draw_disc,
    make_plate,
    read_channels,
    read_image,
    resize_with_lanczos,
    write_image,
)

from acutance.plugins.cli import run

pytestmark = pytest.mark.slow

SIZE = 64
# The albedo and the raw light of each term of the beauty.
PRODUCTS = ("DiffCol", "DiffDir"), ("DiffCol", "DiffInd"), ("GlossCol", "GlossDir")
# The ID channel and the coverage channel of each Cryptomatte rank.
RANKS = [
    (f"CryptoObject0{index}.{id_component}", f"CryptoObject0{index}.{coverage_component}")
    for index in (0, 1)
    for id_component, coverage_component in ("rg", "ba")
]


def write_planes(path, planes):
    return write_image(path, np.dstack(list(planes.values())), "float", list(planes))


def get_rgb(planes, layer=""):
    return np.dstack([planes[f"{layer}.{component}".lstrip(".")] for component in "RGB"])


def split_rgb(pixels, layer=""):
    return {f"{layer}.{component}".lstrip("."): pixels[..., index] for index, component in enumerate("RGB")}


def encode_gamma(linear_rgb):
    return linear_rgb.clip(0, 1) ** (1 / 2.2)


def compute_gain_over_lanczos(result, source, ground_truth):
    """Return the PSNR of `result` minus that of a Lanczos resize of `source`, in dB."""
    result, source, ground_truth = map(np.atleast_3d, (result, source, ground_truth))
    return compute_psnr(result, ground_truth) - compute_psnr(resize_with_lanczos(source), ground_truth)


@pytest.fixture(scope="module")
def source():
    return cg.render(SIZE)


@pytest.fixture(scope="module")
def ground_truth():
    return cg.render(2 * SIZE)


@pytest.fixture(scope="module")
def upscaled(source, tmp_path_factory):
    directory = tmp_path_factory.mktemp("render")
    assert run(["upscale", str(write_planes(directory / "in.exr", source)), "-o", str(directory / "out.exr")]) == 0
    return read_channels(directory / "out.exr")


def test_alpha_is_sharp_solid_and_preserves_coverage(source, ground_truth, upscaled):
    actual, expected = upscaled["A"], ground_truth["A"]
    assert compute_gain_over_lanczos(actual, source["A"], expected) > 6
    assert actual[minimum_filter(expected, 3) > 0.999].min() > 0.95
    assert actual[maximum_filter(expected, 5) == 0].max() < 0.01
    is_near_edge = minimum_filter(expected, 7) < 0.5
    assert actual[is_near_edge].sum() == pytest.approx(expected[is_near_edge].sum(), rel=0.01)


@pytest.mark.parametrize("background", [0, 1])
def test_element_has_no_fringe_over_black_or_white(source, ground_truth, upscaled, background):
    composites = (
        encode_gamma(get_rgb(planes) + background * (1 - planes["A"][..., None]))
        for planes in (upscaled, source, ground_truth)
    )
    assert compute_gain_over_lanczos(*composites) > 2
    # Coverage below 1e-4 is treated as rounding, so that much colour may remain under zero alpha.
    assert get_rgb(upscaled)[upscaled["A"] == 0].max() < 1e-4


def test_products_reconstruct_beauty_without_fireflies(source, ground_truth, upscaled):
    reconstruction = sum(get_rgb(upscaled, albedo) * get_rgb(upscaled, light) for albedo, light in PRODUCTS)
    assert compute_psnr(encode_gamma(reconstruction), encode_gamma(get_rgb(upscaled))) > 55
    for albedo, light in PRODUCTS:
        assert get_rgb(upscaled, light).min() >= 0
        assert get_rgb(upscaled, light).max() < 2 * get_rgb(source, light).max()
        assert get_rgb(upscaled, albedo).max() <= 1
    albedos = (encode_gamma(get_rgb(planes, "DiffCol")) for planes in (upscaled, source, ground_truth))
    assert compute_gain_over_lanczos(*albedos) > 2


@pytest.mark.parametrize("options", [(), ("--scale", 1.5), ("--mix", 0), ("--crop", "9,9,40,40")])
def test_multiple_relations_are_found_without_layer_names(acutance, source, options):
    aliases = {
        "DiffCol": "aov_bx",
        "DiffDir": "aov_ax",
        "DiffInd": "aov_dx",
        "GlossCol": "aov_fx",
        "GlossDir": "aov_ex",
    }
    planes = {name: source[name] for name in "RGBA"}
    for name, alias in aliases.items():
        planes |= split_rgb(get_rgb(source, name), alias)
    key_light = get_rgb(source) * np.linspace(0, 1, SIZE)[:, None]
    planes |= split_rgb(key_light, "lgt_key") | split_rgb(get_rgb(source) - key_light, "lgt_fill")
    planes |= split_rgb(get_rgb(source, "DiffCol") * get_rgb(source, "DiffDir"), "lit")
    planes |= split_rgb(np.zeros_like(key_light), "unlit")
    acutance("upscale", write_planes("a.exr", planes), "-o", "b.exr", *options)
    result = read_channels("b.exr")
    terms = [get_rgb(result, aliases[albedo]) * get_rgb(result, aliases[light]) for albedo, light in PRODUCTS]
    for reconstruction in sum(terms), get_rgb(result, "lgt_key") + get_rgb(result, "lgt_fill"):
        assert compute_psnr(encode_gamma(reconstruction), encode_gamma(get_rgb(result))) > 45
    assert np.abs(terms[0] - get_rgb(result, "lit")).max() <= 1e-3
    assert not get_rgb(result, "unlit").any()


@pytest.mark.parametrize(
    ("albedo", "light"),
    [("VRayDiffuseFilter", "VRayRawLighting"), ("ReflectionsFilter", "ReflectionsRaw"), ("DiffCol", "DiffDir")],
)
def test_names_identify_product_when_other_passes_are_missing(acutance, source, albedo, light):
    planes = split_rgb(get_rgb(source)) | split_rgb(get_rgb(source, "DiffCol"), albedo)
    planes |= split_rgb(get_rgb(source, "DiffDir") / 3, light)
    acutance("upscale", write_planes("a.exr", planes), "-o", "b.exr", "--mix", 0, "--kernel", SHARP)
    assert f"light times {albedo}: {light}" in acutance.log


def test_layer_roles_are_logged_in_one_line(acutance, source):
    planes = {f"Hero.{name if '.' in name else f'Combined.{name}'}": plane for name, plane in source.items()}
    acutance("upscale", write_planes("a.exr", planes), "-o", "b.exr", "--mix", 0, "--kernel", SHARP)
    (line,) = (line for line in acutance.log.splitlines() if "layers: " in line)
    assert "beauty: Combined" in line
    assert "light times DiffCol: DiffDir, DiffInd" in line
    assert "cryptomatte: CryptoObject" in line
    assert "data: Depth" in line


def test_cryptomatte_is_antialiased_at_target_size(source, ground_truth, upscaled):
    for object_id in cg.OBJECT_IDS:
        mattes = (cg.extract_cryptomatte(planes, object_id) for planes in (upscaled, source, ground_truth))
        assert compute_gain_over_lanczos(*mattes) > 4
    assert sum(upscaled[coverage] for _, coverage in RANKS) == pytest.approx(upscaled["A"], abs=0.02)


@pytest.mark.parametrize("options", [(), ("--scale", 3), ("--mix", 0)])
def test_dense_cryptomatte_keeps_exact_ids_rank_order_and_total_coverage(acutance, options):
    rng = np.random.default_rng(0)
    ids = rng.normal(0, 1e20, (4, 24, 24)).astype(np.float32)
    coverage = np.sort(rng.dirichlet([1] * 4, (24, 24)), 2)[..., ::-1]
    planes = split_rgb(make_plate(24))
    for rank, (id_channel, coverage_channel) in enumerate(RANKS):
        planes |= {id_channel: ids[rank], coverage_channel: coverage[..., rank]}
    acutance("upscale", write_planes("a.exr", planes), "-o", "b.exr", *options)
    result = read_channels("b.exr")
    result_ids = np.stack([result[name] for name, _ in RANKS])
    result_coverage = np.stack([result[name] for _, name in RANKS])
    assert np.isin(result_ids[result_coverage > 0], ids).all()
    assert (np.diff(result_coverage, axis=0) <= 0).all()
    assert result_coverage.sum(0) == pytest.approx(1, abs=1e-3)


def test_depth_follows_beauty_edges_without_blending(source, ground_truth, upscaled):
    def count_wrong_surface_pixels(depth):
        return (np.abs(depth - ground_truth["Depth.Z"]) > 0.5).sum()

    nearest = source["Depth.Z"].repeat(2, 0).repeat(2, 1)
    assert np.isin(upscaled["Depth.Z"], source["Depth.Z"]).all()
    assert count_wrong_surface_pixels(upscaled["Depth.Z"]) < 0.7 * count_wrong_surface_pixels(nearest)


def test_data_on_one_surface_ignores_texture_and_can_be_interpolated(acutance):
    ramp = np.arange(24.0) * np.ones((24, 1))
    data_planes = {"Z": ramp + 5, "P.X": ramp + 5, "forward.u": ramp, "forward.v": ramp}
    write_planes("a.exr", split_rgb(make_plate(24, SHARP)) | data_planes)
    acutance("upscale", "a.exr", "-o", "b.exr", "--layer", "P=smooth", "--layer", "forward=smooth")
    result = read_channels("b.exr")
    interpolated_ramp = np.arange(1, 47) / 2 - 0.25
    assert np.array_equal(result["Z"], 5 + ramp.repeat(2, 0).repeat(2, 1))
    assert result["P.X"][9, 1:-1] == pytest.approx(interpolated_ramp + 5)
    assert result["forward.u"][9, 1:-1] == pytest.approx(2 * interpolated_ramp)


def test_mattes_are_deblurred_with_shot_kernel_and_keep_their_sum(acutance):
    centre = draw_disc(96, 18)
    ring = draw_disc(96, 40) - centre
    expected = np.dstack([ring, centre, 1 - ring - centre])
    mattes = downsample_through_kernel(expected, SOFT).clip(0, 1)
    write_planes("a.exr", split_rgb(make_plate()) | split_rgb(mattes, "puzzleMatte"))
    write_image("roto.exr", mattes[..., 1], channels="A")
    acutance("upscale", "a.exr", "roto.exr", "-o", "out/", "--kernel", SOFT)
    result = get_rgb(read_channels("out/a.exr"), "puzzleMatte")
    assert compute_gain_over_lanczos(result, mattes, expected) > 8
    assert result.sum(2) == pytest.approx(1, abs=0.02)
    assert compute_gain_over_lanczos(read_image("out/roto.exr"), mattes[..., 1], centre) > 8


def test_crop_with_small_tiles_matches_full_frame_layers(acutance, source, upscaled):
    acutance("upscale", write_planes("a.exr", source), "-o", "b.exr", "--crop", "10,20,30,24", "--tile", 32)
    for name, plane in read_channels("b.exr").items():
        if not name.startswith("Crypto"):
            assert plane == pytest.approx(upscaled[name][40:88, 20:80], rel=0.01, abs=1e-3), name
