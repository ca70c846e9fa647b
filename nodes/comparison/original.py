"""The known original against which an input's results are scored."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from acutance.core.arrays.window import Window
from acutance.core.comparison.scores import compute_psnr, compute_ssim
from acutance.core.errors import AcutanceError
from acutance.core.io.directory_scan import scan_directory
from acutance.core.io.sequence import describe_frames
from acutance.core.plate.model import Plate
from acutance.nodes.comparison.images import extract_srgb
from acutance.nodes.comparison.report import Scores
from acutance.nodes.comparison.samples import create_lanczos_node
from acutance.nodes.framework.request import STILL_FRAME
from acutance.nodes.read import Read
from acutance.nodes.upscale.node import Upscale


def match_originals(directory: Path, input_paths: list[Path]) -> list[Path]:
    """Return the file in `directory` that has the name of each of `input_paths`, with any suffix.

    Among several with that name, it is the one that also has the most parent directories' names in common.
    """
    paths_by_stem: dict[str, list[Path]] = {}
    # With the parent as the output directory, no file is skipped as an earlier result.
    for path in scan_directory(directory, directory.resolve().parent).inputs:
        paths_by_stem.setdefault(path.stem, []).append(path)
    matches = []
    for input_path in input_paths:
        scores = {path: _count_common_parents(path, input_path) for path in paths_by_stem.get(input_path.stem, ())}
        best_paths = [path for path, score in scores.items() if score == max(scores.values())]
        if len(best_paths) != 1:
            raise AcutanceError(f"{directory}: has {len(best_paths)} originals named {input_path.stem}, and needs one")
        matches += best_paths
    return matches


def _count_common_parents(first: Path, second: Path) -> int:
    pairs = list(zip(reversed(first.parent.parts), reversed(second.parent.parts), strict=False))
    return next((index for index, (one, other) in enumerate(pairs) if one != other), len(pairs))


@dataclass(frozen=True)
class Original:
    """The original that `read` reads. `frame_map` has its frame for each of the input's."""

    read: Read
    frame_map: dict[int, int]

    @classmethod
    def from_path(cls, path: Path, node: Upscale) -> Self:
        """Return the original of the results of `node`. Raise `AcutanceError` if its frames or its size differ."""
        read = Read.create(file=path)
        read.check()
        frames = node.frames or [STILL_FRAME]
        original_frames = read.frames or [STILL_FRAME]
        if len(frames) == len(original_frames):
            original = cls(read, dict(zip(frames, original_frames, strict=True)))
        elif node.frames and set(frames) <= set(original_frames):
            original = cls(read, {frame: frame for frame in frames})
        else:
            raise AcutanceError(
                f"{path}: has frames {describe_frames(original_frames)}, and the input has {describe_frames(frames)}"
            )
        if not original.has_size_of(node, frames[0]):
            sizes = [each.display_window for each in (original._describe(frames[0]), node.description(frames[0]))]
            actual, expected = (f"{size.width}x{size.height}" for size in sizes)
            raise AcutanceError(
                f"{path}: is {actual}, and the result is {expected}; give a --scale or --format to match"
            )
        return original

    def has_size_of(self, node: Upscale, frame: int) -> bool:
        """Return whether `frame` of `node` has the size of the original."""
        return self._describe(frame).display_window[2:] == node.description(frame).display_window[2:]

    def read_window(self, node: Upscale, frame: int, window: Window) -> tuple[Plate, Window]:
        """Return the original of `frame`, and its window that corresponds to `window` in the result of `node`."""
        plate = self.read.plate(self.frame_map[frame])
        source = node.description(frame).display_window
        return plate, window.translate(plate.display_window.x - source.x, plate.display_window.y - source.y)

    def score_frame(self, node: Upscale, frame: int) -> Scores:
        """Render all of `frame` through `node` and through Lanczos, and score both."""
        ground_truth = extract_srgb(self.read.plate(self.frame_map[frame]))
        result = extract_srgb(node.plate(frame))
        lanczos = extract_srgb(create_lanczos_node(node).plate(frame))
        return Scores(
            psnr=round(compute_psnr(result, ground_truth), 3),
            ssim=round(compute_ssim(result, ground_truth), 5),
            lanczos_psnr=round(compute_psnr(lanczos, ground_truth), 3),
            lanczos_ssim=round(compute_ssim(lanczos, ground_truth), 5),
        )

    def _describe(self, frame: int) -> Plate:
        return self.read.description(self.frame_map[frame])
