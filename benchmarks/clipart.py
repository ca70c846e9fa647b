"""The error of `clipart` on clean and degraded drawings and on lettering, beside vtracer's, and after each stage."""

import io
from itertools import count, islice

import numpy as np
import resvg_py
from common import HELD_OUT_SEED, measure_command, print_row
from inputs import composite_over_white
from PIL import Image, ImageDraw, ImageFont
from support import downsample_by_box, to_uint8

import acutance
from acutance.core.clipart import label_cleanup
from acutance.core.clipart.labelling import LabelCandidates, solve_graph_cut
from acutance.core.clipart.matching import count_colours, find_nearest_colours
from acutance.core.clipart.method import Artwork
from acutance.core.clipart.network import ClipArtNetwork
from acutance.core.weights import load_network
from acutance.training.drawings import rasterise_svg
from acutance.training.icons import draw_flat_icon, draw_shaded_icon

DRAWING_COUNT = 30
# Samples for each input pixel. Half of it is odd, so that a 2x pixel has a sample at its centre.
OVERSAMPLING = 18
CENTRE_SAMPLES_2X = np.s_[4::9, 4::9]
RESIZE_FILTERS = Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.BILINEAR
LETTERING = ("Hamburgefonstiv", "EXIT 24 Platform 9", "quick brown fox")
# In pixels.
FONT_HEIGHTS = 11, 16, 24
# vtracer is meant for large images, so it is also given each one upscaled by this.
VTRACER_UPSCALE = 4


def load_svgs(directory, *, is_flat):
    """Return the text of flat or shaded SVGs: from `directory` in a deterministic shuffled order, or else generated."""
    rng = np.random.default_rng(HELD_OUT_SEED)
    if directory:
        svgs = (path.read_text() for path in rng.permutation(sorted(directory.rglob("*.svg"))))
    else:
        draw_svg = draw_flat_icon if is_flat else draw_shaded_icon
        svgs = (draw_svg(rng) for _ in count())
    # The renderer always anti-aliases a mask's edge.
    matches = (
        svg
        for svg in svgs
        if "<mask" not in svg and (drawing := rasterise_svg(svg, 200)) and drawing.is_flat == is_flat
    )
    return list(islice(matches, DRAWING_COUNT))


