"""Every step of a study and its variants. Planning reads files, and changes nothing in `output`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from routeprobe.config.conditions import Role
from routeprobe.config.parse import with_variants
from routeprobe.config.settings import MAIN, Settings
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.data.dataset import load_source
from routeprobe.data.prepare import prepared_dataset
from routeprobe.data.records import Dataset
from routeprobe.data.sets.cutting import table_values
from routeprobe.data.sources.download import SOURCES as PUBLIC_SOURCES
from routeprobe.data.sources.named import download_path, source_path
from routeprobe.outputs.sections import ERRORS, PREDICTIONS, QUESTION_ERRORS, QUESTION_REMEDIES, REMEDIES, Section
from routeprobe.plan.model_layers import with_layers
from routeprobe.plan.model_runs import ModelRuns, PlannedRun
from routeprobe.plan.model_steps import data_steps, fetch_steps, measure_steps
from routeprobe.plan.probe_steps import ProbeSteps, stored_step
from routeprobe.plan.public import SECTION_TARGETS, Part, public_parts
from routeprobe.plan.remedy_steps import RemedySteps, with_remedies_decided
from routeprobe.plan.repair_steps import repair_steps
from routeprobe.plan.steps import Step
from routeprobe.plan.trial_steps import TrialSteps, with_errors_decided
from routeprobe.plan.tuning_steps import add_tuning, with_tuning_decided
from routeprobe.probe.limits import require_practical
from routeprobe.report.analyse import Analyse
from routeprobe.report.page import Page
from routeprobe.report.publish import Publish
from routeprobe.store.study import Study
from routeprobe.trials.model_trials import is_read_by_trials
from routeprobe.tuning.tuning import TUNING


class Plan:
    """A study's `steps`, by their first output and in an order in which they can run."""

    def __init__(self, settings: Settings, has_gpu_nodes: bool = False, is_for_check: bool = False) -> None:
        """With `has_gpu_nodes`, model jobs that need no GPU get a rule of their own.

        With `is_for_check`, it keeps the means to make its `images`, and plans its report only if asked for `steps`.
        """
        settings = with_errors_decided(with_remedies_decided(with_tuning_decided(settings)))
        self.settings, self.output = settings, Path(settings.output)
        self._as_given, source = with_variants(settings), source_path(settings)
        variants = {name: with_layers(one) for name, one in self._as_given.items()}
        loaded = load_source(settings) if source is None or source.exists() else None
        self.dataset = loaded[0] if loaded else None
        """None where the data is not on this machine."""
        self.images = loaded[1] if loaded and is_for_check else None
        self._known = self.dataset or prepared_dataset(self.output)
        if settings.asks_questions and self._known is None:
            raise InputError(
                f"dataset.path: {source} does not exist. To work without it, copy the study's data/claims.json into "
                f"{self.output / 'data'}."
            )
        self.runs = ModelRuns(variants, self.dataset, self._known if settings.asks_questions else None)
        steps = [*data_steps(settings, self.dataset), *fetch_steps(self.runs)]
        steps += measure_steps(self.runs, self.dataset, has_gpu_nodes)
        self.studies = {name: _study(one, self.runs.by_variant[name], self._known) for name, one in variants.items()}
        self.trials = TrialSteps(steps, self.dataset, self._known, has_gpu_nodes)
        self.remedies = RemedySteps(steps, self.dataset, self._known, has_gpu_nodes)
        for name, study in self.studies.items():
            if study.settings.explains_errors:
                study.trials = self.trials.add(study.settings, self.runs.by_variant[name])
            self.remedies.add(study, self.runs.by_variant[name])
            steps += repair_steps(study, self.runs.by_variant[name], self.dataset, self._known, has_gpu_nodes)
        if settings.tuning.enabled:
            main, known = self.studies[MAIN], (self.dataset, self._known)
            main.remedies[TUNING] = add_tuning(steps, main.settings, self.runs.by_variant[MAIN], *known, has_gpu_nodes)
        for study in () if settings.asks_questions else self.studies.values():
            if study.settings.local_models:
                require_practical(len(self.dataset.paired) if self.dataset else 0, study.settings.probe)
            steps += ProbeSteps(study).steps
        self.parts = public_parts(variants)
        self.before_report = steps
        if not is_for_check:
            self.steps = self._with_report(is_paper_only=False)

    @cached_property
    def steps(self) -> dict[str, Step]:
        """Every step. The keys of the report's take a second, as they cover most of the package's code."""
        return self._with_report(is_paper_only=False)

    def steps_for_paper(self) -> dict[str, Step]:
        """The steps where `paper` is the only target, which fits no inner folds."""
        return self._with_report(is_paper_only=True)

    def targets(self) -> dict[str, list[str]]:
        """The files behind each of the workflow's named targets."""
        missing, download = [planned.run for planned in self.runs.missing], download_path(self.settings.dataset)
        # Activations that were copied here alone need no data, and so no download.
        has_claims = missing or (self.dataset and (self.output / layout.CLAIMS).exists())
        data = [layout.CLAIMS] if has_claims else []
        weights = [run.fetched for run in missing if not run.entry.is_served]
        return {
            "all": [*data, *(path for part in self.parts for path in part.paths)],
            "downloads": [*([download] if download and missing else []), *weights],
            "activations": [planned.run.path for planned in self.runs.distinct if not planned.intervention],
        } | {
            name: [path for part in self.parts if part.section in sections for path in part.paths]
            for name, sections in SECTION_TARGETS.items()
        }

    def _with_report(self, is_paper_only: bool) -> dict[str, Step]:
        steps = {step.outputs[0]: replace(step) for step in (*self.before_report, *self._report_steps(is_paper_only))}
        # A missing file is made if a job that is due reads it, or if no job does. Deleted Gram matrices stay so.
        is_wanted: dict[str, bool] = {}
        for name, step in reversed(steps.items()):
            is_missing = not name.startswith(layout.MARKERS) and not (self.output / name).exists()
            step.is_due |= is_missing and is_wanted.get(name, True)
            is_wanted |= {path: step.is_due or is_wanted.get(path, False) for path in step.inputs}
        return steps

    def _report_steps(self, is_paper_only: bool) -> Iterator[Step]:
        archives: dict[str, dict[str, str]] = {name: {} for name in self.studies}
        for part in self.parts:
            if part.section:
                made = self._section_step(part.section, part.variant, is_paper_only)
                archives[part.variant][part.section.name] = made.outputs[0]
            else:
                made = self._page_step(part.variant, archives[part.variant])
            task = Publish(output=self.output, archive=made.outputs[0], folder=part.folder, name=part.name)
            yield made
            yield Step(task, part.paths, [*made.outputs, *self._published_before(part)], not task.is_done())

    def _published_before(self, part: Part) -> list[str]:
        """The public files that a part waits for. A page comes last, after all that it links to."""
        linked = [other for other in self.parts if other is not part and part.variant in (MAIN, other.variant)]
        return [] if part.section else [path for other in linked for path in other.paths]

    def _section_step(self, section: Section, variant: str, is_paper_only: bool) -> Step:
        study = self._as_read_by(section, self.studies[variant])
        # The paper's predictions have controlled scores only if the inner folds are there already.
        inner_folds = [self.output / path for paths in study.inner_folds.values() for path in paths.values()]
        if section is PREDICTIONS and is_paper_only and not all(map(Path.exists, inner_folds)):
            study.inner_folds = {}
        if "variants" in section.reads:
            study.variants = {n: self._as_read_by(section, other) for n, other in self.studies.items() if n != MAIN}
        task = Analyse(output=self.output, section_name=section.name, study=study)
        data = [layout.CLAIMS] if (study.dataset_key or study.trials or study.remedies) and self.dataset else []
        jobs = [job for planned in (study.trials, *study.remedies.values()) if planned for job in planned.jobs]
        inputs = [*data, *study.model_files(), *study.stored_files(), *jobs]
        return stored_step(task, layout.SECTIONS, inputs, section=section.name)

    def _as_read_by(self, section: Section, study: Study) -> Study:
        names = ("settings", "conditions", "activations", "dataset_key", *section.reads)
        fields = {name: getattr(study, name) for name in names}
        if "interventions" in fields:
            own = {
                p.intervention.name
                for p in self.runs.distinct
                if p.intervention and p.intervention.is_shown_in(section)
            }
            fields["interventions"] = {name: files for name, files in study.interventions.items() if name in own}
        # So that the targets `errors` and `remedies` run no condition that they do not read.
        if section in (ERRORS, QUESTION_ERRORS, REMEDIES, QUESTION_REMEDIES):
            fields["conditions"] = read = list(filter(is_read_by_trials, study.conditions))
            fields["activations"] = {
                model: {one.name: files[one.name] for one in read} for model, files in study.activations.items()
            }
        return Study(**fields)

    def _page_step(self, variant: str, archives: dict[str, str]) -> Step:
        # A download is unknown to the first plan, so its notes are read when the page is made.
        notes = None if download_path(self.settings.dataset) else self._known.notes if self._known else []
        settings = self._as_given[variant]
        task = Page(output=self.output, settings=settings, variant=variant, sections=archives, notes=notes)
        return stored_step(task, layout.PAGES, list(archives.values()))


def _study(settings: Settings, runs: list[PlannedRun], dataset: Dataset | None) -> Study:
    """A variant's model files, and what analyses take from the dataset, so that changing it costs no model job."""
    ran = {planned.run.condition.name for planned in runs}
    study = Study(settings=settings, conditions=[c for c in settings.conditions if c.name in ran], activations={})
    for planned in runs:
        run = planned.run
        files = study.sets if run.condition.role is Role.SETS else study.activations
        if planned.intervention:
            files = study.interventions.setdefault(planned.intervention.name, {})
        files.setdefault(run.model, {})[run.condition.name] = run.source
    if dataset and settings.asks_questions:
        study.dataset_key = dataset.key
    elif dataset and settings.dataset.source not in PUBLIC_SOURCES:
        crossed = dataset.paired_claims if dataset.has_own_sets else []
        study.columns = {claim.id: claim.columns for claim in dataset.claims if claim.columns}
        study.table_values = {claim.id: table_values(claim.table) if claim.table.rows else None for claim in crossed}
    return study
