"""The examples that end each command's help, and that the command reference repeats."""

EXAMPLES = {
    "upscale": [
        "upscale plate.####.exr -o out/",
        "upscale clip.mov -o big.mov --format UHD",
        "upscale comp.####.exr -o out/ --matte hero=roto.####.exr",
    ],
    "compare": [
        "compare clip.mov -o clip.html",
        "compare plate.####.exr --variant sharpness=0.5 --variant 'grain=0 mix=0.8'",
        "compare small.png --reference original.png --json",
    ],
    "estimate": ["estimate plate.####.exr -o shot.yaml --sheet shot.png"],
    "deblur": ["deblur plate.####.exr -o out/", "deblur small.png -o sharp.png --kernel defocus:4"],
    "degrade": ["degrade comp.####.exr -o out/ --match plate.####.exr"],
    "denoise": ["denoise plate.####.exr -o denoised.####.exr"],
    "regrain": ["regrain comp.####.exr --plate plate.####.exr --denoised denoised.####.exr -o final.####.exr"],
    "clipart": ["clipart logo.png -o big.png", "clipart logo.png -o logo.svg"],
    "halftone": ["halftone scan.tif -o big.tif"],
    "render": [
        "render graph.yaml --set shot=sh020 --set big.mix=0.5",
        "render graph.yaml --shots shots.csv --resume --keep-going",
    ],
    "farm": ["farm openjd graph.yaml --shots shots.csv -o job.yaml", "farm dask graph.yaml --workers 2"],
    "export-model": ["export-model --kernel shot.yaml -o shot.onnx"],
    "nodes": ["nodes --schema"],
    "plugin": ["plugin install"],
    "train": ["train generator --data photographs --minutes 30"],
}


def format_examples(command_name: str) -> str:
    """Return the examples of the command `command_name` as Markdown, or empty text if it has none."""
    lines = [f"acutance {arguments}" for arguments in EXAMPLES.get(command_name, ())]
    return "\n".join(["Examples:", "", "```", *lines, "```"]) if lines else ""
