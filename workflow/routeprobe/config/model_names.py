"""Hub names and folders among `models` become entries of the registry, under names that are safe in paths."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from routeprobe.config.models import REGISTRY

_LONGEST = 76


def with_models_registered(config: Any) -> Any:
    """The unchecked settings, with an entry for each hub name or folder in `models`, and its name in its place."""
    if not isinstance(config, Mapping):
        return config
    listed, registry = config.get("models"), config.get("model_registry", REGISTRY)
    listed = [listed] if isinstance(listed, str) else listed
    if not (isinstance(listed, list) and isinstance(registry, Mapping)):
        return config
    entries, names = dict(registry), []
    for given in listed:
        if isinstance(given, str) and given not in registry and _is_checkpoint(given, config):
            name = next(name for name in _names_for(given) if _is_free(name, given, entries, config))
            entries[name] = {"checkpoint": given} | dict(entries.get(name, {}))
        else:
            name = given
        names.append(name)
    return {**config, "models": names, "model_registry": entries}


def _is_checkpoint(given: str, config: Mapping[str, Any]) -> bool:
    # A finished study may be opened where its model's folder is not.
    measured = os.path.join(os.path.expanduser(str(config.get("output", ""))), "activations", given)
    return "/" in given or os.path.isfile(os.path.join(given, "config.json")) or bool(given and os.path.isdir(measured))


def _names_for(checkpoint: str) -> Iterator[str]:
    """Its last part, then that with more and more of the parts before it, and at last with a number."""
    parts = [re.sub(r"[^A-Za-z0-9._+-]+", "_", part).strip("._+-") for part in Path(checkpoint).parts]
    parts = list(filter(None, parts)) or ["model"]
    # The hub's cache holds a model as models--OWNER--NAME/snapshots/COMMIT.
    if len(parts) > 2 and parts[-2] == "snapshots" and parts[-3].startswith("models--"):
        parts = [parts[-1][:8], *parts[-3].split("--")[1:]]
    names = ["--".join(parts[-length:])[-_LONGEST:].lstrip("._+-") for length in range(1, len(parts) + 1)]
    yield from names
    yield from (f"{names[0]}-{number}" for number in count(2))


def _is_free(name: str, checkpoint: str, entries: Mapping[str, Any], config: Mapping[str, Any]) -> bool:
    """Whether no other model has the name. An entry without a checkpoint holds further settings for this one."""
    if name not in entries:
        logs = config.get("responses")
        return name not in (logs if isinstance(logs, Mapping) else ())
    entry = entries[name]
    if not isinstance(entry, Mapping) or entry.get("endpoint"):
        return False
    return _plain(str(entry.get("checkpoint", checkpoint))) == _plain(checkpoint)


def _plain(checkpoint: str) -> str:
    return os.path.normpath(os.path.expanduser(checkpoint))
