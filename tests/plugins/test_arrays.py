"""The Python API on shots of several frames."""

import ast
import inspect
from typing import get_type_hints

import numpy as np
import pytest
from support import SOFT, draw_disc, draw_icon, make_plate

import acutance
from acutance.core.schema.strict_model import get_choices
from acutance.nodes.framework.fields import Bypass, Output
from acutance.nodes.jobs.registry import load_node_classes
from acutance.plugins import keywords
from acutance.plugins.keyword_generator import generate_module


@pytest.mark.slow
def test_stack_is_upscaled_as_one_shot():
    frames = np.stack([make_plate(24), make_plate(24)[::-1], 0.8 * make_plate(24)])
    mattes = {"disc": [draw_disc(24, radius) for radius in (6, 8, 10)]}
    shot = acutance.estimate(frames, mattes=mattes)
    expected = [
        acutance.upscale(frame, kernel=shot, mattes={"disc": matte})
        for frame, matte in zip(frames, mattes["disc"], strict=True)
    ]
    assert np.array_equal(acutance.upscale(frames, mattes=mattes), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"), [("upscale", {}), ("degrade", {"kernel": SOFT}), ("clipart", {}), ("halftone", {})]
)
def test_result_has_container_type_of_input(name, settings):
    frames = [np.full((8, 8, 3), level, np.float32) for level in (0.2, 0.6)]
    function = getattr(acutance, name)
    stack = function(np.stack(frames), **settings)
    frame_list = function(frames, **settings)
    assert stack.mean((1, 2, 3)) == pytest.approx([0.2, 0.6], abs=0.01)
    assert isinstance(frame_list, list)
    assert np.array_equal(frame_list, stack)
    assert function(np.stack(frames[:1]), **settings).shape == stack[:1].shape


@pytest.mark.slow
def test_cmyk_stack_keeps_frame_count():
    assert acutance.halftone(np.zeros((2, 8, 8, 4), np.float32), cmyk=True).shape == (2, 16, 16, 4)


@pytest.mark.parametrize("function", [acutance.upscale, acutance.estimate])
def test_matte_count_must_match_frame_count(function):
    with pytest.raises(acutance.AcutanceError, match="has 3 frames for 2"):
        function([draw_icon(8)[0]] * 2, mattes={"disc": [draw_disc(8, 3)] * 3})


def test_keywords_module_is_up_to_date():
    """If this fails, run the commands in the docstring of `keyword_generator.py`."""
    assert ast.unparse(ast.parse(inspect.getsource(keywords))) == ast.unparse(ast.parse(generate_module()))


@pytest.mark.parametrize(
    ("node_name", "function", "keyword_class"),
    [
        ("EstimateKernel", acutance.estimate, keywords.EstimateKeywords),
        ("Upscale", acutance.upscale, keywords.UpscaleKeywords),
        ("Deblur", acutance.deblur, keywords.DeblurKeywords),
        ("Degrade", acutance.degrade, keywords.DegradeKeywords),
        ("ClipArt", acutance.clipart, keywords.ClipArtKeywords),
        ("Halftone", acutance.halftone, keywords.HalftoneKeywords),
    ],
)
def test_keywords_match_node_parameters_and_help(node_name, function, keyword_class):
    fields = [
        field
        for field in load_node_classes()[node_name].get_fields()
        if not (field.is_input or field.has_marker(Bypass) or field.has_marker(Output) or field.name == "kernel")
    ]
    annotations = get_type_hints(keyword_class)
    actual_choices = {name: get_choices(annotation) for name, annotation in annotations.items()}
    assert actual_choices == {field.name: field.choices for field in fields}
    docstring = " ".join(function.__doc__.split())
    for field in fields:
        assert field.value_type not in (bool, float) or annotations[field.name] is field.value_type
        assert f"{field.name}: {field.help[:20]}" in docstring
