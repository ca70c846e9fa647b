"""Builds a Natron project that upscales the example shot. It runs in Natron's own Python, after footage.py:

    NatronRenderer -w Out examples/natron_project.py

from the root of the checkout; or open it in Natron with `Natron examples/natron_project.py`.
"""

from pathlib import Path

import NatronEngine

app = NatronEngine.natron.getInstance(0)
examples_directory = Path("examples").absolute()

plate = app.createReader(str(examples_directory / "footage" / "composite.####.exr"))
element = app.createReader(str(examples_directory / "footage" / "element.####.exr"))

upscale = app.createNode("org.acutance.Upscale")
upscale.connectInput(0, plate)
upscale.connectInput(
    [upscale.getInputLabel(index) for index in range(upscale.getMaxInputCount())].index("Matte1"), element
)
upscale.getParam("matte1Name").setValue("element")
upscale.getParam("analyse").trigger()

writer = app.createWriter(str(examples_directory / "out" / "natron.####.exr"))
writer.setScriptName("Out")
writer.connectInput(0, upscale)
# Otherwise the file keeps the project's format.
writer.getParam("formatType").set("input")
app.saveProjectAs(str(examples_directory / "out" / "example.ntp"))
