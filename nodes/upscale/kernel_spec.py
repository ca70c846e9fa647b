"""A kernel that the user specifies: a shot file, an image of taps, or text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, InstanceOf, ValidationInfo

from acutance.core.blind.kernel_parameters import parse_kernel
from acutance.core.blind.shot import Shot
from acutance.core.errors import AcutanceError
from acutance.core.io.stills.read import read_header, read_plate
from acutance.core.plate.layers import find_beauty
from acutance.core.system.path_status import is_file
from acutance.core.system.paths import is_windows_path
from acutance.kernels.fit import fit_kernel
from acutance.kernels.shape import convert_image_to_taps
from acutance.kernels.space import Kernel, Taps
from acutance.nodes.framework.paths import resolve_graph_path

# In pixels. A larger image is not a kernel, and was specified by mistake.
_MAX_IMAGE_SIZE = 1024


def _is_file_name(text: str) -> bool:
    return is_windows_path(text) or (":" not in text and bool({".", "/", "\\"} & set(text)))


def _parse_kernel_source(value: Any, info: ValidationInfo) -> Any:
    """Convert the parameter `value` to a path, a kernel's canonical text, or a `KernelSpec` if it is in memory."""
    if isinstance(value, Shot):
        return KernelSpec("the shot", value)
    if isinstance(value, np.ndarray):
        return KernelSpec.from_taps(value, "the kernel")
    value = str(value) if isinstance(value, Kernel) else value
    if not isinstance(value, str | Path):
        raise ValueError(f"{value!r} is not a shot file, an image, or text such as bicubic:1.2,0.8,30")
    path = resolve_graph_path(Path(value), info)
    if isinstance(value, Path) or is_file(path) or _is_file_name(value):
        return path
    try:
        return str(parse_kernel(value))
    except AcutanceError as error:
        raise ValueError(str(error).removeprefix("kernel ")) from error


@dataclass(frozen=True)
class KernelSpec:
    """Kernels that the user specified, with the `name` that error messages use for them.

    A single kernel, unlike a shot file, applies to all regions. `taps` are those of a kernel that was specified as an
    image, which need not lie in the kernel space; `shot` then holds the nearest kernel that does.
    """

    name: str
    shot: Shot
    applies_to_all_regions: bool = False
    taps: Taps | None = None

    @classmethod
    def load(cls, source: str | Path | KernelSpec) -> KernelSpec:
        """Return the kernels in `source`: a kernel's text, or the path of a shot file or an image."""
        if isinstance(source, KernelSpec):
            return source
        if isinstance(source, str):
            return cls(source, Shot.of(parse_kernel(source)), applies_to_all_regions=True)
        if source.suffix.lower() in (".yaml", ".yml", ".txt", ""):
            return cls(str(source), Shot.load(source))
        header = read_header(source)
        if max(header.width, header.height) > _MAX_IMAGE_SIZE:
            size = f"{header.width}x{header.height}"
            raise AcutanceError(f"{source}: {size} exceeds the {_MAX_IMAGE_SIZE} pixel limit for a kernel's image")
        plate = read_plate(source)
        layer = find_beauty(plate)
        return cls.from_taps(plate.parts[0].pixels(layer.channels if layer else None).mean(2), str(source))

    @classmethod
    def from_taps(cls, image: NDArray[Any], name: str) -> Self:
        """Return the kernel whose taps are the (h, w) `image`."""
        try:
            taps = convert_image_to_taps(image.astype(np.float64))
        except ValueError as error:
            raise AcutanceError(f"{name}: {error}") from error
        return cls(name, Shot.of(fit_kernel(taps)), applies_to_all_regions=True, taps=taps)

    def check_coverage(self, frames: list[int] | None) -> None:
        """Raise `AcutanceError` if this is an edit whose shots do not cover a plate's `frames`."""
        if not (frames and self.shot.shots):
            return
        first, last = self.shot.shots[0].frames.start, self.shot.shots[-1].frames[-1]
        if frames[0] < first or frames[-1] > last:
            raise AcutanceError(
                f"{self.name}: has shots for frames {first}-{last}, and the plate has frames "
                f"{frames[0]}-{frames[-1]}; renumber the shots, or keep one to apply it to any frames"
            )


def _convert_auto_to_none(value: Any) -> Any:
    return None if isinstance(value, str) and value.strip().lower() == "auto" else value


KernelSource = Annotated[str | Path | InstanceOf[KernelSpec], BeforeValidator(_parse_kernel_source)]
# None, which may be typed as `auto`, means that the kernel is measured.
OptionalKernelSource = Annotated[KernelSource | None, BeforeValidator(_convert_auto_to_none)]
