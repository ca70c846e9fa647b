"""`denoise` beside OpenCV's non-local means and FFmpeg's hqdn3d, and the accuracy of the measured grain."""

import itertools
import os
import shutil
import subprocess
import time

import cv2
import numpy as np
from common import HELD_OUT_SEED, load_photographs, print_row
from grainy_plates import GRAIN_TYPES, add_grain, make_pan
from inputs import make_mosaic
from support import to_uint8

import acutance
from acutance.core.blind.grain.alignment import EncodedImage
from acutance.core.blind.grain.measurement import GrainSampler

# In pixels. Clips are halved, which removes most of their own noise, and then cropped to this.
_MAX_HEIGHT = 128
_MAX_WIDTH = 192
_FRAME_COUNT = 7
# The ratio between the settings that the search tries, and then the ratio of its second pass.
_SEARCH_FACTORS = 2, 2**0.5


def _load_clips(options):
    """Return (frames, h, w, 3) clean clips: those of `--clips`, or else pans over photographs."""
    if options.clip_directory:
        clips = [load_photographs(path)[:_FRAME_COUNT] for path in sorted(options.clip_directory.iterdir())]
        clips = [
            np.array([cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for frame in clip])
            for clip in clips
        ]
    else:
        clips = [make_pan(image, _FRAME_COUNT) for image in load_photographs(options.image_directory)]
    corners = [((clip.shape[1] - _MAX_HEIGHT) // 2, (clip.shape[2] - _MAX_WIDTH) // 2) for clip in clips]
    return [
        clip[:, max(top, 0) :, max(left, 0) :][:, :_MAX_HEIGHT, :_MAX_WIDTH]
        for clip, (top, left) in zip(clips, corners, strict=True)
    ]


def _run_hqdn3d(frames, *strengths):
    """Return the middle one of uint8 `frames` from hqdn3d, in 16-bit 4:4:4 so that conversion loses nothing."""
    height, width = frames.shape[1:3]
    filters = f"format=yuv444p16,hqdn3d={':'.join(map(str, strengths))}"
    command = [_find_ffmpeg(), "-v", "error", "-filter_threads", "1", "-f", "rawvideo", "-pix_fmt", "rgb48le"]
    command += ["-s", f"{width}x{height}", "-i", "-", "-vf", filters, "-f", "rawvideo", "-pix_fmt", "rgb48le", "-"]
    # The filter is causal, so later frames cannot affect the middle one.
    stream = frames[: len(frames) // 2 + 1]
    output = subprocess.run(command, input=(stream.astype("<u2") * 257).tobytes(), capture_output=True, check=True)
    return np.frombuffer(output.stdout, "<u2").reshape(-1, height, width, 3)[-1] / 65535


def _find_ffmpeg():
    return os.environ.get("FFMPEG") or shutil.which("ffmpeg")


def _run_non_local_means(frames, luma_strength, colour_strength, template_radius, search_radius):
    """Return the middle one of uint8 `frames` from OpenCV's non-local means over all of them."""
    images = [np.ascontiguousarray(frame[..., ::-1]) for frame in frames]
    middle = len(images) // 2
    frame_count = 2 * min(middle, len(images) - middle - 1) + 1
    sizes = (2 * round(radius) + 1 for radius in (template_radius, search_radius))
    result = cv2.fastNlMeansDenoisingColoredMulti(
        images, middle, frame_count, None, luma_strength, colour_strength, *sizes
    )
    return result[..., ::-1] / 255


def _search_settings(score, settings):
    """Return the settings with the highest `score` that coordinate ascent finds from `settings`."""
    scores = {settings: score(settings)}
    for factor, index in itertools.product(_SEARCH_FACTORS, range(len(settings))):
        for step in factor, 1 / factor:
            while (
                trial := (*settings[:index], round(settings[index] * step, 1), *settings[index + 1 :])
            ) not in scores:
                scores[trial] = score(trial)
                if scores[trial] <= scores[settings] + 0.003:
                    break
                settings = trial
    return settings


def _make_cases(clips, grain_type):
    """Return the uint8 grainy frames and the clean middle frame of each of `clips`."""
    return [
        (to_uint8(add_grain(clip, grain_type, HELD_OUT_SEED + index)), clip[len(clip) // 2])
        for index, clip in enumerate(clips)
    ]


def _compute_gain(cases, denoise_middle_frame, *settings):
    """Return the mean RGB dB of `denoise_middle_frame(shot, *settings)` over the grainy frame."""
    gains = []
    for shot, clean in cases:
        images = shot[len(shot) // 2] / 255, denoise_middle_frame(shot, *settings).clip(0, 1)
        grainy_error, denoised_error = (np.square(image - clean).mean() for image in images)
        gains.append(10 * np.log10(grainy_error / denoised_error))
    return np.mean(gains)


def _score_peer(cases, denoise_middle_frame, initial_settings):
    """Return a table cell with a peer's gain and settings. They are searched for on every second case."""
    settings = _search_settings(lambda trial: _compute_gain(cases[::2], denoise_middle_frame, *trial), initial_settings)
    return f"{_compute_gain(cases, denoise_middle_frame, *settings):.2f} at {settings}"


def _score_peers(cases):
    hqdn3d = _score_peer(cases, _run_hqdn3d, (8, 16, 8, 16)) if _find_ffmpeg() else "no ffmpeg"
    return _score_peer(cases, _run_non_local_means, (4, 6, 2, 2)), hqdn3d


def _score_denoise(cases, weights):
    """Return the gains of `denoise` on each shot, and on its middle frame as a still."""
    return (
        _compute_gain(cases, lambda shot: acutance.denoise(shot, weights=weights)[len(shot) // 2]),
        _compute_gain(cases, lambda shot: acutance.denoise(shot[len(shot) // 2], weights=weights)),
    )


def score_denoisers(options):
    """Print RGB dB over the grainy plate. hqdn3d needs a GPL `ffmpeg` on the PATH, or in the variable FFMPEG."""
    clips = _load_clips(options)
    print_row("grain", "denoise", "denoise, as a still", "non-local means", "hqdn3d")
    for grain_type in GRAIN_TYPES:
        cases = _make_cases(clips, grain_type)
        print_row(grain_type, *_score_denoise(cases, options.weights), *_score_peers(cases))


def score_measurement(options):
    """Print the measured deviation over the true one, as quantiles over images and channels."""
    stills = [make_pan(image, 1) for image in load_photographs(options.image_directory)]
    print_row("grain", "source", "10%", "median", "90%")
    for grain_type, (name, clips) in itertools.product(
        GRAIN_TYPES, [("pairs", _load_clips(options)), ("stills", stills)]
    ):
        ratios = []
        for index, clip in enumerate(clips):
            grainy = to_uint8(add_grain(clip[:2], grain_type, HELD_OUT_SEED + index)) / np.float32(255)
            sampler = GrainSampler()
            sampler.add_frame(*map(EncodedImage, grainy))
            deviations = sampler.fit_grain().compute_deviations(clip[0].transpose(2, 0, 1))
            ratios.append(np.sqrt(np.square(deviations).mean((1, 2))) / (grainy[0] - clip[0]).std((0, 1)))
        print_row(grain_type, name, *np.quantile(ratios, (0.1, 0.5, 0.9)))


def time_hd_frame(options):
    """Print the CPU seconds for each frame of a four-frame HD pan, with its analysis."""
    mosaic = make_mosaic(options, 1930, 1080)
    shot = to_uint8(add_grain(np.array([mosaic[:, 3 * index :][:, :1920] for index in range(4)]), "digital"))
    print_row("function", "CPU seconds a frame")
    for function in acutance.denoise, acutance.upscale:
        # Loads the networks and the compiled code.
        function(shot[:2, :128, :128])
        start = time.process_time()
        function(shot)
        print_row(function.__name__, (time.process_time() - start) / len(shot))
