"""The facts of a comparison. The field names are the keys of its JSON, which docs/compare.md describes."""

from dataclasses import asdict, dataclass, field
from typing import Any

REPORT_VERSION = 1
# A WebP file's contents.
type EncodedImage = bytes


@dataclass(kw_only=True)
class RegionReport:
    """The measurements of the background, or of one matte's region."""

    name: str
    description: str
    kernel: str
    noise: float | None
    confidence: float | None
    images: dict[str, EncodedImage]


@dataclass(kw_only=True)
class Scores:
    """How close one frame is to the original, through Acutance and through Lanczos. PSNR is in dB."""

    psnr: float
    ssim: float
    lanczos_psnr: float
    lanczos_ssim: float


@dataclass(kw_only=True)
class ResultReport:
    """One shot under one setting. `images` has the frames of each crop, as `result`, `lanczos` and any `original`."""

    setting: str
    width: int
    height: int
    regions: list[RegionReport]
    scores: Scores | None
    images: list[dict[str, list[EncodedImage]]]


@dataclass(kw_only=True)
class CropReport:
    """A crop in the plate's pixels from the top left of its display window, and the frames that show it."""

    name: str
    x: int
    y: int
    width: int
    height: int
    frames: list[int]


@dataclass(kw_only=True)
class ShotReport:
    """One shot or still, with a result for each setting. `frame` is the one that is shown and scored."""

    file: str
    first_frame: int | None
    last_frame: int | None
    frame: int
    width: int
    height: int
    pixel_aspect: float
    uses_view: bool
    crops: list[CropReport]
    results: list[ResultReport]
    warnings: list[str]
    images: dict[str, EncodedImage]


@dataclass(kw_only=True)
class SettingReport:
    """A setting, and the forecast of the whole job with it."""

    name: str
    frame_count: int = 0
    seconds: float = 0.0
    bytes: int = 0


@dataclass(kw_only=True)
class Report:
    """A comparison. `warnings` are those of no one shot, and `failures` name the inputs and shots that are missing."""

    version: int = REPORT_VERSION
    ocio_display: str
    ocio_view: str
    thread_count: int
    settings: list[SettingReport]
    shots: list[ShotReport] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def to_dict(self, *, has_images: bool) -> dict[str, Any]:
        """Return the report as plain values, with or without the `images` of each part."""
        return asdict(
            self, dict_factory=lambda items: {key: item for key, item in items if has_images or key != "images"}
        )
