"""The scenes that Linux and Windows both render, and the comparison of their images.

On Linux, from tests/:
    python -m windows.scenes render LINUX             creates the inputs in directory LINUX, and renders them
    python -m windows.scenes compare LINUX WINDOWS    compares that with the renders in directory WINDOWS
"""

import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
from clips import make_pan_frames, read_clip, write_clip
from ofx_host import MockHost
from support import (
    SOFT,
    draw_disc,
    draw_icon,
    list_file_names,
    load_photograph,
    make_plate,
    read_image,
    write_image,
    write_shot,
)

from acutance.plugins.cli import run
from acutance.plugins.openfx import bundle

TOLERANCE = 1e-4
SHOT = "in/plän 東京/a b.####.exr"
# As Notepad saves it: a byte order mark, CRLF line endings, and backslashes.
GRAPH = r"""version: 1
variables: {shot: in\plän 東京}
nodes:
  plate: {type: Read, file: '${shot}\a b.####.exr'}
  big: {type: Upscale, source: plate, kernel: out\shot.yaml}
  out: {type: Write, source: big, file: out\graph\é.####.exr}
"""
# Each command writes to its key under out/. The graph reads the shot file that the first command writes.
COMMANDS = {
    "shot.yaml": ["estimate", SHOT, "-o", "out/shot.yaml"],
    "shot": ["upscale", SHOT, "--matte", "hero=in/matte.exr", "-o", "out/shot/"],
    "graph": ["render", "graph.yaml"],
    "movie": ["upscale", "in/clïp.mkv", "-o", "out/movie/clïp.mkv"],
    "frames": ["upscale", "in/phone.mp4", "--kernel", SOFT, "--depth", "float", "-o", "out/frames/f.####.exr"],
    "clipart": ["clipart", "in/icon.exr", "-o", "out/clipart/"],
    "halftone": ["halftone", "in/print.exr", "-o", "out/halftone/"],
}
SCENES = [*list(COMMANDS)[1:], "plugin"]


def make_inputs():
    write_shot(SHOT.replace("####", "{}"), range(1001, 1004), size=64)
    write_image("in/matte.exr", draw_disc(64, 28))
    write_image("in/icon.exr", draw_icon(24)[0])
    y, x = np.mgrid[:96, :96] * 2 * np.pi / 8.5
    write_image("in/print.exr", load_photograph(96) > 0.5 + (np.cos(x + y) + np.cos(x - y))[..., None] / 4)
    # With 16 bits, a sample that rounds the other way is still within the tolerance.
    write_clip("in/clïp.mkv", make_pan_frames(3), "ffv1", "gbrp16le", audio_codec="flac")
    write_clip("in/phone.mp4", make_pan_frames(3), audio_codec="aac")
    Path("graph.yaml").write_text(GRAPH, encoding="utf-8-sig", newline="\r\n")


def render_scenes():
    """Render every scene from the inputs in the working directory."""
    for arguments in COMMANDS.values():
        options = [] if arguments[0] == "estimate" else ["--progress=none"]
        assert run([*map(str, arguments), *options]) == 0, arguments
    # A loaded library cannot be deleted on Windows, so it is installed apart from the results.
    bundle.install(Path("ofx").absolute())
    node = MockHost(bundle.get_binary_path(Path("ofx").absolute())).create("Upscale")
    node.connect("Source", make_plate(64) * 4, make_plate(64)[::-1], origin=(-3, 5))
    write_image("out/plugin/neutral.exr", node.render())
    node.press("analyse")
    write_image("out/plugin/analysed.exr", node.render(2))


def read_pixels(path):
    if path.suffix == ".exr":
        return read_image(path)
    return np.stack([frame.to_ndarray(format="rgb48le") for frame in read_clip(path).frames]) / 65535


def compute_max_difference(first_directory, second_directory):
    """Return the maximum difference between the images of two directories, whose names and sizes must match."""
    names = list_file_names(first_directory)
    assert names and names == list_file_names(second_directory)
    pairs = [(read_pixels(first_directory / name), read_pixels(second_directory / name)) for name in names]
    assert all(first.shape == second.shape and first.std() > 0.01 for first, second in pairs)
    return float(np.max([np.abs(first - second).max() for first, second in pairs]))


def compare_platforms(linux_directory, windows_directory):
    """Print the differences, and render on Linux the graph and the shot file that Windows used."""
    differences = {
        name: compute_max_difference(linux_directory / "out" / name, windows_directory / "out" / name)
        for name in SCENES
    }
    windows_output = (windows_directory / "out" / "graph").rename(windows_directory / "out" / "graph on Windows")
    assert run(["render", str(windows_directory / "graph.yaml"), "--progress=none"]) == 0
    differences["graph from Windows"] = compute_max_difference(windows_output, windows_directory / "out" / "graph")
    print("The largest differences between Linux and Windows:")
    for name, difference in differences.items():
        print(f"  {name:20}{difference:.1e}")
    assert all(difference <= TOLERANCE for difference in differences.values())


if __name__ == "__main__":
    task = sys.argv[1]
    directories = [Path(argument) for argument in sys.argv[2:]]
    if task == "compare":
        compare_platforms(*directories)
    else:
        directories[0].mkdir()
        with chdir(directories[0]):
            make_inputs()
            render_scenes()
