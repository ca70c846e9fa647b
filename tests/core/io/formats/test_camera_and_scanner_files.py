"""Stills as cameras, phones, scanners and Photoshop write them."""

import struct
from pathlib import Path

import av
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image
from skimage.color import rgb2lab
from still_files import convert_file
from support import load_photograph, read_header, read_image, resize, write_image

from acutance.core.errors import AcutanceError
from acutance.core.io.stills.read import read_plate
from acutance.core.io.stills.write import write_plate

pytestmark = pytest.mark.usefixtures("here")
IMAGE = load_photograph(48)[:32]
CODES = (IMAGE * 255).round().astype(np.uint8)


def read_pixels(name):
    return read_plate(Path(name)).parts[0].pixels()


def write_greyscale_dpx(name, codes, is_padded, file_alignment):
    rows = np.pad(codes, [(0, 0), (0, -codes.shape[1] % 3)]) if is_padded else codes
    triplets = np.pad(rows.ravel(), (0, -rows.size % 3)).reshape(-1, 3)
    words = (triplets[:, 0] << 2 | triplets[:, 1] << 12 | triplets[:, 2] << 22).astype(">u4").tobytes()
    file_size = -(-(2048 + len(words)) // file_alignment) * file_alignment
    file_header = bytearray(2048)
    struct.pack_into(">4sI8sIIII", file_header, 0, b"SDPX", 2048, b"V2.0", file_size, 1, 1664, 384)
    struct.pack_into("100s", file_header, 160, b"Lasergraphics Inc.")
    struct.pack_into(">HHII", file_header, 768, 0, 1, *codes.shape[::-1])
    struct.pack_into(">4BHHI", file_header, 800, 6, 6, 1, 10, 1, 0, 2048)
    Path(name).write_bytes(bytes(file_header + words).ljust(file_size, b"\0"))


@pytest.mark.parametrize("width", [46, 47, 48])
@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("file_alignment", [1, 8192])
def test_greyscale_dpx_is_read_in_either_layout_and_written_for_ffmpeg(width, is_padded, file_alignment):
    codes = (IMAGE[:, :width, 1] * 1023).astype(np.uint32)
    write_greyscale_dpx("scan.dpx", codes, is_padded, file_alignment)
    write_plate(read_plate(Path("scan.dpx")), Path("copy.dpx"))
    with av.open("copy.dpx") as container:
        decoded = next(container.decode(video=0)).to_ndarray(format="gray16le") / 65535
    for actual in read_pixels("scan.dpx")[..., 0], read_image("copy.dpx")[..., 0], decoded:
        assert np.array_equal(np.round(actual * 1023), codes)


@pytest.mark.parametrize("name", ["photo.dng", "photo.NEF", "renamed.tif"])
def test_camera_raw_is_rejected_by_name(name):
    with tifffile.TiffWriter(name) as writer:
        writer.write(CODES[::4, ::4], photometric="rgb", subfiletype=1, subifds=1, metadata=None)
        writer.write(CODES[..., 1].astype(np.uint16), photometric="cfa", metadata=None)
    with pytest.raises(AcutanceError, match="camera raw file; develop it"):
        read_plate(Path(name))


def test_animated_jpeg_xl_is_rejected_by_name():
    Path("loop.jxl").write_bytes(imagecodecs.jpegxl_encode(np.stack([CODES, 255 - CODES]), lossless=True))
    with pytest.raises(AcutanceError, match="JPEG XL animation"):
        read_plate(Path("loop.jxl"))


@pytest.mark.slow
def test_gain_map_is_kept_in_jpeg_and_reported_elsewhere(acutance):
    linear = np.dstack([IMAGE**2.2, np.ones(IMAGE.shape[:2])])
    linear[4:28, 12:36, :3] = 4
    original = imagecodecs.ultrahdr_encode(linear.astype(np.float16))
    Path("phone.jpg").write_bytes(original)
    resize(acutance, "phone.jpg", "big.jpg")
    for decode in imagecodecs.ultrahdr_decode, imagecodecs.jpeg8_decode:
        assert decode(Path("big.jpg").read_bytes())[32, 48] == pytest.approx(decode(original)[16, 24], rel=0.03)
    for output, options in ("big.png", ()), ("crop.jpg", ("--crop", "0,0,24,16")):
        resize(acutance, "phone.jpg", output, *options)
        assert "gain map is dropped" in acutance.log


@pytest.mark.parametrize("suffix", ["jpg", "webp"])
def test_exif_is_kept(suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Maker"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.LensModel] = "35mm f/2"
    Image.fromarray(CODES).save(f"a.{suffix}", exif=exif)
    write_plate(read_plate(Path(f"a.{suffix}")), Path(f"b.{suffix}"))
    with Image.open(f"b.{suffix}") as image:
        assert image.getexif()[ExifTags.Base.Make] == "Maker"
        assert image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.LensModel] == "35mm f/2"


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["avif", "heic"])
def test_heif_is_read_upright_with_its_profile(suffix):
    profile = imagecodecs.cms_profile("adobergb")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    tags = {"quality": 95, "icc_profile": profile, "exif": exif.tobytes()}
    if suffix == "avif":
        Image.fromarray(CODES).save("a.avif", **tags)
    else:
        pillow_heif.from_bytes("RGB", CODES.shape[1::-1], CODES.tobytes()).save("a.heic", **tags)
    write_plate(read_plate(Path(f"a.{suffix}")), Path("b.png"))
    assert np.abs(read_image("b.png") - np.rot90(IMAGE, -1)).mean() < 0.02
    assert bytes(read_header("b.png").getattribute("ICCProfile")) == profile


