"""The base class of every model that validates user input."""

from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, model_validator

from acutance.core.schema.name_matching import normalise_name
from acutance.core.schema.yaml_file import UnknownNameError


class StrictModel(BaseModel):
    """An immutable model that rejects unknown keys. Keys and choices are case-insensitive."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _normalise_names(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        values = {}
        for key, value in data.items():
            name = normalise_name(key)
            if name not in cls.model_fields:
                raise UnknownNameError(key, cls.model_fields)
            if name in values:
                raise ValueError(f"{name!r} is given twice")
            values[name] = _match_choice(value, cls.model_fields[name].annotation)
        # A null value selects the default.
        return {name: value for name, value in values.items() if value is not None}


def get_choices(annotation: Any) -> tuple[Any, ...]:
    """Return the values of every `Literal` in `annotation`, including those in an optional or a mapping."""
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return tuple(choice for argument in get_args(annotation) for choice in get_choices(argument))


def _match_choice(value: Any, annotation: Any) -> Any:
    """Return `value`, or each value of a mapping, with the spelling of the matching choice in `annotation`, if any."""
    choices = get_choices(annotation)
    if choices and isinstance(value, dict):
        return {key: _match_choice(item, annotation) for key, item in value.items()}
    if isinstance(value, str):
        return next((choice for choice in choices if normalise_name(str(choice)) == normalise_name(value)), value)
    return value
