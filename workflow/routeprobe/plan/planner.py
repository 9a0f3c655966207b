"""From settings to a `Study` that knows which of its model runs are out of date. Nothing is written here."""

import json
from pathlib import Path
from typing import NamedTuple

from routeprobe.activations import open_activations
from routeprobe.config.checkpoint import declared_layer_count, is_hub_name, require_layer_count
from routeprobe.config.conditions import is_mismatched
from routeprobe.config.settings import Settings
from routeprobe.data.prompts import load_template
from routeprobe.data.records import Dataset
from routeprobe.data.sources import load_source
from routeprobe.errors import InputError
from routeprobe.files import code_digest, digest
from routeprobe.plan.fingerprints import checkpoint_digest, deciding_parts, fingerprint, is_current
from routeprobe.plan.staleness import stage_keys
from routeprobe.plan.study import Kind, Run, Study
from routeprobe.probe.limits import require_practical

_INTERVENTIONS: tuple[Kind, ...] = ("knockout", "patching")


class Plan(NamedTuple):
    study: Study
    dataset: Dataset | None
    """None where the data is not on this machine."""


def plan_study(settings: Settings) -> Plan:
    study = Study(
        settings=settings,
        templates={name: load_template(settings.prompts, name) for name in _templated_conditions(settings)},
        weights={name: _weights(settings, name) for name in settings.models},
        probe_key=_probe_key(settings),
    )
    dataset = load_source(settings, study.source)[0] if study.source is None or study.source.exists() else None
    conditions = settings.conditions
    if dataset is not None:
        require_practical(len(dataset.paired), settings.probe)
        if len({claim.group for claim in dataset.claims if claim.id in dataset.paired}) < 2:
            conditions = [condition for condition in conditions if not is_mismatched(condition)]
    tasks: list[tuple[Kind, str]] = [("extract", condition) for condition in conditions]
    tasks += [(kind, format) for kind in _INTERVENTIONS for format in settings.intervened_formats(kind)]
    study.runs = [
        _checked(study, Run(kind=kind, model=model, condition=condition), dataset)
        for model in settings.models
        for kind, condition in tasks
    ]
    _require_inputs_of_stale_runs(study, dataset)
    study.stage_keys = stage_keys(study, dataset)
    return Plan(study, dataset)


def _templated_conditions(settings: Settings) -> list[str]:
    return [*settings.conditions, "table"] if settings.interventions.patching else settings.conditions


def _weights(settings: Settings, name: str) -> str | None:
    model = settings.model_registry[name]
    folder = Path(model.checkpoint)
    if not folder.is_dir():
        return None
    require_layer_count(name, model, declared_layer_count(folder))
    return checkpoint_digest(folder)


def _probe_key(settings: Settings) -> str:
    probe = settings.probe.model_dump(exclude={"layers_per_job"})
    controls = settings.controls.model_dump(include={"enabled", "folds", "seed"})
    return digest([probe, controls, code_digest("probe", "activations.py")])[:12]


def _checked(study: Study, run: Run, dataset: Dataset | None) -> Run:
    wanted = fingerprint(study, run, dataset)
    path = study.result(run.model, run.condition, run.kind)
    if path.exists():
        with open_activations(path) as file:
            if is_current(json.loads(file.attrs.get("fingerprint", "{}")), wanted):
                return run.model_copy(update={"fingerprint": wanted, "ticket": file.attrs["ticket"], "is_stale": False})
    return run.model_copy(update={"fingerprint": wanted, "ticket": digest(deciding_parts(wanted))[:12]})


def _require_inputs_of_stale_runs(study: Study, dataset: Dataset | None) -> None:
    for run in study.runs:
        if not run.is_stale:
            continue
        checkpoint = study.model(run.model).checkpoint
        need = f"{study.result(run.model, run.condition, run.kind)} is missing or was made under other settings"
        if dataset is None and study.download is None:
            raise InputError(f"dataset.path: {study.source} does not exist. It is needed because {need}.")
        if study.weights[run.model] is None and not is_hub_name(checkpoint):
            raise InputError(
                f"model_registry.{run.model}.checkpoint: {checkpoint} is neither a folder nor a hub name. "
                f"It is needed because {need}."
            )
