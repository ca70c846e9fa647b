"""Cuts from EDL and OpenTimelineIO files. These need the `otio` extra."""

from pathlib import Path

import pytest

from acutance.core.errors import AcutanceError
from acutance.core.io.edit_lists import read_transitions

otio = pytest.importorskip("opentimelineio")

EDL = """\
TITLE: reel one
FCM: NON-DROP FRAME

001  A001     V     C        10:00:00:00 10:00:01:00 01:00:00:00 01:00:01:00
* FROM CLIP NAME: café
002  A002     V     C        11:00:00:00 11:00:01:00 01:00:01:00 01:00:02:00
003  A002     V     C        11:00:01:00 11:00:01:00 01:00:02:00 01:00:02:00
003  A003     V     D    010 12:00:00:00 12:00:02:00 01:00:02:00 01:00:04:00
004  A004     A     C        13:00:00:00 13:00:00:07 01:00:00:05 01:00:00:12
"""
EXPECTED = [(1001, 0), (1025, 0), (1049, 10), (1097, 0)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_edl_gives_video_cuts_and_dissolves(tmp_path, encoding, newline):
    path = Path(tmp_path, "CUT.EDL")
    path.write_text(EDL, encoding, newline=newline)
    assert read_transitions(path, 1001, 24) == EXPECTED


def test_otio_file_needs_no_rate(tmp_path):
    path = Path(tmp_path, "cut.otio")
    otio.adapters.write_to_file(otio.adapters.read_from_string(EDL, "cmx_3600", rate=24), str(path))
    assert read_transitions(path, 1001, None) == EXPECTED


@pytest.mark.parametrize(("text", "rate", "message"), [(EDL, None, "no frame rate"), ("notes", 24, "not a timeline")])
def test_unusable_edl_is_rejected(tmp_path, text, rate, message):
    path = Path(tmp_path, "cut.edl")
    path.write_text(text, "utf-8")
    with pytest.raises(AcutanceError, match=message):
        read_transitions(path, 1, rate)
