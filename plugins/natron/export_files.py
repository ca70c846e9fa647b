"""The files of an export. One replaces only what an earlier export wrote, if that is unedited and is not an input."""

import itertools
import shutil
from collections.abc import Callable, Collection
from pathlib import Path

from acutance.core.errors import AcutanceError
from acutance.core.system.atomic import write_text
from acutance.core.system.path_status import exists, is_directory, is_file
from acutance.nodes.framework.digests import compute_digest, compute_file_digest

_SIGNATURE_PREFIX = "# Exported from Natron. A later export replaces this file only if it is unedited: "
# The file that holds the digest of the other files in a directory of matte frames.
_DIGEST_FILE_NAME = ".export"


class ExportFiles:
    """The graph at `graph_path`, and the files beside it. `input_paths` are those that the project reads."""

    def __init__(self, graph_path: Path, input_paths: Collection[Path]) -> None:
        self._graph_path = graph_path.absolute()
        self._input_paths = [path.resolve() for path in input_paths]
        self._texts: dict[Path, str] = {}
        self._directories_by_temporary_path: dict[Path, Path] = {}

    def check_graph_path(self) -> None:
        """Raise `AcutanceError` if writing the graph would replace something that the user needs."""
        path = self._graph_path
        if path.suffix.lower() not in (".yaml", ".yml"):
            raise AcutanceError(f"{path}: a graph's name must end in .yaml")
        if not self._can_write(path, _is_unedited_text):
            raise AcutanceError(f"{path}: exists, and is not an unedited export; choose another name, or delete it")

    def add_text(self, name: str, suffix: str, text: str) -> Path:
        """Reserve a file for the YAML `text` of the node `name`, and return its path relative to the graph."""
        path = self._choose_path(name, f".{suffix}", _is_unedited_text)
        self._texts[path] = text
        return Path(path.name)

    def add_directory(self, name: str) -> tuple[Path, Path]:
        """Reserve a directory for the matte `name`. Return its path relative to the graph, and one to render to."""
        path = self._choose_path(name, "", _is_unedited_directory)
        temporary_path = path.with_name(f".{path.name}.partial")
        self._directories_by_temporary_path[temporary_path] = path
        return Path(path.name), temporary_path

    def write(self, graph_text: str) -> None:
        """Move the rendered directories into place, and write the text files, ending with `graph_text`."""
        self.check_graph_path()
        for temporary_path, path in self._directories_by_temporary_path.items():
            write_text(temporary_path / _DIGEST_FILE_NAME, _compute_directory_digest(temporary_path))
            if exists(path):
                shutil.rmtree(path)
            temporary_path.rename(path)
        for path, text in (self._texts | {self._graph_path: graph_text}).items():
            write_text(path, _sign_text(text))

    def _choose_path(self, name: str, suffix: str, is_unedited: Callable[[Path], bool]) -> Path:
        """Return the first writable path for `name` and `suffix`, with a number between them if necessary."""
        stems = itertools.chain([name], (f"{name}.v{number}" for number in itertools.count(2)))
        paths = (self._graph_path.with_name(f"{self._graph_path.stem}.{stem}{suffix}") for stem in stems)
        return next(path for path in paths if self._can_write(path, is_unedited))

    def _can_write(self, path: Path, is_unedited: Callable[[Path], bool]) -> bool:
        is_input = any(input_path.is_relative_to(path.resolve()) for input_path in self._input_paths)
        return not (is_input or path.is_symlink()) and (not exists(path) or is_unedited(path))


def _sign_text(text: str) -> str:
    return f"{_SIGNATURE_PREFIX}{compute_digest(text)}\n{text}"


def _is_unedited_text(path: Path) -> bool:
    text = path.read_text(encoding="utf-8", errors="replace") if is_file(path) else ""
    return text == _sign_text(text.partition("\n")[2])


def _compute_directory_digest(path: Path) -> str:
    files = sorted(file for file in path.iterdir() if file.name != _DIGEST_FILE_NAME)
    return compute_digest([(file.name, is_file(file) and compute_file_digest(file)) for file in files])


def _is_unedited_directory(path: Path) -> bool:
    digest_path = path / _DIGEST_FILE_NAME
    has_digest = is_directory(path) and is_file(digest_path)
    return has_digest and digest_path.read_bytes() == _compute_directory_digest(path).encode()
