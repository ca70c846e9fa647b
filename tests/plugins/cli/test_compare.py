"""`acutance compare`: its facts, its images, and its page in a browser."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import PyOpenColorIO as ocio
import pytest
from clips import make_pan_frames, write_clip
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio
from support import SOFT, downsample_through_kernel, load_photograph, read_image, write_image, write_shot

from acutance import Shot

pytestmark = pytest.mark.slow

MARKUP_NAME = "<img src=x onerror=alert(1)><!--<script>&amp;{x}"


def read_page_report(path="compare.html"):
    (text,) = re.findall(r'id="report">(.*?)</script>', Path(path).read_text(encoding="utf-8"))
    return json.loads(text)


def decode_image(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB")) / 255


def extract_crop(image, crop):
    return image[2 * crop["y"] :, 2 * crop["x"] :][: 2 * crop["height"], : 2 * crop["width"]]


def write_pair(name="a.png"):
    original = load_photograph(96)
    write_image(f"originals/{name}", original)
    write_image(f"in/{name}", downsample_through_kernel(original, SOFT))


def test_crops_have_pixels_of_job(acutance):
    scene = load_photograph(512, "camera")[40:88]
    for frame in 1, 2, 3:
        write_image(f"in.{frame}.png", np.hstack([scene, scene[:, ::-1]])[:, frame : frame + 496])
    acutance("compare", "in.#.png")
    acutance("upscale", "in.#.png", "-o", "out/", "--frames", 2)
    report = read_page_report()
    assert report["settings"][0]["bytes"] == pytest.approx(3 * Path("out/in.2.png").stat().st_size, rel=0.3)
    (shot,) = report["shots"]
    assert [crop["frames"] for crop in shot["crops"]][:2] == [[1, 2, 3], [2]]
    for crop, images in zip(shot["crops"], shot["results"][0]["images"], strict=True):
        expected = extract_crop(read_image("out/in.2.png"), crop)
        result, lanczos = (decode_image(images[name][crop["frames"].index(2)]) for name in ("result", "lanczos"))
        assert np.abs(result - expected).mean() < min(0.5 / 255, np.abs(lanczos - expected).mean() / 4)


def test_scores_match_those_of_rendered_file(acutance):
    write_pair()
    arguments = "in", "--reference", "originals", "--json", "--variant", "mix=0", "--variant", "scale=1.5"
    report = json.loads(acutance("compare", *arguments))
    assert not Path("compare.html").exists()
    scores, lanczos_scores, other_size_scores = (result["scores"] for result in report["shots"][0]["results"])
    acutance("upscale", "in/a.png", "-o", "out.png", "--depth", "uint16")
    expected = peak_signal_noise_ratio(read_image("originals/a.png"), read_image("out.png"))
    assert scores["psnr"] == pytest.approx(expected, abs=0.01)
    assert scores["psnr"] > scores["lanczos_psnr"] == lanczos_scores["psnr"]
    assert scores["ssim"] > scores["lanczos_ssim"] == lanczos_scores["ssim"]
    assert other_size_scores is None


def test_linear_plate_is_shown_through_view(acutance):
    write_image("in.exr", np.full((16, 16, 3), 4.0))
    acutance("compare", "in.exr")
    report = read_page_report()
    config = ocio.Config.CreateFromFile("ocio://studio-config-latest")
    transform = ocio.DisplayViewTransform("lin_rec709_scene", report["ocio_display"], report["ocio_view"])
    expected = config.getProcessor(transform).getDefaultCPUProcessor().applyRGB([4.0] * 3)
    (shot,) = report["shots"]
    assert max(expected) < 0.97
    assert decode_image(shot["results"][0]["images"][0]["result"][0])[8, 8] == pytest.approx(expected, abs=1 / 255)
    assert "neutral kernel" in shot["warnings"][0]


def test_edit_has_each_shot_and_forecast_of_its_size(acutance):
    other_shot = [(255 * load_photograph(80, "gravel")[:48, x : x + 64]).astype(np.uint8) for x in range(7)]
    write_clip("edit.mp4", make_pan_frames(7) + other_shot, options={"crf": "18"})
    arguments = "edit.mp4", "--neighbours", 0
    report = json.loads(acutance("compare", *arguments, "--json"))
    assert [(shot["first_frame"], shot["last_frame"]) for shot in report["shots"]] == [(1, 7), (8, 14)]
    acutance("upscale", *arguments, "-o", "out/")
    byte_count = sum(path.stat().st_size for path in Path("out").rglob("*.*"))
    (forecast,) = report["settings"]
    assert (forecast["frame_count"], forecast["bytes"]) == (14, pytest.approx(byte_count, rel=0.3))


def test_shots_in_parallel_have_same_report_and_kernels_as_job(acutance):
    other_shot = [(255 * load_photograph(80, "gravel")[:48, x : x + 64]).astype(np.uint8) for x in range(4)]
    write_clip("edit.mp4", make_pan_frames(4) + other_shot, options={"crf": "18"})
    arguments = "edit.mp4", "--cuts", 5
    serial, parallel = (
        json.loads(acutance("compare", *arguments, "--neighbours", 0, "--json", "--threads", count)) for count in (1, 2)
    )
    assert parallel["shots"] == serial["shots"]
    acutance("estimate", *arguments, "-o", "edit.yaml")
    expected = [str(shot.kernel) for shot in Shot.load("edit.yaml").shots]
    assert [shot["results"][0]["regions"][0]["kernel"] for shot in parallel["shots"]] == expected


def test_warning_stays_with_its_shot(acutance):
    write_pair()
    write_image("in/flat.png", np.full((48, 48, 3), 0.5))
    report = json.loads(acutance("compare", "in", "--json", "--threads", 2))
    assert ["neutral kernel" in " ".join(shot["warnings"]) for shot in report["shots"]] == [False, True]
    assert report["warnings"] == []


def test_corrupt_input_is_listed_and_others_are_compared(acutance):
    write_pair()
    write_image("in/b.exr", load_photograph(64))
    Path("in/b.exr").write_bytes(Path("in/b.exr").read_bytes()[:2000])
    assert acutance.get_exit_code("compare", "in", "--keep-going") == 1
    report = read_page_report()
    assert [shot["file"] for shot in report["shots"]] == ["in/a.png"]
    assert "b.exr" in report["failures"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "in/a.png"], "must end in .html"),
        (["--variant", "sharpnes=1"], "the nearest is 'sharpness'"),
        (["--variant", "mix=2"], "the variant 'mix=2': mix should be less than or equal to 1"),
        (["--variant", "mix"], "takes each NAME=VALUE once"),
        (["--reference", "in/a.png"], "is 48x48, and the result is 96x96"),
        (["--crop", "1,2"], "is not x,y,width,height"),
        ([f"--variant=mix={index / 200}" for index in range(200)], "limited to 200"),
    ],
)
def test_invalid_option_is_rejected(acutance, options, message):
    write_pair()
    assert message in acutance.get_error("compare", "in/a.png", *options)


@pytest.fixture
def browser_page():
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (executable := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_api.sync_playwright() as playwright:
        # Chromium would otherwise look up its own update servers.
        browser = playwright.chromium.launch(executable_path=executable, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        yield browser.new_page(offline=True)


def read_canvas(page):
    page.wait_for_selector("figcaption span:not(:empty)")
    return decode_image(page.locator("canvas").first.evaluate("canvas => canvas.toDataURL()"))


def test_page_works_offline_and_keeps_names_as_text(acutance, browser_page):
    write_shot(MARKUP_NAME.replace("{x}", "{{x}}") + ".{}.exr", [1, 2, 3], 32)
    acutance("compare", f"{MARKUP_NAME}.#.exr", "--variant", "mix=0.5")
    images = read_page_report()["shots"][0]["results"][0]["images"][0]
    page = browser_page
    urls, errors = [], []
    page.on("request", lambda request: urls.append(request.url))
    for event in "pageerror", "console", "dialog":
        page.on(event, lambda error: errors.append(error))
    page.goto(Path("compare.html").absolute().as_uri())
    assert page.locator("h2").all_text_contents() == [f"1. {MARKUP_NAME}.#.exr, frames 1-3"]
    assert page.locator("figcaption b").all_text_contents() == ["as given", "mix=0.5"]

    factor = len(read_canvas(page)) // 64
    for wipe, name in ("1", "lanczos"), ("0", "result"):
        page.fill("#wipe", wipe)
        assert np.array_equal(read_canvas(page)[::factor, ::factor], decode_image(images[name][1]))
    page.select_option("#zoom", label="2x")
    assert np.array_equal(
        read_canvas(page)[:: 2 * factor, :: 2 * factor], decode_image(images["result"][1])[16:48, 16:48]
    )
    page.locator("canvas").first.click()
    assert float(page.input_value("#wipe")) == pytest.approx(0.5, abs=0.02)
    page.check("#loop")
    page.wait_for_selector("figcaption :text('frame 3')")
    assert [url for url in urls if not url.startswith("data:")] == [page.url]
    assert errors == []
