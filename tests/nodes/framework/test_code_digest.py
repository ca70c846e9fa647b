"""`--resume` detects changed code."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import load_photograph, write_image

STUDIO_NODE_SOURCE = """
from acutance.nodes.declaration import ImageNode
from studio import helper

class Copy(ImageNode):
    source: ImageNode

    def render(self, frame):
        return self.source.plate(frame)
"""
RESUME_SCRIPT = """
from acutance.nodes.jobs.batch import Batch
from acutance.nodes.jobs.job import Job
from acutance.nodes.read import Read
from acutance.nodes.write import Write
from studio.node import Copy

job = Job([Write(source=Copy(source=Read(file="in.exr")), file="out.exr")])
print(Batch(resume=True).run([job]).rendered_count)
"""


@pytest.mark.slow
def test_resume_renders_again_after_studio_package_changes(here):
    write_image("in.exr", load_photograph(8))
    Path("studio").mkdir()
    Path("studio/node.py").write_text(STUDIO_NODE_SOURCE)
    environment = os.environ | {"PYTHONPATH": str(here)}
    rendered_counts = []
    # A process computes the code digest once, so each run needs its own.
    for gain in 1, 1, 2:
        Path("studio/helper.py").write_text(f"GAIN = {gain}")
        rendered_counts.append(int(subprocess.check_output([sys.executable, "-c", RESUME_SCRIPT], env=environment)))
    assert rendered_counts == [1, 0, 1]
