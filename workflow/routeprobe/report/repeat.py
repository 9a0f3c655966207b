"""What the page shows so that a run can be repeated from it: the settings, and the files that they name."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from routeprobe.config.parse import with_variants
from routeprobe.config.settings import MAIN, Settings
from routeprobe.core.digests import file_digest
from routeprobe.core.errors import InputError
from routeprobe.core.files import read_text

REPEATED_OUTPUT = "results/repeated"
"""In the study's own folder a repeat would take the stored work, and replace the results."""


def pinned_settings(settings: Settings, revisions: Iterable[tuple[str, str, str]]) -> str:
    """Return the settings as YAML, with each model at its measured revision, given as (variant, model, revision)."""
    import yaml

    shown = settings.model_dump(mode="json")
    shown["output"] = REPEATED_OUTPUT
    for variant, model, revision in revisions:
        changed = shown if variant == MAIN else shown["variants"][variant]
        changed.setdefault("model_registry", {}).setdefault(model, {})["revision"] = revision
    named = {*settings.models, *(name for one in shown["variants"].values() for name in one.get("model_registry", {}))}
    shown["model_registry"] = {name: entry for name, entry in shown["model_registry"].items() if name in named}
    return yaml.safe_dump(shown, sort_keys=False, allow_unicode=True)


def own_templates(settings: Settings) -> dict[str, str]:
    """Return the text of each prompt template that the study or a variant names, by its path."""
    templates = {}
    for one in with_variants(settings).values():
        named = [*one.prompts.model_dump().values(), *(format.prompt for format in one.format_registry.values())]
        for path in named:
            if isinstance(path, str):
                # The planner has read every template that is used, so one that can't be read plays no part.
                with suppress(InputError):
                    templates[path] = read_text(Path(path))
    return templates


def claims_file_digest(settings: Settings) -> str | None:
    """Return the start of the SHA-256 of the dataset's file, or None where it is not one file on this machine."""
    return _digest(settings.dataset.path)


def log_digests(settings: Settings) -> dict[str, str | None]:
    """Return by its path the start of each log's SHA-256, or None where the log is not on this machine."""
    return {path: _digest(path) for path in settings.responses.values()}


def _digest(path: str | None) -> str | None:
    return file_digest(Path(path)) if path and Path(path).is_file() else None
