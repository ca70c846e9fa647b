"""The adapter that rejects camera raw files. Many are TIFFs whose first page is only a thumbnail."""

from pathlib import Path

import OpenImageIO as oiio

from acutance.core.errors import AcutanceError
from acutance.core.io.formats.adapter import FormatAdapter

_EXTENSIONS = "3fr ari arw cr2 cr3 crw dcr dng erf fff iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw x3f"
_STILL_SUFFIXES = frozenset(f".{extension}" for extension in _EXTENSIONS.split())
RAW_MOVIE_SUFFIXES = (".r3d", ".braw", ".crm")
_CR2_SIGNATURE = b"CR\x02\0"
_REDUCED_RESOLUTION = 1
# TIFF's photometric interpretations for a colour filter array and for linear raw.
_RAW_PHOTOMETRICS = (32803, 34892)


class CameraRawAdapter(FormatAdapter):
    def needs_conversion(self, path: Path, opened_path: Path, signature: bytes) -> bool:
        if path.suffix.lower() in RAW_MOVIE_SUFFIXES:
            raise AcutanceError(f"{path}: camera raw movies cannot be read; export ProRes or an image sequence")
        if path.suffix.lower() in _STILL_SUFFIXES or signature[8:12] == _CR2_SIGNATURE:
            raise _create_error(path)
        return False


def check_tiff(path: Path, header: oiio.ImageSpec) -> None:
    """Raise `AcutanceError` if the first page of TIFF `path`, with `header`, is sensor data or its thumbnail."""
    photometrics = [header.get_int_attribute("tiff:PhotometricInterpretation")]
    if header.get_int_attribute("tiff:subfiletype") & _REDUCED_RESOLUTION:
        import tifffile

        with tifffile.TiffFile(path) as file:
            photometrics += [page.aspage().photometric for page in file.pages.first.pages or ()]
    if any(photometric in _RAW_PHOTOMETRICS for photometric in photometrics):
        raise _create_error(path)


def _create_error(path: Path) -> AcutanceError:
    return AcutanceError(f"{path}: is a camera raw file; develop it to EXR or 16-bit TIFF first")
