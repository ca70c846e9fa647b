from pathlib import Path

import numpy as np
import pytest
from support import load_photograph, write_image

from acutance.training.drawings import read_drawings, recolour_stroked_drawing
from acutance.training.prints import PrintLibrary

pytestmark = pytest.mark.slow


def test_stroked_drawing_gets_thinner_dark_strokes(here):
    Path("square.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 48 48">'
        '<path fill="#2f88ff" stroke="#000" stroke-width="8" d="M8 8H40V40H8Z"/></svg>'
    )
    (drawing,) = read_drawings([Path()])
    recoloured = recolour_stroked_drawing(drawing, np.random.default_rng(0))
    row = drawing.labels[len(drawing.labels) // 2]
    is_stroke = (drawing.palette[row] == [0, 0, 0, 1]).all(1)
    assert drawing.is_stroked
    assert 1 / 70 < is_stroke.mean() / 2 < 1 / 17
    assert recoloured.palette[row[is_stroke], :3].max() < 0.45


def test_real_scans_are_drawn_with_unknown_period_and_known_kernel(here):
    for name, image in ("photographs", load_photograph(128)), ("scans", load_photograph(128, "camera")):
        Path(name).mkdir()
        write_image(f"{name}/page.png", image)
    library = PrintLibrary([Path("photographs"), Path("scans")])
    rng = np.random.default_rng(0)
    measurements = np.array([library.draw_scan_pair(rng).measurements.numpy() for _ in range(10)])
    assert 0 < np.isnan(measurements[:, 0]).sum() < 10
    assert np.isfinite(measurements[:, 2:]).all()
