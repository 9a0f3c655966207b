"""A study as the lists of files and resources that the rules name."""

import os
import re
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from routeprobe.config.settings import parse_settings
from routeprobe.errors import exit_with_message
from routeprobe.files import PACKAGE, SHIPPED, digest, read_text, write_text
from routeprobe.plan.outputs import FIGURE_SUFFIXES, TYPESET_SUFFIXES, Section, sections
from routeprobe.plan.planner import plan_study
from routeprobe.plan.staleness import is_fetch_stale, is_stage_stale
from routeprobe.plan.study import PLAN_VARIABLE, Study

_STATE = Path(".snakemake/routeprobe")


def settings_files() -> list[str]:
    """The shipped settings, then the working folder's own."""
    candidates = dict.fromkeys([SHIPPED / "config.yaml", Path("config.yaml").resolve()])
    return [str(path) for path in candidates if path.exists()]


class Wiring:
    def __init__(self, config: Mapping[str, Any], is_head: bool) -> None:
        """Snakemake reads the Snakefile again inside each cluster job, where the head's frozen study is used."""
        with exit_with_message():
            if is_head:
                self._plan(config)
            else:
                self.study = Study.model_validate_json(read_text(Path(os.environ[PLAN_VARIABLE])))
        self.output = self.study.settings.output
        self._sections = sections(self.study)
        # The rules' `python` is this one and runs this code, with or without an activated environment.
        for variable, folder in (("PATH", Path(sys.executable).parent), ("PYTHONPATH", PACKAGE.parent)):
            os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))

    def _plan(self, config: Mapping[str, Any]) -> None:
        self.study, dataset = plan_study(parse_settings(config))
        study = self.study
        if dataset is None and not study.has_stale_runs:
            print("routeprobe: the dataset is not here, so the activations are taken as they are.", file=sys.stderr)
        self._set_signal("model", True)
        for stage in study.stage_keys:
            self._set_signal(stage, is_stage_stale(study, stage, dataset))
        for model in study.settings.models:
            self._set_signal(f"fetch-{model}", is_fetch_stale(study, model))
        frozen = study.model_dump_json()
        path = (_STATE / f"study-{digest(frozen)}.json").absolute()
        if not path.exists():
            write_text(path, frozen)
        os.environ[PLAN_VARIABLE] = str(path)

    def signal(self, name: str) -> str:
        """An input that is newer than everything when its job must run, and older than everything otherwise."""
        return str(_STATE / digest(self.study.settings.output) / name)

    def _set_signal(self, name: str, must_run: bool) -> None:
        path = Path(self.signal(name))
        # Snakemake overlooks a newer file whose content is unchanged.
        write_text(path, str(time.time_ns()))
        if not must_run:
            os.utime(path, (1, 1))

    def stale_models(self, *kinds: str) -> str:
        """A constraint on `{model}/{condition}.h5` that only stale runs meet.

        A current file thus has no rule at all, and nothing that Snakemake notices can cost GPU time.
        """
        stale = [run for run in self.study.runs if run.is_stale and run.kind in kinds]
        paths = [rf"(?<={self._folder(run.kind)}/){re.escape(f'{run.model}/{run.condition}.h5')}" for run in stale]
        return f"(?={'|'.join(paths)})[^/]+" if paths else "(?!)"

    @staticmethod
    def _folder(kind: str) -> str:
        return "activations" if kind == "extract" else kind

    def download(self) -> list[str]:
        return _names(filter(None, [self.study.download]))

    def downloads(self) -> list[str]:
        """All that the model jobs still to run need from the network."""
        models = dict.fromkeys(run.model for run in self.study.runs if run.is_stale)
        return self.download() * bool(models) + _names(map(self.study.fetched, models))

    def data(self) -> list[str]:
        return _names([self.study.claims, self.study.table_only])

    def model_inputs(self, wildcards: Any) -> list[str]:
        return [*self.data(), str(self.study.fetched(wildcards.model)), self.signal("model")]

    def gpus(self, wildcards: Any) -> int:
        declared = self.study.model(wildcards.model).gpus
        return 1 if declared is None else declared

    def model_memory(self, wildcards: Any) -> int:
        return 32_000 * max(1, self.gpus(wildcards))

    def model_minutes(self, wildcards: Any, attempt: int) -> int:
        return 60 * max(1, self.gpus(wildcards)) * attempt

    def results(self, *kinds: str) -> list[str]:
        return _names(self.study.result(r.model, r.condition, r.kind) for r in self.study.runs if r.kind in kinds)

    def probes(self) -> list[str]:
        study = self.study
        return _names(
            study.probe_file(model, condition, block)
            for model in study.settings.models
            for condition in study.conditions
            for block in study.layer_blocks(model)
        )

    def inner_folds(self) -> list[str]:
        study = self.study
        return _names(study.inner_folds_file(m, e) for m in study.settings.models for e in study.conditions_by_evidence)

    def inner_fold_inputs(self, wildcards: Any) -> list[str]:
        conditions = self.study.conditions_by_evidence[wildcards.evidence]
        return _names(self.study.result(wildcards.model, condition) for condition in conditions)

    def permutations(self) -> list[str]:
        study = self.study
        return _names(study.permutation_file(m, c) for m in study.settings.models for c in study.permuted_conditions)

    def statistics(self, section: str) -> list[str]:
        names = self._section(section)
        tables = map(self.study.table, names.tables + names.plain_tables)
        return _names([*tables, *map(self.study.figure_data, names.figure_data)])

    def typeset(self, section: str) -> list[str]:
        return _names(self.study.table(n, suffix) for n in self._section(section).tables for suffix in TYPESET_SUFFIXES)

    def figures(self, section: str) -> list[str]:
        return _names(
            self.study.figure(n, suffix) for n in self._section(section).figures for suffix in FIGURE_SUFFIXES
        )

    def presented(self, *names: str) -> list[str]:
        return [
            f
            for name in names or self._sections
            for f in self.statistics(name) + self.typeset(name) + self.figures(name)
        ]

    def everything(self) -> list[str]:
        # Activations that were copied here alone need no data, and so no download.
        has_data = self.study.claims.exists() and (self.study.source is None or self.study.source.exists())
        return [str(self.study.page), *self.presented(), *self.data() * (has_data or self.study.has_stale_runs)]

    def warn_if_outdated(self) -> None:
        """New drawing code shows in the charts' pixels only after the plan was made."""
        with exit_with_message():
            runs = plan_study(self.study.settings).study.runs
        outdated = {(r.kind, r.model, r.condition) for r in runs if r.is_stale}
        if outdated - {(r.kind, r.model, r.condition) for r in self.study.runs if r.is_stale}:
            print(
                "routeprobe: the charts or the data changed during this run. The results are those of the earlier "
                "ones. Run again to extract from the new ones.",
                file=sys.stderr,
            )

    def _section(self, name: str) -> Section:
        return self._sections.get(name, Section([], [], [], []))


def _names(paths: Iterable[Path]) -> list[str]:
    return [str(path) for path in paths]
