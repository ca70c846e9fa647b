"""The manual's generated pages, links and commands."""

import re
import runpy
import shlex

import pytest
from support import ROOT

from acutance.plugins.cli import create_app

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", path.read_text(encoding="utf-8")), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.slow
def test_generated_pages_are_up_to_date():
    for name, format_page in runpy.run_path(str(ROOT / "tools" / "references.py"))["PAGES"].items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == format_page(), "run tools/references.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_have_targets(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in list_anchors(target), link


@pytest.mark.slow
def test_commands_in_code_blocks_parse():
    blocks = [block for page in PAGES for block in CODE_BLOCK.findall(page.read_text(encoding="utf-8"))]
    commands = {command for block in blocks for command in re.findall(r"^acutance ([^\\\n]*)$", block, re.MULTILINE)}
    assert commands
    app = create_app()
    for command in sorted(commands):
        app.parse_args(shlex.split(command.partition(" # ")[0]), exit_on_error=False)
