"""Upscales real photographs and shots with known originals, and writes contact sheets to the directory given."""

import subprocess
import sys
from pathlib import Path

import footage
import numpy as np
from skimage import data

import acutance
from acutance.core.colour import conversion
from acutance.nodes.internal.sheet import draw_contact_sheet, draw_kernel
from acutance.nodes.read import Read
from acutance.nodes.reformat import Reformat

SIZE = 384
FRAME = footage.FRAMES[1]


def run_command(*arguments):
    print("acutance", *arguments, flush=True)
    subprocess.run([sys.executable, "-m", "acutance.plugins.cli", *map(str, arguments)], check=True)


def to_display(linear_rgb):
    return conversion.convert_pixels(linear_rgb, conversion.LINEAR, conversion.DISPLAY).clip(0, 1)


def render_pixels(node, frame=FRAME):
    return node.plate(frame).parts[0].pixels()


def build_comparison_nodes(source_path, result_path):
    return {"Lanczos": Reformat(source=Read(file=source_path), scale=2), "Acutance": Read(file=result_path)}


def write_photograph_sheet(directory):
    """Upscale photographs that have only their cameras' blur, and show a crop of each at four times its size."""
    rows = {"Lanczos": [], "Acutance": []}
    for name, top, left in ("chelsea", 80, 135), ("rocket", 135, 280), ("astronaut", 335, 130), ("coffee", 225, 320):
        source_path = directory / "footage" / f"{name}.png"
        result_path = directory / f"{name}.png"
        footage.save_image(getattr(data, name)(), source_path, conversion.DISPLAY)
        run_command("upscale", source_path, "-o", result_path, "--progress", "none")
        for label, node in build_comparison_nodes(source_path, result_path).items():
            crop = render_pixels(node)[2 * top :, 2 * left :][:144, :144]
            rows[label].append((crop.repeat(2, 0).repeat(2, 1), label))
    footage.save_image(draw_contact_sheet(list(rows.values())), directory / "real.png", conversion.DISPLAY)


def build_comparison_row(directory, name, original, true_kernels, *options):
    """Return panels of Lanczos, Acutance and `original`, and one of `true_kernels` above their estimates."""
    shot_path = directory / f"{name}.yaml"
    source_path = directory / "footage" / f"{name}.####.exr"
    run_command("estimate", source_path, "-o", shot_path, *options)
    run_command("upscale", source_path, "-o", f"{directory}/", "--kernel", shot_path, "--progress", "none", *options)
    ground_truth = to_display(original)
    panels = []
    for label, node in build_comparison_nodes(source_path, directory / source_path.name).items():
        image = to_display(render_pixels(node))
        panels.append((image, f"{label}, {-10 * np.log10(np.mean((image - ground_truth) ** 2)):.1f} dB"))
    regions = acutance.Shot.load(shot_path).regions
    kernel_image_size = SIZE // 2 // len(true_kernels)
    kernel_columns = [
        np.vstack([draw_kernel(kernel.taps(), kernel_image_size) for kernel in (true_kernel, regions[region].kernel)])
        for region, true_kernel in true_kernels.items()
    ]
    return [
        *panels,
        (ground_truth, "original"),
        (np.hstack(kernel_columns), f"{', '.join(true_kernels)}:\ntrue kernel, over the estimate"),
    ]


def write_pan_animation(directory):
    """Upscale a pan by Lanczos, frame by frame, and with neighbours, and animate the results at twice their size."""
    originals, plates = footage.make_pan(SIZE // 3)
    for frame, plate in enumerate(plates, 1):
        footage.save_image(plate, directory / "footage" / f"pan.{frame:04d}.exr")
    source_path = directory / "footage" / "pan.####.exr"
    methods = {"Lanczos": ["--mix", 0], "Acutance, each frame alone": ["--neighbours", 0], "Acutance": []}
    for index, options in enumerate(methods.values()):
        run_command("upscale", source_path, "-o", f"{directory}/pan{index}/", "--progress", "none", *options)
    results = [Read(file=directory / f"pan{index}" / source_path.name) for index in range(len(methods))]
    for frame, original in enumerate(originals, 1):
        images = [*(render_pixels(result, frame) for result in results), original]
        panels = [to_display(image).repeat(2, 0).repeat(2, 1) for image in images]
        sheet = draw_contact_sheet([list(zip(panels, [*methods, "original"], strict=True))])
        footage.save_image(sheet, directory / "moving" / f"{frame:04d}.png", conversion.DISPLAY)
    sheet_pattern = directory / "moving" / "####.png"
    run_command("upscale", sheet_pattern, "-o", directory / "moving.webp", "--scale", 1, "--mix", 0, "--fps", 10)


def main(directory):
    footage.write_footage(directory / "footage", SIZE)
    write_photograph_sheet(directory)
    plate_kernels = {"background": footage.LENS_KERNEL}
    composite_kernels = plate_kernels | {"element": footage.RENDER_KERNEL}
    composite_original, _, _ = footage.make_composite(FRAME, SIZE)
    matte_option = "--matte", f"element={directory / 'footage' / 'element.####.exr'}"
    rows = [
        build_comparison_row(directory, "plate", footage.make_original(FRAME, SIZE), plate_kernels),
        build_comparison_row(directory, "composite", composite_original, composite_kernels, *matte_option),
    ]
    footage.save_image(draw_contact_sheet(rows), directory / "demo.png", conversion.DISPLAY)
    write_pan_animation(directory)
    print(f"see {directory / 'real.png'}, {directory / 'demo.png'} and {directory / 'moving.webp'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
