"""The settings that are compared: the command's own, and variants of it."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from acutance.core.errors import AcutanceError
from acutance.core.schema.name_matching import normalise_name, suggest_name
from acutance.nodes.framework.context import get_current_evaluator
from acutance.nodes.framework.fields import Bypass, ForAnalysis
from acutance.nodes.upscale.estimation import KernelEstimationNode
from acutance.nodes.upscale.node import Upscale

_SIZE_PARAMETERS = {"scale", "format"}


@dataclass(frozen=True)
class Setting:
    """A `name`, and the Upscale parameters in which the setting differs from the command's own."""

    name: str
    changes: Mapping[str, str]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `text` such as `grain=0 mix=0.8`."""
        lexer = shlex.shlex(text, posix=True)
        # A backslash separates directories on Windows.
        lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
        try:
            assignments = [word.partition("=") for word in lexer]
        except ValueError as error:
            raise AcutanceError(f"the variant {text!r} has an unclosed quotation mark") from error
        changes = {normalise_name(name.lstrip("-")): value for name, _, value in assignments}
        if not changes or not all(changes.values()) or len(changes) < len(assignments):
            raise AcutanceError(f"a variant takes each NAME=VALUE once, as in 'grain=0 mix=0.8', not {text!r}")
        choices = [
            field.name
            for field in Upscale.get_fields()
            if not (field.is_input or field.is_mapping or field.has_marker(Bypass) or field.name == "crop")
        ]
        if unknown_name := next((name for name in changes if name not in choices), None):
            raise AcutanceError(f"a variant cannot set {unknown_name!r}{suggest_name(unknown_name, choices)}")
        return cls(" ".join(text.split()), changes)

    def create_node(self, base: Upscale) -> Upscale:
        """Return `base` with `changes`. It shares the analysis of `base` unless they affect that."""
        if not self.changes:
            return base
        replaced_names = _SIZE_PARAMETERS if _SIZE_PARAMETERS & set(self.changes) else set()
        parameters: dict[str, Any] = {name: getattr(base, name) for name in base.model_fields_set - replaced_names}
        try:
            node = Upscale.create(**parameters | dict(self.changes))
            analysis_names = {field.name for field in Upscale.get_fields() if field.has_marker(ForAnalysis)}
            if not set(self.changes) & {*analysis_names, *KernelEstimationNode.model_fields}:
                get_current_evaluator().share_analysis(node, base)
            node.check()
        except AcutanceError as error:
            raise AcutanceError(f"the variant {self.name!r}: {error}") from error
        return node
