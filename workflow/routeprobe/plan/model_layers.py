"""The number of layers of each model whose entry does not give it. A dry run needs it to show the probe jobs."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from routeprobe.config.model_size import config_folder, download_config, layers_in
from routeprobe.config.models import ModelSettings
from routeprobe.config.settings import Settings
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.store.activations import ClaimsView
from routeprobe.store.runs import checkpoint_part


def with_layers(settings: Settings) -> Settings:
    """The settings, with `layers` in the entry of each model that runs here."""
    registry = dict(settings.model_registry)
    for name in settings.local_models:
        if (entry := registry[name]).layers is None:
            registry[name] = entry.model_copy(update={"layers": _layers(name, entry, settings.output)})
    completed = settings.model_copy(update={"model_registry": registry})
    completed.require_probed_layers()
    return completed


def with_stated_layers(variants: Iterable[Settings]) -> set[str]:
    """The models whose entry gives `layers`, in settings that `with_layers` has not completed."""
    return {name for one in variants for name in one.models if one.model_registry[name].layers}


def _layers(name: str, entry: ModelSettings, output: str) -> int:
    """From the config.json on this machine, or else from the study's own files, and only then from the hub."""
    if folder := config_folder(entry):
        return layers_in(name, folder)
    pattern = Path(output, layout.ACTIVATIONS.format(model=name, condition="*"))
    for path in [*pattern.parent.glob(pattern.name), *pattern.parent.glob(".saved/*/*.h5")]:
        with suppress(InputError):
            claims = ClaimsView(path)
            if claims.poolings and claims.json_attribute("fingerprint").get("checkpoint") == checkpoint_part(entry):
                return len(claims.layers(claims.poolings[0])) - 1
    return layers_in(name, download_config(name, entry))
