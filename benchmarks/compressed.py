"""`upscale` on compressed shots, with and without the repair, and keys pulled from 4:2:0 green screens."""

import numpy as np
from common import compute_luma_psnr, load_photographs, print_row
from compressed_plates import compress_plates, compute_key_error, pan_over, place_over_green_screen, record_plates
from support import resize_with_lanczos
from validation import read_clips

import acutance

_FRAME_COUNT = 7
# In pixels of the original.
_PAN_SIZE = 256
_CODECS = {
    "H.264, CRF 23": ("libx264", {"crf": 23}),
    "H.264, CRF 28": ("libx264", {"crf": 28}),
    "H.264, CRF 33": ("libx264", {"crf": 33}),
    "H.265, CRF 28": ("libx265", {"crf": 28, "x265-params": "log-level=none"}),
    "MPEG-2, quantiser 10": ("mpeg2video", {"qmin": 10, "qmax": 10}),
}
_SCREEN_CODECS = {"4:2:0 alone": (None, {}), "H.264, CRF 18": ("libx264", {"crf": 18})}


def _upscale_three_ways(originals, codec, options, weights):
    """Return the middle frame by Lanczos, without the repair and by default, and whether the codec was detected."""
    plates = compress_plates(record_plates(originals), codec, **options)
    shot = acutance.estimate(plates, weights=weights)
    results = [
        acutance.upscale(plates, kernel=shot, deblock=deblock, weights=weights)[len(plates) // 2]
        for deblock in ("none", "auto")
    ]
    return [resize_with_lanczos(plates[len(plates) // 2] / 255), *results], bool(shot.compression)


def _compute_chroma_error(result, original):
    error = result - original
    return (error - error.mean(2, keepdims=True)).std()


def score_codecs(options):
    """Score the clips in `--clips`, or else pans over the photographs."""
    clips = read_clips(options.clip_directory) or [
        pan_over(image, _FRAME_COUNT, _PAN_SIZE) for image in load_photographs(options.image_directory)
    ]
    print_row("codec", "detected", "unrepaired, dB over Lanczos", "default", "worst", "chroma error over Lanczos's")
    for name, (codec, codec_options) in _CODECS.items():
        rows = []
        for originals in clips:
            results, is_detected = _upscale_three_ways(originals, codec, codec_options, options.weights)
            original = originals[len(originals) // 2]
            baseline, *scores = (compute_luma_psnr(result, original) for result in results)
            chroma_errors = [_compute_chroma_error(result, original) for result in results[::2]]
            rows.append([is_detected, *np.subtract(scores, baseline), *chroma_errors])
        detected, unrepaired, default, baseline_chroma, chroma = np.transpose(rows)
        chroma_ratio = chroma.sum() / baseline_chroma.sum()
        print_row(name, detected.mean(), unrepaired.mean(), default.mean(), default.min(), chroma_ratio)


def score_keys(options):
    """Print the error of a colour-difference key, against the key of the original."""
    photographs = load_photographs(options.image_directory)
    screens = [place_over_green_screen(image[:288, :288], seed) for seed, image in enumerate(photographs)]
    print_row("codec", "detected", "Lanczos", "unrepaired", "default")
    for name, (codec, codec_options) in _SCREEN_CODECS.items():
        rows = []
        for screen in screens:
            originals = pan_over(screen, 3, _PAN_SIZE)
            results, is_detected = _upscale_three_ways(originals, codec, codec_options, options.weights)
            rows.append([is_detected, *(compute_key_error(result, originals[1]) for result in results)])
        print_row(name, *np.mean(rows, 0))
