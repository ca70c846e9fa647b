"""Escaping of names in the log, and limits on input size."""

import subprocess

import numpy as np
import pytest
from support import PROGRAM, load_photograph, write_image

from acutance.core.errors import AcutanceError
from acutance.core.io.sequence import parse_frames
from acutance.core.schema.yaml_file import Document

ALIASES = ",".join(["&a0 [x]", *(f"&a{level} [{','.join([f'*a{level - 1}'] * 9)}]" for level in range(1, 12))])


@pytest.mark.slow
def test_layer_name_is_escaped_in_log(here):
    layer_name = "depth\x1b[2J\nopenjd_fail: text"
    write_image("a.exr", np.dstack([load_photograph(8), np.ones((8, 8))]), "float", [*"RGB", f"{layer_name}.Z"])
    command = [*PROGRAM, "upscale", "a.exr", "-o", "b.exr", "--mix", "0", "--kernel", "bicubic"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert r"depth\x1b[2J\nopenjd_fail" in log


def test_file_name_is_escaped_in_error(acutance):
    assert r"a\x1b[2J" in acutance.get_error("upscale", "a\x1b[2J.exr", "-o", "b.exr")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"? [{ALIASES}]\n: x", "a key must be plain text"),
        ("a: " + "[" * 100_000, "nest(ed|ing)"),
        (f"a: &long {'x' * 100_000}\nb: [{'*long,' * 1000}]", "past the limit"),
    ],
    ids=["aliased key", "nesting", "aliased text"],
)
def test_yaml_with_unbounded_expansion_is_rejected(text, cause):
    with pytest.raises(AcutanceError, match=cause):
        Document.parse(text, "graph.yaml")


def test_frame_limit_counts_all_ranges_and_ignores_stagger():
    assert parse_frames("1-5:999999999,9") == [1, 2, 3, 4, 5, 9]
    with pytest.raises(AcutanceError, match="past the limit"):
        parse_frames("1-900000,1000001-1900000")
