"""Timecode arithmetic and frame rate parsing."""

from fractions import Fraction

import OpenImageIO as oiio

from acutance.core.video.timing import Timecode, parse_rate

NTSC = Fraction(30000, 1001)


def test_drop_frame_timecode_skips_smpte_frame_numbers():
    labels = [
        f"00:{minute:02d}:{second:02d};{frame:02d}"
        for minute in range(21)
        for second in range(60)
        for frame in range(30)
        if second or frame > 1 or minute % 10 == 0
    ]
    assert [str(Timecode(count, 30, is_drop_frame=True)) for count in range(len(labels))] == labels
    assert all(Timecode.parse(label, NTSC).frame_count == count for count, label in list(enumerate(labels))[::97])


def test_packed_timecode_round_trips_at_50_fps():
    header = oiio.ImageSpec()
    header.attribute("smpte:TimeCode", oiio.TypeTimeCode, (Timecode.parse("01:02:03:48", Fraction(50)).pack(), 0))
    assert str(Timecode.from_header(header, Fraction(50))) == "01:02:03:48"


def test_parse_rate_recognises_ntsc_decimals():
    assert [parse_rate(text) for text in ("29.97", "24.0", "12.5", "1.0")] == [NTSC, 24, 12.5, 1]
