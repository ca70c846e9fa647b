"""The command table, progress output, thread counts and the standard streams."""

import ast
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

import OpenImageIO as oiio
import pytest
import threadpoolctl
import torch
from support import PROGRAM, list_file_names, make_plate, write_image, write_shot

from acutance.nodes.jobs.built_in import BUILT_IN_MODULES
from acutance.nodes.jobs.registry import load_node_classes
from acutance.plugins.cli import create_app
from acutance.plugins.cli.commands import COMMANDS
from acutance.plugins.cli.examples import EXAMPLES

GRAPH = "version: 1\nnodes:\n  a: {type: Read, file: in.#.exr}\n  b: {type: Write, source: a, file: out/#.exr}\n"


@pytest.fixture
def graph(here):
    write_shot("in.{}.exr", [1, 2], 8)
    Path("graph.yaml").write_text(GRAPH)
    return "graph.yaml"


def find_dependencies(module_names):
    """Return `module_names` and every module of ours that they import, also in functions and for type checking."""
    visited = set()
    stack = list(module_names)
    while stack:
        if (name := stack.pop()) in visited:
            continue
        visited.add(name)
        for statement in ast.walk(ast.parse(Path(find_spec(name).origin).read_bytes())):
            if isinstance(statement, ast.ImportFrom) and statement.module.partition(".")[0] == "acutance":
                stack.append(statement.module)
                if find_spec(statement.module).submodule_search_locations:
                    stack += filter(find_spec, (f"{statement.module}.{alias.name}" for alias in statement.names))
    return visited


@pytest.mark.slow
def test_modules_named_in_strings_do_not_import_their_table():
    command_dependencies = find_dependencies(entry.module_name for entry in COMMANDS.values())
    assert "acutance.nodes.jobs.batch" in command_dependencies
    assert not command_dependencies & {"acutance.plugins.cli", "acutance.plugins.cli.commands"}
    node_dependencies = find_dependencies(BUILT_IN_MODULES.values())
    assert "acutance.nodes.declaration" in node_dependencies
    assert [name for name in node_dependencies if name.startswith("acutance.nodes.jobs")] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_command_exists_and_has_summary_of_its_node(name):
    entry = COMMANDS[name]
    assert callable(resolve_name(entry.import_path))
    assert entry.read_summary()
    if entry.node_name:
        assert " ".join(load_node_classes()[entry.node_name].get_help().split()).startswith(entry.read_summary())


def test_progress_uses_format_of_farm(acutance, graph, monkeypatch):
    assert acutance("render", graph, "--progress", "tractor").splitlines() == ["TR_PROGRESS 50%", "TR_PROGRESS 100%"]
    monkeypatch.setenv("OPENJD_SESSION_WORKING_DIR", "/session")
    assert acutance("render", graph).splitlines()[-1] == "openjd_progress: 100.0"


@pytest.mark.slow
def test_thread_count_applies_to_every_library(acutance):
    write_image("in.exr", make_plate(8))
    acutance("upscale", "in.exr", "-o", "out/", "--threads", 3)
    assert (torch.get_num_threads(), oiio.get_int_attribute("threads")) == (3, 3)
    acutance("upscale", "in.exr", "-o", "out/", "--threads", 1)
    assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1}


@pytest.mark.slow
def test_help_does_not_import_torch():
    script = (
        "import sys; from acutance.plugins.cli import run; run(['upscale', '--help']); sys.exit('torch' in sys.modules)"
    )
    assert "--kernel" in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.mark.slow
def test_job_without_progress_prints_nothing(here):
    write_shot("in.{}.exr", [1])
    result = subprocess.run([*PROGRAM, "upscale", "in.1.exr", "-o", "out/", "--progress", "none"], capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


@pytest.mark.slow
@pytest.mark.parametrize("redirection", [">&-", ">&- 2>&- <&-", ">/dev/full", "| true"])
def test_render_completes_when_stdout_is_closed_or_full(graph, redirection):
    shell = ["bash", "-o", "pipefail", "-c", f'"$@" {redirection}', "bash"]
    result = subprocess.run([*shell, *PROGRAM, "render", graph, "--resume"], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    assert list_file_names("out") == ["1.exr", "2.exr"]


@pytest.mark.slow
def test_failure_to_print_result_is_an_error():
    with Path("/dev/full").open("w") as full_device:
        result = subprocess.run([*PROGRAM, "nodes"], stdout=full_device, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (2, "acutance: standard output: No space left on device\n")


@pytest.mark.slow
def test_upscale_prints_one_line_for_each_shot(acutance):
    write_shot("in.{}.exr", range(1, 7))
    lines = acutance("upscale", "in.#.exr", "-o", "out/", "--cuts", 4, "--neighbours", 0).splitlines()
    first_line, second_line = (line for line in lines if not line.startswith("Progress"))
    assert re.fullmatch(r"in\.#\.exr, frames 1-3: .*soft.* \(kernel .+, noise .+, confidence 0\.\d\d\)", first_line)
    assert second_line.startswith("in.#.exr, frames 4-6: ")


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_help_has_valid_examples_and_no_exponents(acutance, name):
    text = acutance(name, "--help")
    assert f"acutance {name} " in text.partition("Examples:")[2]
    assert not re.search(r"\de\+\d", text)
    for example in EXAMPLES[name]:
        create_app([name]).parse_args(shlex.split(example), exit_on_error=False)
