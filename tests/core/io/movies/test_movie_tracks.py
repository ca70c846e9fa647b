"""A movie's timing, audio, subtitles, chapters, timecode and rotation."""

from fractions import Fraction
from itertools import pairwise

import av
import numpy as np
import pytest
from clips import (
    convert,
    find_beeps,
    get_rejection,
    join_streams,
    make_numbered_frames,
    make_pan_frames,
    read_clip,
    transcode,
    write_clip,
)
from support import read_header, read_image, resize, write_image

NTSC = Fraction(30000, 1001)
VARIABLE_TIMES = [100, 133, 200, 215, 300, 333, 367, 450, 500, 540, 580, 700, 720]


def assert_audio_in_sync(path, first_index=0):
    """Assert that a beep starts with every fourth source frame. `first_index` is the source index of frame 1."""
    clip = read_clip(path)
    beeps, _ = find_beeps(path)
    assert clip.numbers == list(range(first_index, first_index + len(clip.frames)))
    expected = [float(time) for index, time in enumerate(clip.times, first_index) if index % 4 == 0]
    # Matroska counts in milliseconds.
    assert beeps == pytest.approx(expected, abs=0.0015 if str(path).endswith((".mkv", ".webm")) else 0.0002)


def read_audio_packets(path):
    with av.open(path) as container:
        return [bytes(packet) for packet in container.demux(audio=0)]


@pytest.mark.parametrize("name", ["b.mp4", "b.mov", "b.mkv"])
@pytest.mark.slow
def test_variable_rate_and_start_offset_are_kept_and_audio_is_copied(here, name):
    transcode(write_clip("a.mp4", make_numbered_frames(13), times=VARIABLE_TIMES, audio_codec="aac"), name)
    times = read_clip(name).times
    assert [time - times[0] for time in times] == [Fraction(time - 100, 1000) for time in VARIABLE_TIMES]
    assert read_audio_packets(name) == read_audio_packets("a.mp4")
    assert_audio_in_sync(name)


@pytest.mark.parametrize(
    ("source", "audio_codec", "name"),
    [
        ("a.mov", "pcm_s16le", "b.mov"),
        ("a.mov", "pcm_s16le", "b.mp4"),
        ("a.mp4", "aac", "b.mp4"),
        ("a.mp4", "aac", "b.mxf"),
        ("a.mp4", "aac", "b.webm"),
        ("a.mkv", "flac", "b.mkv"),
    ],
)
@pytest.mark.parametrize(("frames", "first_index", "count"), [("1-14", 0, 14), ("4-10", 3, 7)])
@pytest.mark.slow
def test_audio_is_in_sync_when_copied_converted_or_cut(
    acutance, *, source, audio_codec, name, frames, first_index, count
):
    write_clip(source, make_numbered_frames(14), rate=NTSC, audio_codec=audio_codec)
    convert(acutance, source, name, "--frames", frames)
    assert_audio_in_sync(name, first_index)
    assert find_beeps(name)[1] == pytest.approx(count / NTSC, abs=0.002 if name[2:] in ("mov", "mxf", "mkv") else 0.025)
    assert read_clip(name).rate == NTSC


def test_matroska_timestamps_snap_to_exact_rate(here):
    transcode(write_clip("a.mkv", make_numbered_frames(9), rate=NTSC), "b.mov")
    assert read_clip("b.mov").times == [index / NTSC for index in range(9)]


@pytest.mark.slow
def test_retiming_that_would_desynchronise_audio_is_rejected(acutance):
    write_clip("a.mp4", make_numbered_frames(13), times=VARIABLE_TIMES, audio_codec="aac")
    assert "out of sync" in get_rejection(acutance, "a.mp4", "b.mp4", "--frames", "1-9x2")
    assert "out of sync" in get_rejection(acutance, "a.mp4", "b.mp4", fps=24)
    assert "MXF has one frame rate" in get_rejection(acutance, "a.mp4", "b.mxf")
    convert(acutance, "a.mp4", "b.mp4", "--frames", "1-9x2", fps=24, only_picture=True)
    clip = read_clip("b.mp4")
    assert (clip.numbers, clip.rate, clip.stream_types) == ([0, 2, 4, 6, 8], 24, ["video"])