@pytest.mark.parametrize("bit_count", [10, 12])
def test_deep_avif_keeps_its_precision_and_transfer(bit_count):
    codes = (IMAGE * (2**bit_count - 1)).round().astype(np.uint16)
    encoded = imagecodecs.avif_encode(codes, 100, bitspersample=bit_count, primaries=9, transfer=16)
    Path("a.avif").write_bytes(encoded)
    assert read_pixels("a.avif") == pytest.approx(codes / (2**bit_count - 1), abs=1e-4)
    assert "PQ" in read_plate(Path("a.avif")).colorspace


def write_psd(name, mode, planes, mode_data=b""):
    file_header = struct.pack(">4sH6xHIIHH", b"8BPS", 1, *planes.shape, 8, mode)
    Path(name).write_bytes(file_header + len(mode_data).to_bytes(4) + mode_data + bytes(10) + planes.tobytes())


def test_lab_and_duotone_psd_are_read_and_multichannel_is_named():
    lab = (rgb2lab(IMAGE) * (2.55, 1, 1) + (0, 128, 128)).round().astype(np.uint8)
    write_psd("lab.psd", 9, lab.transpose(2, 0, 1))
    assert np.abs(read_pixels("lab.psd") - IMAGE).mean() < 0.02
    write_psd("duotone.psd", 8, CODES[None, ..., 1], bytes(524))
    assert read_pixels("duotone.psd")[..., 0] == pytest.approx(IMAGE[..., 1], abs=1e-6)
    write_psd("inks.psd", 7, CODES.transpose(2, 0, 1))
    with pytest.raises(AcutanceError, match="Multichannel mode"):
        read_plate(Path("inks.psd"))


@pytest.mark.parametrize("dtype", [np.uint32, np.int32, np.float64])
def test_wide_tiff_data_is_exact(acutance, dtype):
    samples = (2_000_000_001 + np.arange(64).reshape(8, 8)).astype(dtype)
    tifffile.imwrite("a.tif", samples, metadata=None)
    resize(acutance, "a.tif", "b.tif", "--layer", "*=data")
    assert np.array_equal(tifffile.imread("b.tif"), samples.repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize("compression", ["zstd", "htj2k32", "htj2k256"])
def test_lossless_exr_compression_can_be_chosen(here, compression):
    write_image("a.exr", IMAGE)
    convert_file("a.exr", "b.exr", compression=compression)
    assert read_header("b.exr").getattribute("compression") == compression


def test_lj2k_is_not_inherited_by_data():
    write_image("a.exr", np.dstack([IMAGE, IMAGE[..., 0]]), "half", "RGBZ", {"compression": "lj2k"})
    write_plate(read_plate(Path("a.exr")), Path("b.exr"))
    assert np.array_equal(read_image("b.exr"), read_image("a.exr"))
