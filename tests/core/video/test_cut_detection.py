"""Cuts and dissolves are found, and nothing else is taken for one."""

import numpy as np
import pytest
from clips import write_clip
from edit_frames import dissolve, make_originals, make_shot
from support import load_photograph, to_uint8

from acutance.core.io.footage import Footage, ReadOptions
from acutance.core.io.sequence import SequencePattern
from acutance.core.plate.model import Plate
from acutance.core.video.cut_search import search_for_shots
from acutance.core.video.thumbnails import make_thumbnail


def search_frames(images, colorspace="display", read_frames=None, *, is_movie=True):
    def read_thumbnail(frame):
        if read_frames is not None:
            read_frames.append(frame)
        return make_thumbnail(Plate.from_pixels(images[frame], colorspace))

    return search_for_shots(range(len(images)), read_thumbnail, lambda _, compute: compute(), is_movie=is_movie)


def list_spans(images, **options):
    return [(span.frames.start, span.frames.stop) for span in search_frames(images, **options).iterate_spans()]


def repeat_shot(name, count):
    """Return `count` frames that pan back and forth."""
    frames = make_shot(name, 12)
    return [frames[min(index % 22, 22 - index % 22)] for index in range(count)]


@pytest.mark.parametrize("gain", [1e-3, 1, 500])
def test_cuts_are_found_at_any_exposure(gain):
    frames = [*make_shot("astronaut", 8), *make_shot("camera", 7), *make_shot("coffee", 4)]
    linear_frames = [gain * (frame / np.float32(255)) ** 2.2 for frame in frames]
    assert list_spans(linear_frames, colorspace="linear") == [(0, 8), (8, 15), (15, 19)]


def test_shared_letterbox_does_not_hide_cut():
    frames = [*make_shot("astronaut", 8), *make_shot("camera", 8)]
    assert list_spans([np.pad(frame, [(14, 14), (0, 0), (0, 0)]) for frame in frames]) == [(0, 8), (8, 16)]


@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize("event", ["flash", "white", "occlusion"])
def test_brief_event_is_no_cut(event, length):
    frames = list(make_shot("astronaut", 12))
    for index in range(5, 5 + length):
        replacements = {
            "flash": to_uint8(frames[index] / 60),
            "white": np.full_like(frames[0], 255),
            "occlusion": make_shot("camera", 12)[index],
        }
        frames[index] = replacements[event]
    assert list_spans(frames) == [(0, 12)]


@pytest.mark.parametrize("hold_length", [1, 2])
def test_whip_pan_is_no_cut(hold_length):
    scene = to_uint8(load_photograph(512)[200:264])
    offsets = np.cumsum([0, 1, 1, 1, 4, 20, 60, 80, 80, 80, 60, 20, 4, 1, 1, 1]).repeat(hold_length)
    assert list_spans([scene[:, offset : offset + 64] for offset in offsets]) == [(0, len(offsets))]


def test_dissolve_is_an_overlap():
    (_, stop), (start, _) = list_spans(dissolve(repeat_shot("astronaut", 30), repeat_shot("camera", 30), 10))
    assert (start, stop) == pytest.approx((20, 30), abs=2)


def test_fade_through_black_is_a_cut():
    gains = np.linspace(1, 0, 6)
    outgoing = [to_uint8(frame / 255 * gain) for frame, gain in zip(make_shot("astronaut", 6), gains, strict=True)]
    incoming = [to_uint8(frame / 255 * gain) for frame, gain in zip(make_shot("camera", 6), gains[::-1], strict=True)]
    assert list_spans([*outgoing, *incoming]) == [(0, 6), (6, 12)]


@pytest.mark.slow
def test_long_sequence_is_only_sampled_unless_it_has_a_cut():
    frames = repeat_shot("astronaut", 1000)
    read_frames = []
    assert list_spans(frames, read_frames=read_frames, is_movie=False) == [(0, 1000)]
    assert len(read_frames) <= 24
    assert list_spans([*frames[:70], *repeat_shot("camera", 30)], is_movie=False) == [(0, 70), (70, 100)]


@pytest.mark.slow
def test_one_frame_of_long_edit_searches_one_block():
    frames = [*repeat_shot("astronaut", 64), *repeat_shot("camera", 64)] * 100
    read_frames = []
    shots = search_frames(frames, read_frames=read_frames)
    assert shots.find_span(5000).frames == range(4992, 5056)
    assert len(read_frames) < 800
    # This cut is the first frame of the next block.
    assert [shots.find_span(frame).frames for frame in (5119, 5120)] == [range(5056, 5120), range(5120, 5184)]


@pytest.mark.slow
def test_each_shot_has_its_own_scan_type(here):
    fields = [to_uint8(frame) for frame in make_originals("astronaut", 20)]
    interlaced = [frame.copy() for frame in fields[::2]]
    for frame, second_field in zip(interlaced, fields[1::2], strict=True):
        frame[1::2] = second_field[1::2]
    progressive = [to_uint8(frame) for frame in make_originals("camera", 30)]
    path = write_clip("edit.mkv", [*progressive, *interlaced], "ffv1", "bgr0")
    footage = Footage(SequencePattern.find(here / path), ReadOptions())
    assert [footage.get_scan(frame).scan_type for frame in (30, 31)] == ["progressive", "interlaced"]
    assert np.array_equal(to_uint8(footage.read_frame(15).parts[0].pixels()), progressive[14])
