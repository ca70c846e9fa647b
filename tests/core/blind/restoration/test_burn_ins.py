import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from support import (
    SOFT,
    compute_psnr,
    downsample_by_box,
    downsample_through_kernel,
    load_photograph,
    resize_with_lanczos,
    to_uint8,
)

import acutance as api


@pytest.mark.slow
def test_subtitle_does_not_bias_kernel_or_ring():
    layer = Image.new("RGBA", (384, 384))
    ImageDraw.Draw(layer).text(
        (40, 330), "Where were you?", "white", ImageFont.load_default(28), stroke_width=2, stroke_fill="black"
    )
    subtitle = np.asarray(layer, np.float32) / 255
    alpha = subtitle[..., 3:]
    colour = subtitle[..., :3] * alpha
    scene = load_photograph(384)
    clean_plate = downsample_through_kernel(scene, SOFT)
    source = to_uint8(clean_plate * (1 - downsample_by_box(alpha)) + downsample_by_box(colour))
    ground_truth = scene * (1 - alpha) + colour

    def score_area(image, area):
        return compute_psnr(image[area], ground_truth[area])

    result = api.upscale(source)
    scene_area = np.s_[:300]
    text_area = np.s_[324:372, 30:260]
    assert score_area(result, scene_area) > score_area(api.upscale(to_uint8(clean_plate)), scene_area) - 0.5
    assert score_area(result, text_area) > score_area(resize_with_lanczos(source / 255), text_area)
