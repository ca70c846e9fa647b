"""The Natron projects that released versions of the plugin saved, with their absolute paths made relative."""

import gzip
from xml.etree import ElementTree

from support import ROOT

RELEASED_DIRECTORY = ROOT / "tests" / "released"
PROJECT_PATHS = {
    "13ff510": RELEASED_DIRECTORY / "project.ntp.gz",
    # It has every node of that release, with controls away from their defaults.
    "2be0957": RELEASED_DIRECTORY / "second_project" / "project.ntp.gz",
}
_CONVERTERS = {"Double": float, "Int": int, "Bool": int, "Choice": int}


def read_project(release):
    return gzip.decompress(PROJECT_PATHS[release].read_bytes())


def list_saved_nodes(release):
    """Return (script name, type, controls) for each top-level Acutance node in the project of `release`.

    `controls` maps a name to its value at frame 1 and, for a menu, the option's label.
    """
    nodes = []
    for node in ElementTree.fromstring(read_project(release)).findall("Project/*/item[Plugin_id]"):
        prefix, _, node_type = node.findtext("Plugin_id").rpartition(".")
        if prefix == "org.acutance":
            # A PyPlug's controls are inside their page.
            elements = [*node.findall("item[Type][Dimension]"), *node.findall("item[Name='controls']/item[Dimension]")]
            controls = {
                each.findtext("Name"): _read_control(each) for each in elements if each.findtext("Type") != "Button"
            }
            nodes.append((node.findtext("Plugin_script_name"), node_type, controls))
    assert nodes
    return nodes


def _read_control(control):
    text = control.findtext("item/Curve/KeyFrameSet/item/Value") or control.findtext("item/Value")
    return _CONVERTERS.get(control.findtext("Type"), str)(text), control.findtext("ChoiceLabel")
