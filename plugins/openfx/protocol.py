"""Encoding of the messages between the shim and Python. shim/wire.h specifies the layout."""

import struct
from collections.abc import Callable, Iterator

VERSION = 4
_SIZE = struct.Struct("=I")
_NUMBER = struct.Struct("=d")

MessageField = str | float


def encode_message(*fields: MessageField) -> bytes:
    """Return the size-prefixed message that contains `fields`."""
    body = b"".join(_SIZE.pack(len(field)) + field for field in map(_encode_field, fields))
    return _SIZE.pack(len(body)) + body


def _encode_field(field: MessageField) -> bytes:
    if isinstance(field, str):
        return field.replace("\0", "").encode(errors="surrogateescape") + b"\0"
    return _NUMBER.pack(field)


def receive_message(read: Callable[[int], bytes]) -> list[bytes]:
    """Return the fields of the next message. `read(size)` returns up to `size` bytes; if none, raise `EOFError`."""

    def read_exactly(size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (chunk := read(size - len(data))):
                raise EOFError
            data += chunk
        return data

    (body_size,) = _SIZE.unpack(read_exactly(_SIZE.size))
    return list(split_fields(read_exactly(body_size)))


def split_fields(data: bytes) -> Iterator[bytes]:
    """Yield the size-prefixed items in `data`: the fields of a message body, or the messages of a manifest."""
    start = 0
    while start + _SIZE.size <= len(data):
        end = start + _SIZE.size + _SIZE.unpack_from(data, start)[0]
        yield data[start + _SIZE.size : end]
        start = end


def decode_text(field: bytes) -> str:
    return field[:-1].decode(errors="surrogateescape")


def decode_number(field: bytes) -> float:
    return float(_NUMBER.unpack(field)[0])


def decode_value(field: bytes, type_code: str) -> str | float:
    """Decode `field` according to `type_code`: s for a string, d for a double, or i for an integer."""
    if type_code == "s":
        return decode_text(field)
    return decode_number(field) if type_code == "d" else int(decode_number(field))


def get_type_code(value: MessageField) -> str:
    if isinstance(value, str):
        return "s"
    return "d" if isinstance(value, float) else "i"
