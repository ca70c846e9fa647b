"""The installed program, as a terminal and a farm run it."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from support import list_file_names, make_plate, write_image, write_shot

PROGRAM = Path(sys.executable).with_name("acutance.exe")
COPY_GRAPH = """version: 1
nodes:
  plate: {type: Read, file: in/a.#.exr}
  out: {type: Write, source: plate, file: "${to}/a.#.exr"}
"""
SPECIAL_CHARACTERS = "it's 100% %PATH% a&b ^(x)! #JOB# {{y}} 東京"
# This runs in its own console, so that Ctrl-C reaches only itself and the render.
CTRL_C = """
import ctypes, signal, subprocess, sys
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE) as render:
    render.stdout.readline()
    signal.signal(signal.SIGINT, lambda *_: None)
    assert ctypes.windll.kernel32.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
    render.stdout.read()
sys.exit(render.returncode)
"""
# Farms send Ctrl-Break. This raises that signal in-process, which needs no console.
CTRL_BREAK = """
import os, signal, sys, threading, time
from acutance.plugins.cli import main
def raise_break():
    while not os.path.exists("out/a.2.exr"):
        time.sleep(0.01)
    signal.raise_signal(signal.SIGBREAK)
threading.Thread(target=raise_break, daemon=True).start()
del sys.argv[1]
main()
"""


@pytest.fixture
def graph(here):
    write_shot("in/a.{}.exr", [1, 2], 8)
    Path("graph.yaml").write_text(COPY_GRAPH)
    return "graph.yaml"


def test_piped_output_is_utf8(graph):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    process = subprocess.run(
        [PROGRAM, "farm", "openjd", graph, "--set", "to=東京"], capture_output=True, env=environment
    )
    assert "東京" in [parameter["default"] for parameter in yaml.safe_load(process.stdout)["parameterDefinitions"]]
    process = subprocess.run([PROGRAM, "render", "東京.yaml"], capture_output=True, env=environment)
    assert process.returncode == 2
    assert "東京.yaml" in process.stderr.decode()


@pytest.mark.parametrize("script", [CTRL_C, CTRL_BREAK], ids=["Ctrl-C", "Ctrl-Break"])
def test_interrupt_leaves_only_complete_frames(graph, script):
    frame_bytes = write_image("in/a.1.exr", make_plate(64)).read_bytes()
    for frame in range(2, 400):
        Path(f"in/a.{frame}.exr").write_bytes(frame_bytes)
    command = sys.executable, "-c", script, PROGRAM, "render", graph, "--set=to=out"
    process = subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW, timeout=120)
    assert (process.returncode, process.stderr.strip()) == (130, b"acutance: interrupted")
    assert 0 < len(list_file_names("out")) < 399
    assert all(name.startswith("a.") for name in list_file_names("out"))


def test_open_job_description_job_runs(acutance, graph):
    job = yaml.safe_load(acutance("farm", "openjd", graph, "--set", f"to={SPECIAL_CHARACTERS}"))
    values = {f"{{{{Param.{parameter['name']}}}}}": parameter["default"] for parameter in job["parameterDefinitions"]}
    action = job["steps"][1]["script"]["actions"]["onRun"]
    arguments = [action["command"], *action["args"]]
    for token, value in ({"{{Task.Param.Frames}}": "1-2"} | values).items():
        arguments = [argument.replace(token, value) for argument in arguments]
    subprocess.run(arguments, check=True, cwd=sys.prefix)
    assert list_file_names(SPECIAL_CHARACTERS) == ["a.1.exr", "a.2.exr"]


def test_opencue_command_survives_batch_file(acutance, graph, here):
    program = here / "farm (x64) tools" / "acutance.exe"
    program.parent.mkdir()
    program.write_bytes(PROGRAM.read_bytes())
    job = acutance("farm", "opencue", graph, "--set", f"to={SPECIAL_CHARACTERS}", "--program", program)
    command = list(ElementTree.fromstring(job).iter("layer"))[1].findtext("cmd")
    # The substitutions that Cuebot and then RQD apply.
    command = command.replace("#JOB#", "job").replace("#FRAMESPEC#", "1,2").replace("%", "%%")
    Path("frame.bat").write_text(
        "".join(f"^{character}" if character in "^&<>|" else character for character in command), "ascii"
    )
    subprocess.run([here / "frame.bat"], check=True)
    assert list_file_names(SPECIAL_CHARACTERS) == ["a.1.exr", "a.2.exr"]
