"""`upscale` on a multi-pass render at half size, against the same scene rendered at full size, in dB."""

import cg
import numpy as np
from common import measure_command, print_row
from support import compute_psnr, read_channels, resize_with_lanczos, write_image

HALF_SIZE = 192
# The beauty is the sum of these products of a colour pass and a light pass.
PASS_PRODUCTS = ("DiffCol", "DiffDir"), ("DiffCol", "DiffInd"), ("GlossCol", "GlossDir")


def _get_rgb(planes, layer=""):
    return np.dstack([planes[f"{layer}.{channel}".lstrip(".")] for channel in "RGB"])


def _to_display(linear_rgb):
    return linear_rgb.clip(0, 1) ** (1 / 2.2)


def _combine_passes(planes):
    return sum(
        _get_rgb(planes, colour_pass) * _get_rgb(planes, light_pass) for colour_pass, light_pass in PASS_PRODUCTS
    )


IMAGE_EXTRACTORS = {
    "beauty over black": lambda planes: _to_display(_get_rgb(planes)),
    "beauty over white": lambda planes: _to_display(_get_rgb(planes) + 1 - planes["A"][..., None]),
    "alpha": lambda planes: planes["A"][..., None],
    "albedo": lambda planes: _to_display(_get_rgb(planes, "DiffCol")),
    "beauty rebuilt from its passes": lambda planes: _to_display(_combine_passes(planes)),
    "Cryptomatte of the wires": lambda planes: cg.extract_cryptomatte(planes, cg.OBJECT_IDS[2])[..., None],
}


def score_layers(options):
    source = cg.render(HALF_SIZE)
    ground_truth = cg.render(2 * HALF_SIZE)
    source_path = options.temporary_directory / "source.exr"
    result_path = options.temporary_directory / "result.exr"
    write_image(source_path, np.dstack([*source.values()]), channels=[*source])
    measure_command("upscale", source_path, "-o", result_path)
    result = read_channels(result_path)
    print_row("image", "Lanczos", "Acutance")
    for name, extract_image in IMAGE_EXTRACTORS.items():
        expected = extract_image(ground_truth)
        print_row(
            name,
            compute_psnr(resize_with_lanczos(extract_image(source)), expected),
            compute_psnr(extract_image(result), expected),
        )
    depths = source["Depth.Z"].repeat(2, 0).repeat(2, 1), result["Depth.Z"]
    error_counts = (np.count_nonzero(np.abs(depth - ground_truth["Depth.Z"]) > 0.5) for depth in depths)
    print_row("depth pixels on the wrong surface", *error_counts)
