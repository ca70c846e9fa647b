"""Named image resolutions."""

import re

from acutance.core.schema.name_matching import normalise_name, suggest_name

FORMATS = {
    "HD720": (1280, 720),
    "HD": (1920, 1080),
    "2K": (2048, 1080),
    "2K_Super35": (2048, 1556),
    "QHD": (2560, 1440),
    "UHD": (3840, 2160),
    "4K": (4096, 2160),
    "4K_Super35": (4096, 3112),
    "UHD8K": (7680, 4320),
    "8K": (8192, 4320),
}


def parse_format(text: str) -> tuple[int | None, int | None]:
    """Return the width and height in `text`: a format's name, or a size such as `3840x2160`.

    The omitted dimension of `3840x` or `x2160` is None. Raise `ValueError` for any other text.
    """
    match = re.fullmatch(r"([1-9]\d{0,8})?\s*[xX\u00d7]\s*([1-9]\d{0,8})?", text.strip())
    if match and any(match.groups()):
        return int(match[1]) if match[1] else None, int(match[2]) if match[2] else None
    for name, size in FORMATS.items():
        if normalise_name(name) == normalise_name(text):
            return size
    suggestion = suggest_name(text, FORMATS)
    raise ValueError(f"{text!r} is neither a size such as 3840x2160, 3840x or x2160 nor a format's name{suggestion}")
