"""The steps that fit probes, and the `Study` that lists their files."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from routeprobe.config.conditions import CLAIM_ONLY
from routeprobe.core import layout
from routeprobe.core.task import Task
from routeprobe.plan.steps import Step
from routeprobe.probe.evidence_tests import EvidenceTests
from routeprobe.probe.fitting import Controls
from routeprobe.probe.grams import KeepGrams
from routeprobe.probe.inner_folds import InnerFolds
from routeprobe.probe.layers import ProbeLayers
from routeprobe.probe.permutations import Permute
from routeprobe.probe.similarity import Similarity
from routeprobe.probe.transfer import Transfer
from routeprobe.store.keyed import Source, is_damaged
from routeprobe.store.study import Study


def stored_step(task: Task, pattern: str, inputs: list[str], **names: str) -> Step:
    """The step of a task whose file is in the store, under the task's key."""
    path = pattern.format(key=task.key(), **names)
    return Step(task, [path], inputs, is_damaged(task.output / path))


class ProbeSteps:
    """The probes' `steps` for one variant, and the `study` that tells the analyses where their files are."""

    def __init__(self, study: Study) -> None:
        self.steps: list[Step] = []
        self.study, settings = study, study.settings
        self._settings, self._output, self._controls = settings, Path(settings.output), Controls.of(settings)
        # The choice of layers, and their division among jobs, is given to each task apart.
        self._probe = settings.probe.model_copy(update={"layers": "all", "layers_per_job": 1})
        self._grams: dict[Source, str] = {}
        for model in settings.local_models:
            sources, layers = self.study.activations[model], settings.probed_layers(model)
            self._grams |= {one: self._keep_grams(model, name, one, layers) for name, one in sources.items()}
            self.study.probes[model] = {name: self._blocks(model, name, one, layers) for name, one in sources.items()}
            self.study.transfer[model] = self._transfer(model, sources, layers)
            if settings.reference in settings.formats and len(settings.formats) > 1:
                self.study.similarity[model] = self._similarity(model, sources)
            if settings.controls.enabled:
                self.study.inner_folds[model] = self._inner_folds(model, sources, layers)
                self.study.evidence_tests[model] = self._evidence_tests(model, sources, layers)
            if settings.controls.enabled and settings.controls.permutations:
                names = [*settings.formats, CLAIM_ONLY.name]
                self.study.permutations[model] = {n: self._permute(model, n, sources[n], layers) for n in sorted(names)}

    def _add(self, task: Task, pattern: str, sources: Iterable[Source], kept: Iterable[str] = (), **names: str) -> str:
        self.steps.append(stored_step(task, pattern, [*(source.path for source in sources), *kept], **names))
        return self.steps[-1].outputs[0]

    def _keep_grams(self, model: str, condition: str, source: Source, layers: list[int]) -> str:
        split = self._controls.split if self._settings.controls.enabled else None
        task = KeepGrams(output=self._output, source=source, layers=layers, split=split)
        return self._add(task, layout.GRAMS, [source], model=model, condition=condition)

    def _blocks(self, model: str, condition: str, source: Source, layers: list[int]) -> list[str]:
        size, paths = self._settings.probe.layers_per_job, []
        for block in (layers[start : start + size] for start in range(0, len(layers), size)):
            task = ProbeLayers(
                output=self._output,
                source=source,
                grams=self._grams[source],
                layers=block,
                probe=self._probe,
                controls=self._controls,
                is_controlled=self._settings.controls.enabled,
            )
            names = {"model": model, "condition": condition, "block": f"{block[0]}-{block[-1]}"}
            paths.append(self._add(task, layout.PROBES, [source], [task.grams], **names))
        return paths

    def _transfer(self, model: str, sources: dict[str, Source], layers: list[int]) -> str:
        formats = [sources[format.name] for format in self._settings.format_conditions]
        grams = [self._grams[source] for source in formats]
        task = Transfer(output=self._output, sources=formats, grams=grams, layers=layers, controls=self._controls)
        return self._add(task, layout.TRANSFER, formats, grams, model=model)

    def _similarity(self, model: str, sources: dict[str, Source]) -> str:
        reference = self._settings.reference
        formats = [format for format in self._settings.format_conditions if format.name != reference]
        names = [condition.name for format in formats for condition in (format, format.mismatched())]
        task = Similarity(
            output=self._output,
            reference=sources[reference],
            others={name: sources[name] for name in names if name in sources},
            layer_count=self._settings.model_registry[model].layer_count,
        )
        return self._add(task, layout.SIMILARITY, [task.reference, *task.others.values()], model=model)

    def _inner_folds(self, model: str, sources: dict[str, Source], layers: list[int]) -> dict[str, str]:
        by_evidence: dict[str, dict[str, Source]] = defaultdict(dict)
        for condition in self.study.conditions:
            by_evidence[(condition.format or condition).name][condition.name] = sources[condition.name]
        paths: dict[str, str] = {}
        for evidence, shared in by_evidence.items():
            grams = {name: self._grams[source] for name, source in shared.items()}
            task = InnerFolds(output=self._output, sources=shared, grams=grams, layers=layers, controls=self._controls)
            path = self._add(task, layout.INNER_FOLDS, shared.values(), grams.values(), model=model, evidence=evidence)
            paths |= dict.fromkeys(shared, path)
        return paths

    def _evidence_tests(self, model: str, sources: dict[str, Source], layers: list[int]) -> str:
        wrong = {format.name: format.mismatched().name for format in self._settings.format_conditions}
        pairs = {name: (sources[name], sources[other]) for name, other in wrong.items() if other in sources}
        task = EvidenceTests(output=self._output, pairs=pairs, layers=layers, seed=self._controls.seed)
        return self._add(task, layout.EVIDENCE_TESTS, chain(*pairs.values()), model=model)

    def _permute(self, model: str, condition: str, source: Source, layers: list[int]) -> str:
        controls = self._settings.controls
        task = Permute(
            output=self._output,
            source=source,
            grams=self._grams[source],
            layers=layers,
            probe=self._probe,
            controls=self._controls,
            permutations=controls.permutations,
            paper_shuffles=min(controls.paper_shuffles, controls.permutations),
        )
        return self._add(task, layout.PERMUTATIONS, [source], [task.grams], model=model, condition=condition)
