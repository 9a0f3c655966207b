"""The kinds of value that settings take, as users type them in YAML or on the command line."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _none_if_null(value: object) -> object:
    # Snakemake's --config delivers every nested value as a string.
    return None if value in ("null", "None", "~") else value


def typed(value: Any) -> Any:
    """The value with its numbers and booleans read. An image processor would take the string 'false' for true."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, str):
        return int(value) if value.isdecimal() else {"true": True, "false": False}.get(value.lower(), value)
    return value


def _as_texts(values: object) -> object:
    """A list of names, of which a single one may stand without brackets."""
    return [values] if isinstance(values, str) else values


def as_shapes(value: object) -> object:
    """A list of shapes, of which a single one may stand without brackets."""
    is_one = isinstance(value, list | tuple) and value and not isinstance(value[0], list | tuple)
    return [value] if is_one else value


def no_repeats(values: list[Any]) -> list[Any]:
    """The values, if each stands once."""
    if len(set(values)) < len(values):
        raise ValueError("names an entry twice")
    return values


def layer_choice(value: object) -> object:
    """The value, if it is `all` or a list of layer numbers."""
    listed = isinstance(value, list) and value and all(str(layer).isdecimal() for layer in value)
    if value != "all" and not listed:
        raise ValueError("should be 'all' or a list of layer numbers")
    return value


def plain_folder(folder: str) -> str:
    """The folder with `~` expanded, if a rule can name it."""
    if set(folder) & set("{}\n"):
        raise ValueError("can't hold braces, which Snakemake reads as wildcards")
    return str(Path(folder).expanduser())


def _expand_home(path: str) -> str:
    return str(Path(path).expanduser()) if path.startswith("~") else path


Number = BeforeValidator(_no_boolean)
Nullable = BeforeValidator(_none_if_null)
Count = Annotated[int, Field(ge=1), Number]
Natural = Annotated[int, Field(ge=0), Number]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), Number]
Location = Annotated[str, Field(min_length=1), AfterValidator(_expand_home)]
OptionalLocation = Annotated[Location | None, Nullable]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+-]*$", max_length=80)]
FormatName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=80)]
Names = Annotated[list[str], Field(min_length=1), AfterValidator(no_repeats)]
Texts = Annotated[list[str], BeforeValidator(_as_texts), AfterValidator(no_repeats)]
OptionalText = Annotated[Annotated[str, Field(min_length=1)] | None, Nullable]
