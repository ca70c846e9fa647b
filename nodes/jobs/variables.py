"""Substitution of `${name}` variables in a graph's values."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from acutance.core.schema.name_matching import normalise_name, suggest_name
from acutance.core.schema.yaml_file import Document, KeyPath
from acutance.core.system.paths import is_windows_path

# Group 1 is the second `$` of the escape `$${name}`, and group 2 is the name.
_VARIABLE = re.compile(r"\$(\$)?\{([^{}]*)\}")
_ENV_KEYS = {"env", "default"}


def find_variable_names(value: Any) -> Iterator[str]:
    """Yield the name of each variable in `value`, including those inside lists and mappings."""
    if isinstance(value, str):
        yield from (name for escape, name in _VARIABLE.findall(value) if not escape)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from find_variable_names(item)


class GraphVariables:
    """The variables of `document`: its `defaults`, and the `overrides` that `--set` gives.

    A default of the form `{env: NAME, default: VALUE}` is read from the environment. `environment` has each
    environment variable that was read, and is empty text for one that is unset.
    """

    def __init__(self, document: Document, defaults: Mapping[str, Any], overrides: Mapping[str, str]) -> None:
        self._document = document
        self.environment: dict[str, str] = {}
        # The names whose values come from outside the document, and those of the unset environment variables.
        self._external_names = set(map(normalise_name, overrides))
        self._unset_sources: dict[str, str] = {}
        self._values = {normalise_name(name): self._resolve_default(name, value) for name, value in defaults.items()}
        self._values |= {normalise_name(name): value for name, value in overrides.items()}

    def _resolve_default(self, name: str, declaration: Any) -> Any:
        """Return the value that `declaration` gives the variable `name`, or None if it gives none."""
        if not isinstance(declaration, dict):
            return declaration
        options = {normalise_name(key): value for key, value in declaration.items()}
        source = options.get("env")
        if (
            not (isinstance(source, str) and re.fullmatch(r"[A-Za-z_]\w*", source, re.ASCII))
            or set(options) - _ENV_KEYS
        ):
            raise self._document.make_error(
                ("variables", name), f"{name} must be text, or of the form {{env: SHOT, default: sh010}}"
            )
        if normalise_name(name) in self._external_names:
            return None
        self.environment[source] = os.environ.get(source, "")
        if not self.environment[source]:
            self._unset_sources[normalise_name(name)] = source
            return options.get("default")
        self._external_names.add(normalise_name(name))
        return self.environment[source]

    def substitute(self, value: Any, key_path: KeyPath, *, is_path: bool) -> Any:
        """Return `value`, which is at `key_path` in the document, with its variables replaced.

        Substitution runs once and after parsing, so a variable cannot add structure. With `is_path`, backslashes in
        the document separate directories on every system, while those in an external value are unchanged.
        """
        if isinstance(value, dict):
            return {key: self.substitute(item, (*key_path, key), is_path=is_path) for key, item in value.items()}
        if isinstance(value, list):
            return [self.substitute(item, (*key_path, index), is_path=is_path) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value

        def expand_in_path(match: re.Match[str]) -> str:
            expansion = self._expand(match, key_path)
            return expansion if normalise_name(match[2]) in self._external_names else expansion.replace("\\", "/")

        text = _VARIABLE.sub(lambda match: self._expand(match, key_path), value)
        if not is_path:
            return text
        if is_windows_path(text) and not Path(text).drive:
            raise self._document.make_error(
                key_path, f"{text} is a path on Windows; make it relative, or start it with a variable that --set gives"
            )
        return _VARIABLE.sub(expand_in_path, value.replace("\\", "/"))

    def _expand(self, match: re.Match[str], key_path: KeyPath) -> str:
        escape, name = match.groups()
        if escape:
            return match[0][1:]
        value = self._values.get(normalise_name(name))
        if not isinstance(value, str):
            source = self._unset_sources.get(normalise_name(name))
            other_names = set(self._values) - {normalise_name(name)}
            hint = f"; ${source} is unset or empty" if source else suggest_name(name, other_names)
            raise self._document.make_error(
                key_path, f"the variable {name!r} needs a value, as in --set {name}=x{hint}"
            )
        return value