def render_oversampled(svg, size, oversampling=OVERSAMPLING):
    """Return `svg` over white as RGBA with no anti-aliasing, at `oversampling` times `size` pixels."""
    samples = composite_over_white(rasterise_svg(svg, oversampling * size))
    height, width = (length // oversampling * oversampling for length in samples.shape[:2])
    return samples[:height, :width]


def generate_icon_pairs(size, icon_count, directory=None):
    """Yield flat RGBA icons over white: each anti-aliased at `size`, and aliased at twice that."""
    for svg in load_svgs(directory, is_flat=True)[:icon_count]:
        samples = render_oversampled(svg, size)
        yield to_uint8(downsample_by_box(samples, OVERSAMPLING)) / np.float32(255), samples[CENTRE_SAMPLES_2X]


def compute_mean_error(results, ground_truths):
    pairs = zip(results, ground_truths, strict=True)
    return np.mean([np.abs(actual[..., :3] - expected[..., :3]).mean() for actual, expected in pairs])


def compute_error_ratio(results, baselines, ground_truths):
    return compute_mean_error(results, ground_truths) / compute_mean_error(baselines, ground_truths)


def sum_colour_counts(images):
    return sum(len(count_colours(image.reshape(-1, 4))[0]) for image in images)


def upscale_with_lanczos(images, scale):
    return [
        np.asarray(image.resize((scale * image.width, scale * image.height), Image.Resampling.LANCZOS)) / 255
        for image in images
    ]


def compress_image(image, file_format):
    buffer = io.BytesIO()
    image.save(buffer, file_format, quality=80)
    return Image.open(buffer).convert("RGB")


def trace_and_render(image, directory):
    """Trace `image` to an SVG in `directory`, and return that rendered at six times the size of `image`."""
    image.save(directory / "in.png")
    measure_command("clipart", directory / "in.png", "-o", directory / "out.svg")
    return render_svg((directory / "out.svg").read_text(), 3)


def render_svg(svg, zoom, shape_rendering="geometric_precision"):
    """Return the text `svg` over white as RGB, at `zoom` times its size."""
    png = resvg_py.svg_to_bytes(
        svg_string=svg, zoom=zoom, background="#ffffff", shape_rendering=shape_rendering, skip_system_fonts=True
    )
    return np.asarray(Image.open(io.BytesIO(bytes(png))).convert("RGB")) / 255


def trace_with_vtracer(images, scale, *, antialias):
    """Return two lists of `images` traced by vtracer and rendered at `scale`: as they are, and upscaled first."""
    import vtracer

    results = []
    for factor in 1, VTRACER_UPSCALE:
        results.append([])
        for image in images:
            buffer = io.BytesIO()
            image.resize((factor * image.width, factor * image.height), Image.Resampling.LANCZOS).save(buffer, "png")
            svg = vtracer.convert_raw_image_to_svg(buffer.getvalue())
            results[-1].append(render_svg(svg, scale / factor, "geometric_precision" if antialias else "crisp_edges"))
    return results


def draw_hinted_lettering(text, font_height):
    """Return `text` as FreeType hints and anti-aliases it, and its unhinted glyphs aliased at twice the size.

    Both have each glyph at the same whole pixel. Hinting moves edges, so no upscaler can reach an error of zero.
    """
    font = ImageFont.load_default(font_height)
    origins = 4 + np.cumsum([0, *(round(font.getlength(character)) for character in text)])
    size = np.array([origins[-1] + 4, 2 * font_height])
    images = []
    for factor in 1, OVERSAMPLING:
        images.append(Image.new("RGB", tuple(factor * size), "white"))
        scaled_font = ImageFont.load_default(factor * font_height)
        for character, x in zip(text, origins, strict=False):
            position = factor * x, factor * (3 * font_height // 2)
            ImageDraw.Draw(images[-1]).text(position, character, "black", scaled_font, anchor="ls")
    return images[0], np.rint(np.asarray(images[1])[CENTRE_SAMPLES_2X] / 255)


def _print_header(*cells):
    print_row(*cells, "vtracer", f"vtracer, upscaled by {VTRACER_UPSCALE} first")


def _score_vtracer(images, baselines, ground_truths, *, antialias=False):
    """Return the error ratios of both results of `trace_with_vtracer`, at the scale of `ground_truths`."""
    scale = len(ground_truths[0]) // images[0].height
    traces = trace_with_vtracer(images, scale, antialias=antialias)
    return [compute_error_ratio(results, baselines, ground_truths) for results in traces]


def score_fidelity(options):
    """Print mean absolute error, as a ratio to nearest-neighbour's for clean drawings and otherwise to Lanczos's."""
    if flat_svgs := load_svgs(options.drawing_directory, is_flat=True):
        _score_clean_drawings(options.drawing_directory)
        _score_degraded_drawings(flat_svgs, options.temporary_directory)
    if shaded_svgs := load_svgs(options.drawing_directory, is_flat=False):
        _score_shaded_drawings(shaded_svgs)
    _score_hinted_lettering()


def _score_clean_drawings(directory):
    _print_header("clean", "error ratio", "colours, over the ground truth's")
    for size in 16, 32, 64, 128:
        sources, ground_truths = zip(*generate_icon_pairs(size, DRAWING_COUNT, directory), strict=True)
        results = [acutance.clipart(source, colorspace="display") for source in sources]
        baselines = [source.repeat(2, 0).repeat(2, 1) for source in sources]
        colour_ratio = sum_colour_counts(results) / sum_colour_counts(ground_truths)
        peer_ratios = _score_vtracer(
            [Image.fromarray(to_uint8(source)) for source in sources], baselines, ground_truths
        )
        print_row(f"{size} px", compute_error_ratio(results, baselines, ground_truths), colour_ratio, *peer_ratios)


def _score_hinted_lettering():
    _print_header("hinted lettering", "error ratio", "colours, over the ground truth's")
    for font_height in FONT_HEIGHTS:
        sources, ground_truths = zip(*(draw_hinted_lettering(text, font_height) for text in LETTERING), strict=True)
        results = [acutance.clipart(np.asarray(source)) for source in sources]
        baselines = upscale_with_lanczos(sources, 2)
        colour_ratio = np.mean([len(np.unique(result.reshape(-1, 3), axis=0)) / 2 for result in results])
        ratio = compute_error_ratio(results, baselines, ground_truths)
        print_row(f"{font_height} px", ratio, colour_ratio, *_score_vtracer(sources, baselines, ground_truths))


def _score_degraded_drawings(svgs, temporary_directory):
    _print_header("degraded, at 40 px", "error ratio")
    # Unequal padding moves each drawing off the pixel grid.
    padding = [(4 * OVERSAMPLING - 5, 4 * OVERSAMPLING + 5)] * 2 + [(0, 0)]
    pages = [np.pad(render_oversampled(svg, 32), padding, constant_values=1) for svg in svgs]
    ground_truths = [page[CENTRE_SAMPLES_2X] for page in pages]
    oversampled_images = (Image.fromarray(to_uint8(page[..., :3])) for page in pages)
    images = [
        image.resize(np.array(image.size) // OVERSAMPLING, RESIZE_FILTERS[index % 3])
        for index, image in enumerate(oversampled_images)
    ]
    for file_format in "png", "jpeg", "webp":
        sources = [compress_image(image, file_format) for image in images]
        results = [acutance.clipart(np.asarray(source)) for source in sources]
        baselines = upscale_with_lanczos(sources, 2)
        ratio = compute_error_ratio(results, baselines, ground_truths)
        print_row(f"resized, {file_format}", ratio, *_score_vtracer(sources, baselines, ground_truths))
    sources = images[:10]
    baselines = upscale_with_lanczos(sources, 6)
    ground_truths = [downsample_by_box(page, 3) for page in pages[:10]]
    ratio = compute_error_ratio(
        [trace_and_render(image, temporary_directory) for image in sources], baselines, ground_truths
    )
    peer_ratios = _score_vtracer(sources, baselines, ground_truths, antialias=True)
    print_row("resized, to SVG at six times the size", ratio, *peer_ratios)


def _score_shaded_drawings(svgs):
    pages = [render_oversampled(svg, 48, 10)[..., :3] for svg in svgs]
    sources = [Image.fromarray(to_uint8(downsample_by_box(page, 10))) for page in pages]
    results = [acutance.clipart(np.asarray(source)) for source in sources]
    ground_truths = [downsample_by_box(page, 5) for page in pages]
    print_row("shaded, at 48 px", compute_error_ratio(results, upscale_with_lanczos(sources, 2), ground_truths))


def score_stages(options):
    """Print the error after each stage, as a ratio to nearest-neighbour's."""
    print_row("size", "prediction", "nearest colour", "seed term", "graph cut", "merging", "clean-up")
    for size in 16, 32, 64:
        errors = []
        for source, ground_truth in generate_icon_pairs(size, DRAWING_COUNT, options.drawing_directory):
            artwork = Artwork(source, load_network(ClipArtNetwork))
            crisp = artwork.prediction.crisp
            palette = artwork.estimate_palette()
            costs = LabelCandidates.from_prediction(artwork.prediction, palette)
            label_maps = [find_nearest_colours(crisp, palette)[0], costs.get_best_labels(), solve_graph_cut(costs, 0.5)]
            label_maps.append(label_cleanup.merge_regions(label_maps[-1], costs, 0.5))
            label_maps.append(label_cleanup.smooth_boundaries(label_maps[-1], costs, 0.5))
            results = source.repeat(2, 0).repeat(2, 1), crisp, *(palette[labels] for labels in label_maps)
            errors.append([np.abs(result - ground_truth).mean() for result in results])
        mean_errors = np.mean(errors, 0)
        print_row(size, *(mean_errors[1:] / mean_errors[0]))
