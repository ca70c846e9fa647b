"""Writes docs/commands.md and docs/python-api.md from the code. A test fails while either is out of date."""

import annotationlib
import inspect
import re
from pathlib import Path

import acutance
from acutance.nodes.jobs.registry import load_node_classes
from acutance.plugins.cli import create_app
from acutance.plugins.cli.commands import COMMANDS
from acutance.plugins.cli.examples import EXAMPLES

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
NOTICE = "`python tools/references.py` generates this page."
# The node whose parameters each group of options has, if that is not the command's own node.
GROUP_NODES = {"Input": "Read", "Output": "Write"}
# The documented members of each public class.
CLASS_MEMBERS = {
    "Graph": ["load", "from_nodes", "with_variables", "check", "render"],
    "Kernel": ["taps"],
    "Shot": ["load", "of", "save", "kernel"],
}


def join_lines(text):
    return " ".join((text or "").split())


def link_node(name):
    return f"[{name}](nodes.md#{name.lower()})"


def format_option_row(argument):
    names = ", ".join(f"`{name}`" for name in argument.parameter.name)
    choices = ", ".join(f"`{choice}`" for choice in argument.get_choices() or ())
    text = join_lines(argument.parameter.help).replace("|", "\\|")
    default = argument.field_info.default
    notes = [
        f"One of {choices}." if choices else "",
        f"By default `{default}`." if default and type(default) in (int, float, str) else "",
    ]
    return f"| {names} | {join_lines(' '.join([text, *notes]))} |"


def format_command(app, node_name, shared_rows):
    """Return the lines for the command `app`, and add its batch options to `shared_rows`."""
    rows = []
    node_options = {}
    for argument in app.assemble_argument_collection(parse_docstring=True):
        if not argument.show or argument.children:
            continue
        group = argument.parameter.group[0].name
        node_class = load_node_classes().get(GROUP_NODES.get(group, node_name or group))
        is_keyword = argument.field_info.kind is inspect.Parameter.KEYWORD_ONLY
        if group == "Batch":
            shared_rows[format_option_row(argument)] = None
            node_options["The [batch options](#batch-options)"] = []
        elif (
            group != "Parameters" and is_keyword and node_class and argument.field_info.name in node_class.model_fields
        ):
            node_options.setdefault(f"From {link_node(node_class.__name__)}: ", []).append(f"`{argument.names[-1]}`")
        else:
            rows.append(format_option_row(argument))
    table = ["", "| argument | |", "|---|---|", *rows] if rows else []
    notes = [f"- {title}{', '.join(names)}." for title, names in node_options.items()]
    return [*table, *([""] if notes else []), *notes]


def format_commands_page():
    """Return the reference of every command."""
    lines = ["# Commands", "", f"{NOTICE} `acutance COMMAND --help` has the same text."]
    shared_rows = {}
    for name, entry in COMMANDS.items():
        app = create_app([name])[name]
        lines += ["", f"## {name}", "", entry.read_summary()]
        if name in EXAMPLES:
            lines += ["", "```", *(f"acutance {example}" for example in EXAMPLES[name]), "```"]
        if app.default_command:
            lines += format_command(app, entry.node_name, shared_rows)
        for subcommand in (each for each in app if not each.startswith("-")):
            summary = join_lines(inspect.getdoc(app[subcommand].default_command).partition("\n\n")[0])
            lines += ["", f"### {name} {subcommand}", "", summary, *format_command(app[subcommand], None, shared_rows)]
    lines += ["", "## Batch options", "", "| option | |", "|---|---|", *shared_rows]
    return "\n".join(lines) + "\n"


def format_signature(name, function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function, annotation_format=annotationlib.Format.STRING).parameters.values()
        if parameter.name != "self"
    ]
    return f"`{name}{inspect.Signature(parameters)}`"


def format_docstring(value):
    """Return the paragraphs of the docstring of `value`, with only the names of a node's keywords."""
    text, _, keywords = inspect.getdoc(value).partition("Other keywords:")
    names = ", ".join(f"`{name}`" for name in re.findall(r"^(\w+):", keywords, re.MULTILINE))
    return [text.strip(), *([f"`settings` are [node parameters](nodes.md): {names}."] if names else [])]


def format_python_page():
    """Return the reference of every name in `acutance`."""
    paragraphs = ["# Python reference", f"{NOTICE} [Python](python.md) is the guide."]
    for name in acutance.__all__:
        value = getattr(acutance, name)
        signature = [] if name in ("AcutanceError", "Graph", "Shot") else [format_signature(name, value)]
        paragraphs += [f"## {name}", *signature, *format_docstring(value)]
        for member_name in CLASS_MEMBERS.get(name, ()):
            member = getattr(value, member_name)
            label = f"{name}.{member_name}"
            paragraphs += [
                f"### {label}",
                *([] if isinstance(member, property) else [format_signature(member_name, member)]),
                *format_docstring(member),
            ]
    return "\n\n".join(paragraphs) + "\n"


PAGES = {"commands.md": format_commands_page, "python-api.md": format_python_page}

if __name__ == "__main__":
    for file_name, format_page in PAGES.items():
        (DOCS_DIRECTORY / file_name).write_text(format_page(), encoding="utf-8", newline="\n")
