"""H.264 in which each field is a packet (PAFF), as AVCHD cameras write it. No encoder in FFmpeg does."""

import re
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

WIDTH, HEIGHT = 48, 32
FIELD_RATE = 50
I_SLICE = 7
I_PCM = 25


def encode_golomb(*values):
    return "".join(f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1) for value in values)


def pack_bits(bits):
    byte_count = (len(bits) + 7) // 8
    return int(bits.ljust(8 * byte_count, "0"), 2).to_bytes(byte_count)


def wrap_nal_unit(header, payload):
    return b"\0\0\0\1" + bytes([header]) + re.sub(rb"\x00\x00(?=[\x00-\x03])", b"\0\0\3", payload)


def encode_parameter_sets():
    """Return a High profile SPS, with one scaling list and frame_mbs_only_flag 0, and a CAVLC PPS."""
    profile = f"{100:08b}{0:08b}{30:08b}" + encode_golomb(0, 1, 0, 0) + "0"
    scaling_lists = "1" + "1" + encode_golomb(*[1] * 16) + "0" * 7
    # frame_num has 4 bits and pic_order_cnt_lsb has 8.
    ordering = encode_golomb(0, 0, 4, 1) + "0"
    size = encode_golomb(WIDTH // 16 - 1, HEIGHT // 32 - 1) + "0010"
    timing = f"1 00001{1:032b}{FIELD_RATE:032b}1 0000".replace(" ", "")
    sequence = pack_bits(profile + scaling_lists + ordering + size + timing + "1")
    return wrap_nal_unit(0x67, sequence) + wrap_nal_unit(0x68, pack_bits("11001110001110001"))


def encode_access_unit(luma, frame_index, parity):
    """Return an access unit of uncompressed macroblocks: an IDR frame if `parity` is None, and otherwise a field."""
    is_idr = parity != 1
    bits = encode_golomb(0, I_SLICE, 0) + "0000" + ("0" if parity is None else f"1{parity}")
    bits += encode_golomb(frame_index) + f"{0:08b}00" if is_idr else f"{1:08b}0"
    bits += encode_golomb(0)
    payload = b""
    for macroblock in (block for row in np.vsplit(luma, len(luma) // 16) for block in np.hsplit(row, WIDTH // 16)):
        payload += pack_bits(bits + encode_golomb(I_PCM)) + macroblock.tobytes() + b"\x80" * 128
        bits = ""
    prefix = wrap_nal_unit(0x09, b"\x10") + (encode_parameter_sets() if is_idr else b"")
    return prefix + wrap_nal_unit(0x65 if is_idr else 0x61, payload + b"\x80")


def write_field_coded(path, lumas, is_field_coded, first_index=0):
    """Write each of `lumas` as two fields or as one frame, as the booleans `is_field_coded` say."""
    with av.open(str(path), "w") as container:
        stream = container.add_mux_stream("h264", FIELD_RATE // 2, width=WIDTH, height=HEIGHT)
        for index, (luma, has_fields) in enumerate(zip(lumas, is_field_coded, strict=True), first_index):
            for parity in (0, 1) if has_fields else (None,):
                packet = av.Packet(encode_access_unit(luma[parity::2] if has_fields else luma, index, parity))
                packet.stream = stream
                packet.time_base = Fraction(1, FIELD_RATE)
                packet.is_keyframe = parity != 1
                packet.pts = packet.dts = 2 * index + (parity or 0)
                container.mux(packet)
    return Path(path)
