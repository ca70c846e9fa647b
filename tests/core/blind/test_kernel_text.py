import pytest
from camera_plates import SHARPENED, assert_close
from support import make_plate, read_image, write_image

import acutance as api
from acutance import Shot


@pytest.mark.slow
def test_sharpening_kernel_is_equivalent_as_text_taps_and_shot_file(acutance):
    write_image("in.exr", make_plate(kernel=SHARPENED))
    write_image("taps.exr", SHARPENED.taps())
    Shot.of(SHARPENED).save("shot.yaml")
    for index, kernel in enumerate(["Disk: 0.8 + Sharpen: 1.6, 2.2", str(SHARPENED), "taps.exr", "shot.yaml"]):
        acutance("upscale", "in.exr", "-o", f"{index}.exr", "--kernel", kernel)
        assert_close(read_image(f"{index}.exr"), read_image("0.exr"), absolute=1e-3)


@pytest.mark.parametrize("mask", ["-1", "11", "1,0", "1,2,3", "", "much"])
def test_invalid_unsharp_mask_is_rejected(mask):
    with pytest.raises(api.AcutanceError, match="such as"):
        api.upscale(make_plate(8), kernel=f"disk:1+sharpen:{mask}")
