"""The cost of movies: the codecs' fraction of a frame's time, their loss of detail, and memory use on a long clip."""

import time
from fractions import Fraction

import numpy as np
from clips import write_clip
from common import measure_command, print_row
from inputs import make_mosaic
from support import to_uint8, write_image

from acutance.core.io.movies.codecs import CODECS
from acutance.core.io.movies.reader import Movie
from acutance.core.io.movies.writer import MovieContents, MovieWriteOptions, MovieWriter
from acutance.core.system.threads import set_thread_count
from acutance.core.video.timing import Timeline
from acutance.nodes.framework.evaluator import Evaluator
from acutance.nodes.framework.request import Request
from acutance.nodes.internal.array_source import ArraySource
from acutance.nodes.jobs.batch import Batch
from acutance.nodes.jobs.job import Job
from acutance.nodes.read import Read
from acutance.nodes.sinks.chunk_assembler import ChunkAssembler
from acutance.nodes.upscale.node import Upscale
from acutance.nodes.write import Write

FRAME_COUNT = 6
# In encoded values. Grain dominates a codec's time.
GRAIN_DEVIATION = 0.008
REC_709_LUMA_WEIGHTS = np.array([0.2126, 0.7152, 0.0722])


def measure_cpu_time(function, *arguments):
    """Call `function`, and return the CPU seconds of all threads and its result."""
    start_time = time.process_time()
    result = function(*arguments)
    return time.process_time() - start_time, result


def make_grainy_pan(image, frame_count):
    rng = np.random.default_rng(0)
    return [
        to_uint8(np.roll(image, index, 1) + rng.normal(0, GRAIN_DEVIATION, (*image.shape[:2], 1)))
        for index in range(frame_count)
    ]


def time_codecs(options):
    """Print CPU seconds for each HD frame that is upscaled to UHD, on one thread."""
    set_thread_count(1)
    directory = options.temporary_directory
    frames = make_grainy_pan(make_mosaic(options, 1920, 1080), FRAME_COUNT)
    print_row("ProRes", "read", "upscale", "encode", "join and read back", "added to the upscale, %")
    for name, profile, pixel_format in ("422 HQ", "3", "yuv422p10le"), ("4444", "4", "yuv444p10le"):
        path = write_clip(directory / "hd.mov", frames, "prores", pixel_format, options={"profile": profile})
        Movie(path).read_frame(1)
        read_seconds, (movie, plates) = measure_cpu_time(_read_movie, path)
        # A single frame with a cached kernel estimate is the cheapest upscale.
        evaluator = Evaluator()
        request = Request(Upscale(source=ArraySource(plates={1: plates[0]})), 1)
        evaluator.render(request)
        evaluator.release_resources()
        upscale_seconds, upscaled = measure_cpu_time(evaluator.render, request)

        contents = MovieContents(upscaled, Timeline.from_rate(FRAME_COUNT, Fraction(25)), movie)
        writer = MovieWriter.create(directory / "uhd.mov", contents, MovieWriteOptions())
        assembler = ChunkAssembler(writer, range(FRAME_COUNT), str)
        encode_seconds, _ = measure_cpu_time(_encode_chunk, assembler, upscaled)
        join_seconds, _ = measure_cpu_time(assembler.join)
        costs = [seconds / FRAME_COUNT for seconds in (read_seconds, encode_seconds, join_seconds)]
        print_row(name, costs[0], upscale_seconds, *costs[1:], 100 * sum(costs) / upscale_seconds)


def _read_movie(path):
    movie = Movie(path)
    return movie, [movie.read_frame(frame) for frame in movie.frames if movie.compute_fingerprint(frame)]


def _encode_chunk(assembler, plate):
    for frame in range(FRAME_COUNT):
        assembler.add_frame(plate, frame, str(frame))
    assembler.close_chunk()


def score_codecs(options):
    """Print the quality and size of each codec's defaults, on a grainy pan from 16-bit stills."""
    directory = options.temporary_directory
    rng = np.random.default_rng(0)
    scene = make_mosaic(options, 640 + 3 * FRAME_COUNT, 360)
    frames = [
        scene[:, 3 * index : 3 * index + 640] + rng.normal(0, GRAIN_DEVIATION, (360, 640, 1))
        for index in range(FRAME_COUNT)
    ]
    for index, frame in enumerate(frames):
        write_image(directory / f"{index}.png", frame, "uint16")
    print_row("codec", "luma PSNR, dB", "bits per pixel")
    for codec in CODECS:
        path = directory / ("out.mov" if codec == "dnxhr" else "out.mkv")
        Batch().run([Job([Write(source=Read(file=directory / "#.png"), file=path, compression=codec, fps="25")])])
        movie = Movie(path, first_frame=0)
        errors = [
            (movie.read_frame(index).parts[0].pixels() - frames[index].clip(0, 1)) @ REC_709_LUMA_WEIGHTS
            for index in movie.frames
        ]
        bits_per_pixel = 8 * path.stat().st_size / (640 * 360 * FRAME_COUNT)
        print_row(codec, -10 * np.log10(np.mean(np.square(errors))), bits_per_pixel)


def measure_memory(options):
    """Print the time and peak memory of upscaling an H.264 clip with audio to the same codec."""
    directory = options.temporary_directory
    print_row("96x64 frames", "seconds", "peak MiB")
    for frame_count in 200, 2000:
        frames = make_grainy_pan(make_mosaic(options, 96, 64), frame_count)
        path = write_clip(directory / f"{frame_count}.mp4", frames, options={}, audio_codec="aac")
        seconds, peak_gib = measure_command("upscale", path, "-o", f"{directory}/out/", "--threads", 1)
        print_row(str(frame_count), seconds, 1024 * peak_gib)
