"""From config files and --config to checked settings, for the study and for each of its variants."""

import difflib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from routeprobe.answers import kinds
from routeprobe.answers.stated import StatedAnswer
from routeprobe.config.conditions import BASIC_CHART, BUILT_IN_FORMATS, TABLE
from routeprobe.config.models import ADDED_LATER, REGISTRY
from routeprobe.config.settings import MAIN, DatasetSettings, Settings
from routeprobe.config.tuned import compared_with_tuned
from routeprobe.core.errors import InputError, raise_if_any
from routeprobe.core.files import SHIPPED, read_text
from routeprobe.core.section import Section

# Variants are compared claim by claim, so all have the same claims and the same evidence.
_SAME_IN_ALL_VARIANTS = (
    "output",
    "dataset",
    "responses",
    "formats",
    "diagnosis",
    "extraction",
    "slices",
    "tuning",
    "variants",
)
_STATED = StatedAnswer().kind


def settings_files() -> list[str]:
    """The shipped settings, then the working folder's own."""
    candidates = dict.fromkeys([SHIPPED / "config.yaml", Path("config.yaml").resolve()])
    return [str(path) for path in candidates if path.exists()]


def read_settings(configfiles: list[str], overrides: list[str]) -> Settings:
    """The settings that Snakemake would see, given these values of its --configfile and --config."""
    config: dict[str, Any] = {}
    for changes in [*map(_read_file, [*settings_files(), *configfiles]), *map(_read_override, overrides)]:
        config = _merged(config, changes)
    return parse_settings(config)


def _read_file(name: str) -> Mapping[str, Any]:
    text = read_text(Path(name))
    try:
        # JSON may be indented with tabs, which YAML forbids.
        content = json.loads(text) if name.endswith(".json") else yaml.safe_load(text)
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{name}: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{name}: a settings file needs keys at its top level, such as `models:`")
    return content


def _read_override(entry: str) -> Mapping[str, Any]:
    name, has_value, value = entry.partition("=")
    if not has_value:
        raise InputError(f"--config {entry}: write it as name=value")
    try:
        return {name: yaml.load(value, yaml.BaseLoader)}
    except yaml.YAMLError:
        return {name: value}


def parse_settings(raw: Mapping[str, Any]) -> Settings:
    """Checked settings from a merged config, whose variants are checked too."""
    # A workflow that imports this one as a module reads none of the files above.
    config = _merged({"model_registry": _registered(raw.get("model_registry"))}, raw)
    settings = _validated(_for_questions(config) if _names_questions(config) else config, "the settings")
    if settings.tuning.compare:
        settings = _validated(compared_with_tuned(settings), "the settings of tuning.compare")
    with_variants(settings)
    return settings


def _registered(own: object) -> dict[str, Any]:
    """The shipped entries, but for those of `ADDED_LATER` whose name the user has given to a whole entry."""
    entries = own.items() if isinstance(own, Mapping) else ()
    whole = {name for name, entry in entries if isinstance(entry, Mapping) and "checkpoint" in entry}
    return {name: entry.model_dump() for name, entry in REGISTRY.items() if name not in whole & ADDED_LATER}


def as_questions(settings: Settings) -> Settings:
    """The same settings for a dataset that has turned out to hold questions."""
    return parse_settings(_for_questions(settings.model_dump()))


def _names_questions(config: Mapping[str, Any]) -> bool:
    dataset, answers = (
        part if isinstance(part := config.get(name), Mapping) else {} for name in ("dataset", "answers")
    )
    is_stated = "rule" in answers or answers.get("kind") == _STATED
    return is_stated or bool(config.get("responses")) or dataset.get("source") in ("chartqa", "logs")


def _for_questions(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config, with the defaults of a study of questions where it has those of the paper's study."""
    changes: dict[str, Any] = {"answers": {"kind": _STATED}}
    if config.get("formats", list(BUILT_IN_FORMATS)) == list(BUILT_IN_FORMATS):
        changes["formats"] = [TABLE, BASIC_CHART.name]
    papers, dataset = DatasetSettings().model_dump(include={"source", "path"}), config.get("dataset", {})
    if config.get("responses") and isinstance(dataset, Mapping) and papers.items() <= (papers | dict(dataset)).items():
        changes["dataset"] = {"source": "logs"}
    return _merged(config, changes)


def with_variants(settings: Settings) -> dict[str, Settings]:
    """By name, the study's own settings and then each variant's."""
    found = {MAIN: settings}
    for name, changes in settings.variants.items():
        if name == MAIN:
            raise InputError(f"variants.{name}: that name stands for the study itself. Choose another.")
        if fixed := [key for key in changes if key in _SAME_IN_ALL_VARIANTS]:
            raise InputError(f"variants.{name}.{fixed[0]}: this is the same in all variants. Run a study of its own.")
        merged = _merged(settings.model_dump(exclude={"variants"}), changes)
        found[name] = _validated(merged, f"the settings of variants.{name}")
        if type(found[name].answers) is not type(settings.answers):
            raise InputError(f"variants.{name}.answers.kind: this is the same in all variants. Run a study of its own.")
        for own, main in zip(found[name].format_conditions, settings.format_conditions, strict=True):
            if (own.image, own.text) != (main.image, main.text):
                raise InputError(f"variants.{name}.format_registry.{own.name}: only the prompt and label can differ")
    return found


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        are_mappings = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merged(merged[key], value) if are_mappings else value
    return merged


def _validated(raw: Mapping[str, Any], what: str) -> Settings:
    try:
        return Settings.model_validate(raw)
    except ValidationError as error:
        raise_if_any(f"{what} are not valid", [_describe(dict(problem)) for problem in error.errors()])
        raise


def _describe(problem: dict[str, Any]) -> str:
    where = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        known = [name for section in (*Section.__subclasses__(), *kinds().values()) for name in section.model_fields]
        key = str(problem["loc"][-1])
        close = [name for name in known if name != key and difflib.get_close_matches(key.lower(), [name.lower()])]
        return f"{where}: unknown setting" + (f" (did you mean {' or '.join(dict.fromkeys(close))}?)" if close else "")
    if isinstance(problem["input"], dict):
        return f"{where}: {message}" if where else message
    return f"{where}: {message} (got {problem['input']!r})"