def add_subtitles_and_chapters(container, _):
    container.metadata["title"] = "Reel 1; a=b"
    spans = (0, 200, "one"), (200, 480, "two")
    container.set_chapters(
        [
            {"id": number, "start": start, "end": end, "time_base": Fraction(1, 1000), "metadata": {"title": title}}
            for number, (start, end, title) in enumerate(spans, 1)
        ]
    )
    stream = container.add_mux_stream("subrip", time_base=Fraction(1, 1000))
    stream.metadata["language"] = "fra"

    def mux_subtitles():
        for start, end, text in (0, 80, "gone"), (100, 240, "déjà"), (300, 460, "last"):
            packet = av.Packet(text.encode())
            packet.stream = stream
            packet.time_base = Fraction(1, 1000)
            packet.pts = packet.dts = start
            packet.duration = end - start
            container.mux(packet)

    return mux_subtitles


def read_subtitles_and_chapters(path):
    with av.open(path) as container:
        (stream,) = container.streams.subtitles
        lines = [
            (
                round(1000 * packet.pts * packet.time_base),
                round(1000 * packet.duration * packet.time_base),
                line.dialogue.decode(),
            )
            for packet in container.demux(stream)
            if packet.size
            for line in packet.decode()
        ]
        chapters = [
            (round(1000 * chapter["start"] * chapter["time_base"]), chapter["metadata"]["title"])
            for chapter in container.chapters()
        ]
        return stream.language, lines, chapters, container.metadata["title"]


@pytest.mark.parametrize("names", [["b.mkv"], ["b.mp4", "c.mov"], ["b.mov", "c.mkv"], ["b.webm"]])
@pytest.mark.slow
def test_subtitles_and_chapters_are_kept_and_cut(acutance, names):
    write_clip("a.mkv", make_numbered_frames(12), prepare=add_subtitles_and_chapters)
    convert(acutance, "a.mkv", names[0], "--frames", "4-10")
    for source, target in pairwise(names):
        convert(acutance, source, target)
        assert "omitted" not in acutance.log and "skipped" not in acutance.log
    lines = [(0, 120, "déjà"), (180, 100, "last")]
    chapters = [(0, "one"), (80, "two")]
    assert read_subtitles_and_chapters(names[-1]) == ("fra", lines, chapters, "Reel 1; a=b")


def test_unsupported_tracks_are_rejected_before_rendering(acutance):
    write_clip("a.mkv", make_numbered_frames(12), prepare=add_subtitles_and_chapters)
    assert ".mxf cannot store" in get_rejection(acutance, "a.mkv", "b.mxf")
    transcode("a.mkv", "b.mxf", only_picture=True)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("b.mp4", {"compression": "prores"}, "no compression 'prores'; it has h264"),
        ("b.mov", {"compression": "prores:5555"}, "no setting '5555'; it has proxy"),
        ("b.mov", {"compression": "h264:99"}, "from 0, the best, to 51"),
        ("b.mov", {"compression": "prores", "depth": "uint16"}, "no depth uint16; it has uint10"),
        ("b.mov", {"depth": "half"}, "no depth half"),
        ("b.mov", {"compression": "dnxhr"}, "cannot encode 48x32"),
        ("b.mov", {"fps": "fast"}, "not a frame rate"),
        ("b.####.mov", {}, "takes no frame number"),
        ("b.avi", {}, "can be read but not written"),
        ("b.png", {}, "2 frames need a name with ####"),
        ("a.mp4", {}, "overwrite an input"),
    ],
)
def test_invalid_settings_are_rejected_before_rendering(acutance, name, settings, cause):
    assert cause in get_rejection(acutance, write_clip("a.mp4", make_numbered_frames(2)), name, **settings)


@pytest.mark.parametrize("name", ["b.mov", "b.mp4", "b.mxf", "b.mkv"])
def test_frame_range_offsets_timecode_and_keeps_rate(acutance, name):
    write_clip(
        "a.mov",
        make_numbered_frames(6),
        rate=NTSC,
        prepare=lambda _, stream: stream.metadata.update(timecode="01:00:59;28"),
    )
    convert(acutance, "a.mov", name, "--frames", "4-6")
    assert (read_clip(name).tags["timecode"], read_clip(name).rate) == ("01:01:00;03", NTSC)


def test_rate_and_timecode_round_trip_through_sequence(acutance):
    write_clip(
        "a.mov",
        make_numbered_frames(3),
        rate=NTSC,
        prepare=lambda _, stream: stream.metadata.update(timecode="10:00:00:29"),
    )
    transcode("a.mov", "b.####.exr", read={"first_frame": 1001})
    assert read_header("b.1002.exr").getattribute("smpte:TimeCode")[0] == 0x10000100
    convert(acutance, "b.####.exr", "c.mov", "--frames", "1002-1003")
    clip = read_clip("c.mov")
    assert (clip.rate, clip.tags["timecode"], clip.numbers) == (NTSC, "10:00:01:00", [1, 2])


