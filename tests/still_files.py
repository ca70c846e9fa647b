"""File-to-file conversion through `read_plate` and `write_plate`, for tests of formats and colour tags."""

from pathlib import Path

from acutance.core.io.stills.conform import WriteOptions
from acutance.core.io.stills.read import read_plate
from acutance.core.io.stills.write import write_plate


def convert_file(input_name, output_name, *, input_colorspace=None, **write_options):
    """Read the still `input_name` and write it, at the same size, to `output_name`."""
    write_plate(read_plate(Path(input_name), input_colorspace), Path(output_name), WriteOptions(**write_options))
