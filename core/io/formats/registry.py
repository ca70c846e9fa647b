"""The registry of still formats: the capabilities and the adapter of each, by name and by suffix."""

from pathlib import Path

from acutance.core.colour.conversion import DISPLAY, LINEAR, LOG
from acutance.core.errors import AcutanceError
from acutance.core.io.formats import (
    camera_raw,
    dpx,
    exr,
    gif,
    heif,
    iff,
    jpeg,
    jpeg_xl,
    png,
    pnm,
    psd,
    targa,
    tiff,
    webp,
)
from acutance.core.io.formats.adapter import FileFormat as FileFormat
from acutance.core.io.formats.adapter import StraightAlphaAdapter
from acutance.core.io.formats.containers import CONTAINERS, MOVIE_SUFFIXES, READ_ONLY_SUFFIXES

# Outputs with these are always animations. As inputs they may have a single frame.
ANIMATION_ONLY_SUFFIXES = (".gif", ".apng")
# Audio files and source code also have these.
AMBIGUOUS_MOVIE_SUFFIXES = (".ogg", ".ts")
# Cameras and scanners do not number unrelated images in these formats.
SEQUENCE_SUFFIXES = (".exr", ".dpx", ".cin")

_NO_GREY_ALPHA = (1, 3, 4)
_NO_ALPHA = (1, 3)
_NO_GREY = (3, 4)
_LOSSY_EXR_COMPRESSIONS = ("b44", "b44a", "dwaa", "dwab", "pxr24", "lj2k")

_PNG = FileFormat(
    "png",
    (".png",),
    DISPLAY,
    ("uint16", "uint8"),
    adapter=png.PngAdapter(),
    alpha_mode="straight",
    has_icc_profile=True,
    has_hdr_transfer=True,
    has_colorspace_trailer=False,
    has_header_provenance=True,
    has_checksums=True,
)
WRITABLE_FORMATS = (
    FileFormat(
        "openexr",
        (".exr", ".sxr", ".mxr"),
        LINEAR,
        exr.DEPTHS,
        adapter=exr.ExrAdapter(),
        compressions=("zip", "zips", "piz", "rle", "zstd", "htj2k32", "htj2k256", "none", *_LOSSY_EXR_COMPRESSIONS),
        lossy_compressions=_LOSSY_EXR_COMPRESSIONS,
        # Half has only 11 bits, too few for a 16-bit source.
        high_precision_depth="float",
        has_layers=True,
        has_data_window=True,
        has_integer_channels=True,
        has_orientation=True,
        mip_level_mode="AppendMIPLevel",
        has_interop_id=True,
        has_header_provenance=True,
    ),
    FileFormat(
        "dpx",
        (".dpx",),
        LOG,
        ("uint10", "uint8", "uint12", "uint16", "float"),
        adapter=dpx.DpxAdapter(),
        channel_counts=_NO_GREY_ALPHA,
        has_colorspace_trailer=False,
        has_header_provenance=True,
    ),
    FileFormat(
        "tiff",
        (".tif", ".tiff", ".tx"),
        DISPLAY,
        ("uint16", "uint8", "half", "float"),
        adapter=tiff.TiffAdapter(),
        compressions=tiff.COMPRESSIONS,
        retained_depths=("int8", "int16", "int", "uint", "double"),
        data_depth="float",
        alpha_mode="either",
        has_pages=True,
        has_orientation=True,
        has_named_inks=True,
        has_icc_profile=True,
        has_hdr_transfer=True,
    ),
    _PNG,
    FileFormat("svg", (".svg",), DISPLAY, ("uint8",), is_vector=True),
    FileFormat(
        "jpeg",
        (".jpg", ".jpeg", ".jpe", ".jfif"),
        DISPLAY,
        ("uint8",),
        adapter=jpeg.JpegAdapter(),
        compressions=jpeg.COMPRESSIONS,
        channel_counts=_NO_ALPHA,
        max_size=65_500,
        has_orientation=True,
        has_gain_map=True,
        has_process_inks=True,
        has_icc_profile=True,
        has_custom_writer=True,
    ),
    FileFormat(
        "targa",
        (".tga",),
        DISPLAY,
        ("uint8",),
        adapter=targa.TargaAdapter(),
        compressions=("rle", "none"),
        channel_counts=_NO_GREY_ALPHA,
        alpha_mode="straight",
    ),
    FileFormat(
        "bmp",
        (".bmp", ".dib"),
        DISPLAY,
        ("uint8",),
        adapter=StraightAlphaAdapter(),
        channel_counts=_NO_GREY_ALPHA,
        alpha_mode="straight",
    ),
    FileFormat(
        "webp",
        (".webp",),
        DISPLAY,
        ("uint8",),
        adapter=webp.WebpAdapter(),
        compressions=webp.COMPRESSIONS,
        channel_counts=_NO_GREY,
        alpha_mode="straight",
        max_size=16_383,
        has_icc_profile=True,
        has_custom_writer=True,
    ),
    FileFormat("hdr", (".hdr", ".rgbe"), LINEAR, ("float",), channel_counts=(3,), is_unsigned=True),
    FileFormat(
        "jpegxl",
        (".jxl",),
        DISPLAY,
        ("uint16", "uint8", "float"),
        adapter=jpeg_xl.JpegXlAdapter(),
        channel_counts=_NO_GREY_ALPHA,
        alpha_mode="straight",
        has_icc_profile=True,
    ),
    FileFormat(
        "pnm",
        (".ppm", ".pgm", ".pnm"),
        DISPLAY,
        ("uint16", "uint8"),
        adapter=pnm.PnmAdapter(),
        channel_counts=_NO_ALPHA,
    ),
    FileFormat("pfm", (".pfm",), LINEAR, ("float",), channel_counts=_NO_ALPHA),
    FileFormat("sgi", (".sgi", ".rgb", ".rgba", ".bw"), DISPLAY, ("uint16", "uint8"), channel_counts=_NO_GREY_ALPHA),
    FileFormat(
        "iff",
        (".iff",),
        DISPLAY,
        ("uint16", "uint8"),
        adapter=iff.IffAdapter(),
        compressions=("rle", "none"),
        channel_counts=_NO_GREY,
        max_size=8192,
    ),
    FileFormat("rla", (".rla",), DISPLAY, ("uint16", "uint8", "float"), channel_counts=_NO_GREY_ALPHA),
)
_READ_ONLY_FORMATS = (
    FileFormat(
        "cineon", (".cin",), LOG, adapter=dpx.CineonAdapter(), substitute_suffix=".dpx", equivalent_format_name="dpx"
    ),
    FileFormat("gif", (".gif",), adapter=gif.GifAdapter(), substitute_suffix=".png"),
    FileFormat("ico", (".ico",), adapter=StraightAlphaAdapter(), substitute_suffix=".png"),
    FileFormat("pbm", (".pbm",), substitute_suffix=".png"),
    FileFormat("heif", (".avif", ".heic", ".heif", ".hif"), adapter=heif.HeifAdapter(), substitute_suffix=".png"),
    FileFormat("dds", (".dds",), adapter=StraightAlphaAdapter()),
    FileFormat("psd", (".psd", ".psb"), adapter=psd.PsdAdapter(), has_flattened_image=True),
    FileFormat("jpeg2000", (".jp2", ".j2k"), adapter=StraightAlphaAdapter()),
    FileFormat("softimage", (".pic",)),
    FileFormat("fits", (".fits",)),
)
# In the order in which their adapters inspect a file. Camera raw is first, since it is only recognised and rejected.
ALL_FORMATS = (
    FileFormat("raw", (), adapter=camera_raw.CameraRawAdapter()),
    *WRITABLE_FORMATS,
    *_READ_ONLY_FORMATS,
    FileFormat("movie", (), is_video=True),
    # For a plate that was not read from a file.
    FileFormat("", (), equivalent_format_name=""),
)