def test_sequence_rate_comes_from_fps_then_metadata_then_default(acutance):
    for frame in 1, 2:
        write_image(f"a.{frame}.dpx", np.ones((16, 16, 3)), attributes={"dpx:FrameRate": 25.0})
        write_image(f"a.{frame}.png", np.ones((16, 16, 3)))
    for source, fps, rate in ("dpx", None, 25), ("dpx", 23.976, Fraction(24000, 1001)), ("png", None, 24):
        convert(acutance, f"a.#.{source}", "b.mov", fps=fps)
        assert (read_clip("b.mov").rate, "no frame rate" in acutance.log) == (rate, source == "png")


@pytest.mark.parametrize("degrees", [90, 180, -90])
@pytest.mark.slow
def test_rotation_is_either_tagged_or_applied(here, degrees):
    def set_rotation(_, stream):
        stream.set_display_rotation(degrees)

    write_clip(
        "a.mp4", [make_pan_frames(1)[0][..., [1, 1, 1]]], prepare=set_rotation, sample_aspect_ratio=Fraction(4, 3)
    )
    source_clip = read_clip("a.mp4")
    displayed = np.rot90(source_clip.rgb[0], degrees // 90)
    for name, keeps_rotation in ("b.mov", True), ("b.mkv", True), ("b.mxf", False):
        transcode("a.mp4", name)
        output_clip = read_clip(name)
        assert output_clip.frames[0].rotation == (source_clip.frames[0].rotation if keeps_rotation else 0)
        assert np.abs(output_clip.rgb[0] - (source_clip.rgb[0] if keeps_rotation else displayed).astype(int)).mean() < 2
        assert output_clip.pixel_aspect == (Fraction(4, 3) if keeps_rotation or degrees == 180 else Fraction(3, 4))
    transcode("a.mp4", "b.jpg")
    assert (
        np.abs(255 * read_image("b.jpg") - displayed).mean() < 3
        and read_header("b.jpg").get_int_attribute("Orientation", 1) == 1
    )


@pytest.mark.slow
def test_anamorphic_source_upscales_to_square_pixel_format(acutance):
    write_clip("a.mov", make_pan_frames(1, (36, 48)), sample_aspect_ratio=Fraction(4, 3))
    acutance("upscale", "a.mov", "-o", "b.mov", "--format", "128x", "--kernel", "bicubic")
    clip = read_clip("b.mov")
    assert (clip.rgb[0].shape, clip.pixel_aspect) == ((72, 128, 3), 1)


@pytest.mark.slow
def test_corrupt_audio_is_silenced_and_stays_in_sync(acutance):
    path = write_clip("a.mp4", make_numbered_frames(14), audio_codec="aac")
    packet_bytes = read_audio_packets("a.mp4")[11]
    path.write_bytes(path.read_bytes().replace(packet_bytes, b"\x55" * len(packet_bytes)))
    convert(acutance, "a.mp4", "b.mxf")
    assert "audio stream 1 is corrupt at 0.19 seconds" in acutance.log
    assert_audio_in_sync("b.mxf")


def write_with_audio(path, codec, layout="mono", sample_rate=48_000, *, language=None, edit_packets=None):
    """Write 8 frames and a tone. `edit_packets` may change the list of audio packets before they are muxed."""

    def add_audio(container, _):
        stream = container.add_stream(codec, sample_rate, layout=layout)
        stream.metadata.update({"language": language} if language else {})
        tone = 0.5 * np.sin(2 * np.pi * 100 * np.arange(8 * sample_rate // 25) / sample_rate, dtype=np.float32)
        frame = av.AudioFrame.from_ndarray(np.tile(tone, (av.AudioLayout(layout).nb_channels, 1)), "fltp", layout)
        frame.sample_rate = sample_rate
        frame.pts = 0
        return lambda: container.mux((edit_packets or list)([*stream.encode(frame), *stream.encode(None)]))

    return write_clip(path, make_numbered_frames(8), prepare=add_audio)


def decode_audio(path):
    """Return (channels, samples) and the sample rate."""
    with av.open(str(path)) as container:
        frames = [av.AudioResampler("fltp").resample(frame)[0] for frame in container.decode(audio=0)]
    return np.hstack([frame.to_ndarray() for frame in frames]), frames[0].sample_rate


@pytest.mark.parametrize("name", ["b.mp4", "b.webm"])
@pytest.mark.parametrize(
    ("layout", "sample_rate"), [("FL", 48_000), ("downmix", 48_000), ("stereo", 192_000), ("5.1(side)", 44_100)]
)
@pytest.mark.slow
def test_audio_layout_and_rate_are_converted_at_same_level(here, name, layout, sample_rate):
    transcode(write_with_audio("a.mov", "pcm_s24le", layout, sample_rate), name)
    samples, output_rate = decode_audio(name)
    assert len(samples) == av.AudioLayout(layout).nb_channels
    assert samples.shape[1] / output_rate == pytest.approx(8 / 25, abs=0.025)
    assert samples[:, 2000:12_000].std(1) == pytest.approx(0.5 / np.sqrt(2), rel=0.05)


def test_repeated_audio_timestamp_is_corrected_without_conversion(here):
    def repeat_timestamp(audio_packets):
        audio_packets[7].pts = audio_packets[7].dts = audio_packets[6].pts
        return audio_packets

    transcode(write_with_audio("a.mkv", "ac3", edit_packets=repeat_timestamp), "b.mp4")
    assert read_audio_packets("b.mp4") == read_audio_packets("a.mkv")


def test_audio_layout_change_is_converted_to_widest_layout(here):
    join_streams("a.ts", [write_with_audio("0.ts", "ac3", "stereo"), write_with_audio("1.ts", "ac3", "5.1(side)")])
    transcode("a.ts", "b.mov")
    samples, _ = decode_audio("b.mov")
    assert (samples[:, 4000:12_000].std(1) > 0.2).tolist() == [True, True, False, False, False, False]
    assert (samples[:, 20_000:28_000].std(1) > 0.2).all()


@pytest.mark.parametrize("language", ["eng", "deu", "zho", "fil"])
def test_audio_language_is_kept_in_quicktime(here, language):
    transcode(write_with_audio("a.mp4", "aac", language=language), "b.mov")
    with av.open("b.mov") as container:
        assert container.streams.audio[0].language == language


@pytest.mark.slow
def test_camera_date_subtitles_choose_matroska_and_never_reject_clip(acutance):
    def add_date_overlay(container, _):
        stream = container.add_mux_stream("hdmv_pgs_subtitle")
        packet = av.Packet(bytes.fromhex("16 000b 0030 0020 10 0000 80 00 00 00  80 0000"))
        packet.stream = stream
        packet.time_base = Fraction(1, 90_000)
        packet.pts = packet.dts = 0
        return lambda: container.mux(packet)

    write_clip(
        "a.mts",
        make_numbered_frames(4),
        audio_codec="ac3",
        prepare=add_date_overlay,
        container_options={"mpegts_m2ts_mode": "1"},
    )
    resize(acutance, "a.mts", "out/")
    assert sorted(read_clip("out/a.mkv").stream_types) == ["audio", "subtitle", "video"]
    convert(acutance, "a.mts", "b.mov")
    assert read_clip("b.mov").stream_types == ["video", "audio"] and "date overlay" in acutance.log


@pytest.mark.parametrize("still_suffix", ["exr", "dpx"])
@pytest.mark.parametrize(("rate", "timecode"), [(50, "01:00:00:01"), (60, "01:00:00:59"), (10, "01:00:00:5")])
def test_timecode_at_high_and_low_rates_survives_sequence(here, still_suffix, rate, timecode):
    write_clip(
        "a.mov", make_numbered_frames(2), rate=rate, prepare=lambda _, stream: stream.metadata.update(timecode=timecode)
    )
    transcode("a.mov", f"b.#.{still_suffix}")
    transcode(f"b.#.{still_suffix}", "c.mov")
    assert read_clip("c.mov").tags["timecode"] == timecode


@pytest.mark.parametrize("compression", ["dnxhr", "prores"])
def test_mxf_keeps_pixel_aspect(here, compression):
    write_clip("a.mxf", make_numbered_frames(1, (192, 256)), "mpeg2video", sample_aspect_ratio=Fraction(4, 3))
    transcode("a.mxf", "b.mxf", compression=compression)
    assert read_clip("b.mxf").pixel_aspect == Fraction(4, 3)
