"""The cost of options and of unusual inputs, in seconds and peak memory. Run these on an idle machine."""

import time

import numpy as np
from clipart import generate_icon_pairs
from common import measure_command, print_row
from inputs import ShotSize, make_mosaic, make_scan, make_sprite_sheet, write_pan
from support import SOFT, draw_disc, to_uint8, write_image, write_inks

import acutance
from acutance.core.halftone.screen import STANDARD_ANGLES, HalftoneScreen, apply_screens, separate_inks
from acutance.core.system.threads import set_thread_count


def measure_seconds(function, *arguments, **settings):
    start_time = time.perf_counter()
    function(*arguments, **settings)
    return time.perf_counter() - start_time


def time_regions(options):
    """Print the time to upscale an HD frame from Python, with its kernels estimated beforehand."""
    set_thread_count()
    sharp = make_mosaic(options, 1920, 1080)
    first_matte = np.pad(draw_disc(700, 330, 8), [(190, 190), (0, 1220), (0, 0)])
    mattes = {str(index): np.roll(first_matte, 600 * index, 1) for index in range(3)}
    coverage = sum(mattes.values()).clip(0, 1)
    image = (coverage * sharp + (1 - coverage) * acutance.degrade(sharp, SOFT)) ** 2.2
    alpha = np.linspace(0.1, 0.9, 1920, dtype=np.float32)[:, None] * np.ones((1080, 1, 1), np.float32)
    cases = {
        "one kernel": (image, {}),
        "four regions": (image, {"mattes": mattes}),
        "local": (image, {"local": True}),
        "soft alpha": (np.dstack([image * alpha, alpha]), {}),
    }
    acutance.upscale(image[:200, :200])
    print_row("HD frame", "seconds", "times one kernel's")
    durations = []
    for name, (pixels, settings) in cases.items():
        shot = acutance.estimate(pixels, **settings)
        durations.append(measure_seconds(acutance.upscale, pixels, kernel=shot, **settings))
        print_row(name, durations[-1], durations[-1] / durations[0])


def time_neighbours(options):
    """Print the marginal time of an HD frame through the command, including I/O, from runs of two lengths."""
    directory = options.temporary_directory
    shot_pattern = write_pan(options, make_mosaic, ShotSize(1920, 1080, frame_count=14), directory)
    measure_command("estimate", shot_pattern, "-o", directory / "shot.yaml")
    print_row("neighbours", "seconds per frame", "peak GiB")
    for neighbour_count in 0, 3:
        settings = "--kernel", directory / "shot.yaml", "--neighbours", neighbour_count
        arguments = "upscale", shot_pattern, "-o", f"{directory}/out/", *settings
        short_seconds, _ = measure_command(*arguments, "--frames", "4-5")
        long_seconds, peak_gib = measure_command(*arguments, "--frames", "4-11")
        print_row(neighbour_count, (long_seconds - short_seconds) / 6, peak_gib)


def time_artwork(options):
    set_thread_count()
    directory = options.temporary_directory
    print_row("job", "seconds", "peak GiB")
    warm_up_icon, _ = next(generate_icon_pairs(16, 1))
    acutance.clipart(to_uint8(warm_up_icon))
    for size in 64, 128:
        durations = [measure_seconds(acutance.clipart, to_uint8(source)) for source, _ in generate_icon_pairs(size, 6)]
        print_row(f"clip-art, {size} px, from Python", np.mean(durations))
    sheet_path = directory / "sheet.png"
    write_image(sheet_path, make_sprite_sheet(options, 1024, 1024))
    print_row("clip-art, 1024 px sheet", *measure_command("clipart", sheet_path, "-o", directory / "out.png"))

    inks = separate_inks(make_mosaic(options, 2000, 1124).transpose(2, 0, 1))
    plates = apply_screens(inks, [HalftoneScreen(6.1, angle) for angle in STANDARD_ANGLES])
    write_inks(directory / "plates.tif", plates.transpose(1, 2, 0))
    write_image(directory / "scan.png", make_scan(options, 2000, 1124))
    for file_name, *flags in ["plates.tif"], ["scan.png"], ["scan.png", "--descreen"]:
        label = " ".join(["halftone, 2000x1124", file_name, *flags])
        print_row(label, *measure_command("halftone", directory / file_name, "-o", f"{directory}/out/", *flags))


def measure_memory(options):
    directory = options.temporary_directory
    output = "-o", f"{directory}/out/"
    print_row("job", "seconds", "peak GiB")
    linear_rgb = make_mosaic(options, 4096, 2160) ** 2.2
    alpha = np.pad(draw_disc(2160, 1000, 200), [(0, 0), (968, 968), (0, 0)]) * 0.9 + 0.1
    write_image(directory / "4k.exr", np.dstack([linear_rgb * alpha, alpha]), "half")
    print_row("4K to 8K RGBA", *measure_command("upscale", directory / "4k.exr", *output))

    write_image(directory / "a4.png", make_scan(options, 4960, 7016))
    print_row("halftone, A4 scan at 600 dpi", *measure_command("halftone", directory / "a4.png", *output))

    shot_pattern = write_pan(options, make_mosaic, ShotSize(240, 135, frame_count=200), directory)
    for frame_count in 10, 200:
        measurements = measure_command("upscale", shot_pattern, *output, "--frames", f"1-{frame_count}")
        print_row(f"240x135, {frame_count} frames", *measurements)