_FORMATS_BY_NAME = {file_format.name: file_format for file_format in ALL_FORMATS}
_FORMATS_BY_SUFFIX = {suffix: file_format for file_format in ALL_FORMATS for suffix in file_format.suffixes}


def get_format_by_name(name: str) -> FileFormat:
    """Return the format called `name`, as in `Plate.file_type`. An unregistered one has the default capabilities."""
    return _FORMATS_BY_NAME.get(name) or FileFormat(name, ())


def find_format(path: Path) -> FileFormat | None:
    """Return the format that the suffix of `path` denotes, or None. An APNG is a PNG."""
    suffix = path.suffix.lower()
    return _PNG if suffix == ".apng" else _FORMATS_BY_SUFFIX.get(suffix)


def get_output_format(path: Path) -> FileFormat:
    """Return the still format that the suffix of `path` denotes. Raise `AcutanceError` if it cannot be written."""
    suffix = path.suffix.lower()
    if file_format := _FORMATS_BY_SUFFIX.get(suffix):
        if file_format.is_writable:
            return file_format
        raise AcutanceError(
            f"{path}: {suffix} can be read but not written; "
            f"write {file_format.substitute_suffix}, which keeps its values"
        )
    if suffix in READ_ONLY_SUFFIXES:
        raise AcutanceError(f"{path}: {suffix} can be read but not written; write .mov or .mkv")
    suffixes = ", ".join(entry.suffixes[0] for entry in (*WRITABLE_FORMATS, *CONTAINERS))
    raise AcutanceError(f"{path}: unknown format; end the name with one of {suffixes}, or a directory's with /")


def list_writable_suffixes() -> tuple[tuple[str, ...], ...]:
    """Return the suffixes of each writable still, movie and animation format. The first of each is the usual one."""
    suffixes = [entry.suffixes for entry in (*WRITABLE_FORMATS, *CONTAINERS)]
    return (*suffixes, *((suffix,) for suffix in ANIMATION_ONLY_SUFFIXES))


def get_writable_name(path: Path) -> str:
    """Return the file name of `path`, with the suffix of the nearest lossless format if its own is not writable."""
    suffix = path.suffix.lower()
    if suffix in MOVIE_SUFFIXES:
        return f"{path.stem}.mov" if suffix in READ_ONLY_SUFFIXES else path.name
    file_format = find_format(path)
    if file_format is None:
        # TIFF can store nearly anything.
        return f"{path.name}.tif"
    return path.name if file_format.is_writable else path.stem + file_format.substitute_suffix


def list_sidecar_files(path: Path) -> list[Path]:
    """Return the other files that are read with `path`, such as Cryptomatte manifests."""
    file_format = find_format(path)
    return file_format.adapter.list_sidecar_files(path) if file_format else []
