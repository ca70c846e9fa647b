"""Invalid jobs are rejected with one line before rendering, and system errors show no traceback."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import ROOT, list_file_names, write_image

from acutance import AcutanceError, upscale
from acutance.core.errors import translate_system_errors
from acutance.core.weights import locate_weights, read_record
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.models import NETWORKS
from acutance.nodes.jobs.batch import Batch
from acutance.nodes.jobs.job import Job
from acutance.nodes.read import Read
from acutance.nodes.write import Write
from acutance.training import MODELS

GREY = np.full((8, 8, 3), 0.5, np.float32)


def prepare_graph(*nodes, source="in.#.exr"):
    """Write a graph that chains `nodes`, each given without its source, and return the command that renders it."""
    chain = [f"  n{index}: {{source: n{index - 1}, type: {node}}}" for index, node in enumerate(nodes, 1)]
    lines = ["version: 1", "nodes:", f"  n0: {{type: Read, file: {source}}}", *chain]
    Path("graph.yaml").write_text(
        "\n".join([*lines, f"  out: {{type: Write, source: n{len(nodes)}, file: out/#.exr}}"])
    )
    return "render", "graph.yaml"


@pytest.mark.parametrize(
    ("nodes", "expected_fragment"),
    [
        *(
            ([f"{node_name}, layers: {{spec: data}}"], "no layer")
            for node_name in ("Upscale", "Degrade", "Reformat", "ClipArt", "Halftone")
        ),
        (["Upscale, crop: '9,9,4,4'"], "lies outside"),
        (["Upscale, format: HD"], "times its size"),
        (["Upscale, mattes: {hero: n0}"], "has no alpha"),
        (["Upscale, paint: n0, sharpness: 1"], "has no alpha"),
        (["Upscale, scale: 8"] * 4, "past the limit"),
        (["Matte, channel: hair"], "'hair'"),
        (["Matte"], "has no alpha"),
        (["Reformat, scale: 2", "Colorspace, to: log", "Matte, channel: hair"], "'hair'"),
        (["Reformat, format: 70000x70000"], "past the limit"),
        (["Reformat, scale: 16"] * 3, "past the limit"),
        (["Reformat, format: 4000x4000", "ClipArt, scale: 4"], "limited to"),
        (["Matte, channel: R", "Screen"], "no colour channels"),
        *(
            ([f"{node_name}, weights: in.1.exr"], "not a weights file")
            for node_name in ("Upscale", "ClipArt", "MoireMeter")
        ),
        (["Halftone, weights: unfit.safetensors"], "do not fit"),
        pytest.param(["Upscale, device: cuda"], "no CUDA", marks=pytest.mark.skipif("torch.cuda.is_available()")),
    ],
)
def test_check_reports_error_that_would_fail_every_frame(acutance, nodes, expected_fragment):
    for frame in 1, 2:
        write_image(f"in.{frame}.exr", GREY)
    record = json.dumps(read_record(locate_weights("scan")))
    save_file({"stray": torch.zeros(1)}, "unfit.safetensors", {"acutance": record})
    message = acutance.get_error(*prepare_graph(*nodes), "--check")
    assert expected_fragment in message
    assert f"line {3 + len(nodes)}" in message
    assert acutance.get_exit_code("render", "graph.yaml") == 2
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("command", "expected_fragment"),
    [
        ("upscale wide.exr -o out/", "past the limit"),
        ("halftone wide.exr -o out/", "past the limit"),
        ("upscale in.exr wide.exr -o out/", "past the limit"),
        ("upscale in.exr -o out/ --matte hero=hair", "'hair'"),
        ("estimate in.exr -o out/ --layer spec=data", "no layer"),
    ],
)
def test_command_rejects_input_before_analysis_or_rendering(acutance, command, expected_fragment):
    write_image("in.exr", GREY)
    write_image("wide.exr", np.zeros((1, 40000, 3)))
    assert acutance.get_exit_code(*command.split()) == 2
    assert expected_fragment in acutance.err
    assert (acutance.log, Path("out").exists()) == ("", False)


def test_every_model_has_network_class_for_weights_check():
    assert NETWORKS.keys() == MODELS.keys()


def test_invalid_frame_does_not_fail_other_frames(acutance):
    write_image("in.1.exr", GREY)
    write_image("in.2.exr", np.ones((8, 8, 4)))
    assert acutance.get_exit_code(*prepare_graph("Matte"), "--keep-going") == 1
    assert list_file_names("out") == ["2.exr"]


@pytest.mark.parametrize(
    "command",
    [
        "upscale in.exr -o {}.exr",
        "upscale in.exr -o new/{}/",
        "upscale {}.#.exr -o out/",
        "upscale in.exr -o out/ --kernel {}.yaml",
        "upscale in.exr -o out/ --weights {}",
        "estimate in.exr -o new/{}.yaml",
        "clipart in.exr -o out/ --palette {}",
        "render {}.yaml",
        "train generator --data . -o {}",
        "plugin install --to {}",
    ],
)
def test_over_long_name_is_rejected(acutance, command):
    write_image("in.exr", GREY)
    assert "name too long" in acutance.get_error(*command.format("x" * 300).split())
    assert list_file_names(".") == ["in.exr"]


class ExhaustMemory(ImageNode):
    source: ImageNode
    library: str

    def render(self, frame):
        if frame == 1:
            {"numpy": np, "torch": torch}[self.library].empty(2**55)
        return self.source.plate(frame)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_out_of_memory_fails_only_that_frame(here, library):
    for frame in 1, 2:
        write_image(f"in.{frame}.exr", GREY)
    job = Job([Write(source=ExhaustMemory(source=Read(file="in.#.exr"), library=library), file="out/#.exr")])
    (failure,) = Batch(keep_going=True).run([job]).failures
    assert "out of memory" in failure
    assert list_file_names("out") == ["2.exr"]


def test_gpu_out_of_memory_is_translated_but_other_runtime_error_is_not():
    with pytest.raises(AcutanceError, match="GPU is out of memory"), translate_system_errors():
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
    with pytest.raises(RuntimeError, match="size"), translate_system_errors():
        torch.ones(2) + torch.ones(3)


def test_python_api_raises_same_errors():
    with pytest.raises(AcutanceError, match="name too long"):
        upscale(GREY, weights="x" * 300)


@pytest.mark.slow
def test_compiled_code_runs_with_unwritable_or_corrupt_cache(here):
    def run_diffusion(**variables):
        imports = "from diffusion import diffuse_error; from numpy import zeros"
        script = f"{imports}; p = zeros((8, 8)); diffuse_error(p + .5, zeros((2, 10)), p)"
        environment = {"PYTHONPATH": str(here), "HOME": str(here / "__pycache__"), **variables}
        return float(subprocess.check_output([sys.executable, "-c", f"{script}; print(p.sum())"], env=environment))

    shutil.copy(ROOT / "core" / "halftone" / "diffusion.py", here)
    # A file in place of the cache directories makes them unwritable even for root.
    Path("__pycache__").touch()
    assert run_diffusion() == 32
    assert run_diffusion(NUMBA_CACHE_DIR="cache") == 32
    (index_path,) = Path("cache").rglob("*.nbi")
    index_path.write_bytes(b"")
    assert run_diffusion(NUMBA_CACHE_DIR="cache") == 32
    assert index_path.stat().st_size
