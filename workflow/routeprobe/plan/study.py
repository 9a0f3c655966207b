"""A planned study: its settings, its model runs and where every file lives.

The head process freezes one `Study` for all of its jobs, so an edit to the settings never reaches a queued job.
"""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from routeprobe.config.conditions import CLAIM_ONLY, evidence_name, mismatched
from routeprobe.config.settings import ModelSettings, Settings
from routeprobe.data.prompts import Template
from routeprobe.files import digest

PLAN_VARIABLE = "ROUTEPROBE_PLAN"
Kind = Literal["extract", "knockout", "patching"]


class Run(BaseModel):
    """One job that loads a model and writes one HDF5 file."""

    kind: Kind
    model: str
    condition: str
    fingerprint: dict[str, str] = {}
    """Hashes of what decides the file's content, for the parts that are at hand."""
    ticket: str = ""
    """Names the file's content in the paths of its probes."""
    is_stale: bool = True

    @property
    def settled_fingerprint(self) -> dict[str, str]:
        """Without the charts' pixels, which the same run of the workflow may draw again."""
        return {name: part for name, part in self.fingerprint.items() if name != "drawings"}


class Study(BaseModel):
    settings: Settings
    templates: dict[str, Template]
    weights: dict[str, str | None]
    """By model, a hash of its checkpoint folder. None for a hub name."""
    probe_key: str
    runs: list[Run] = []
    stage_keys: dict[str, str] = {}
    """For each stage whose files have fixed names, a hash of its code, settings and inputs."""

    @property
    def output(self) -> Path:
        return Path(self.settings.output)

    @property
    def download(self) -> Path | None:
        dataset = self.settings.dataset
        suffix = {"scitab": "json", "scitabalign_plus": "zip"}.get(dataset.source)
        if suffix is None or dataset.path is not None:
            return None
        return self.output / f"data/download/{dataset.source}-{digest(dataset.url)[:8]}.{suffix}"

    @property
    def source(self) -> Path | None:
        return Path(self.settings.dataset.path) if self.settings.dataset.path else self.download

    @property
    def claims(self) -> Path:
        return self.output / "data/claims.json"

    @property
    def table_only(self) -> Path:
        return self.output / "data/table_only.csv"

    @property
    def images(self) -> Path:
        return self.output / "data/images"

    @property
    def conditions(self) -> list[str]:
        return list(dict.fromkeys(run.condition for run in self.runs if run.kind == "extract"))

    @property
    def conditions_by_evidence(self) -> dict[str, list[str]]:
        """The conditions that share an inner-folds job, which keeps a cluster's jobs few. Empty without controls."""
        shared: dict[str, list[str]] = {}
        for condition in self.conditions if self.settings.controls.enabled else []:
            shared.setdefault(evidence_name(condition), []).append(condition)
        return shared

    @property
    def permuted_conditions(self) -> list[str]:
        controls = self.settings.controls
        return [*self.settings.ordered_formats, CLAIM_ONLY] if controls.enabled and controls.permutations else []

    @property
    def has_stale_runs(self) -> bool:
        return any(run.is_stale for run in self.runs)

    def has_mismatched(self, format: str) -> bool:
        return mismatched(format) in self.conditions

    def model(self, name: str) -> ModelSettings:
        return self.settings.model_registry[name]

    def run(self, model: str, condition: str, kind: str = "extract") -> Run:
        return next(run for run in self.runs if (run.kind, run.model, run.condition) == (kind, model, condition))

    def fetched(self, model: str) -> Path:
        entry = self.model(model)
        key = digest([entry.model_dump(include={"checkpoint", "revision", "layers", "image"}), self.weights[model]])
        return self.output / f"models/{model}/{key}.json"

    def result(self, model: str, condition: str, kind: str = "extract") -> Path:
        folder = "activations" if kind == "extract" else f"interventions/{kind}"
        return self.output / f"{folder}/{model}/{condition}.h5"

    def layer_blocks(self, model: str) -> dict[str, list[int]]:
        layers, size = self.settings.probed_layers(model), self.settings.probe.layers_per_job
        blocks = [layers[start : start + size] for start in range(0, len(layers), size)]
        return {f"{block[0]}-{block[-1]}": block for block in blocks}

    def probe_file(self, model: str, condition: str, block: str) -> Path:
        return self._probe_folder(model, condition) / f"layers-{block}.npz"

    def permutation_file(self, model: str, condition: str) -> Path:
        controls = self.settings.controls
        counts = f"{controls.permutations}-{min(controls.paper_shuffles, controls.permutations)}"
        return self._probe_folder(model, condition) / f"permutations-{counts}.npz"

    def inner_folds_file(self, model: str, evidence: str) -> Path:
        tickets = digest([(name, self.run(model, name).ticket) for name in self.conditions_by_evidence[evidence]])
        return self.output / f"probes/{self.probe_key}/{model}/{evidence}/{tickets[:12]}/inner-folds.npz"

    def _probe_folder(self, model: str, condition: str) -> Path:
        return self.output / f"probes/{self.probe_key}/{model}/{condition}/{self.run(model, condition).ticket}"

    def table(self, name: str, suffix: str = "csv") -> Path:
        return self.output / f"tables/{name}.{suffix}"

    def figure(self, name: str, suffix: str) -> Path:
        return self.output / f"figures/{name}.{suffix}"

    def figure_data(self, name: str) -> Path:
        return self.output / f"figures/data/{name}"

    @property
    def page(self) -> Path:
        return self.output / "report.html"

    def receipt(self, stage: str) -> Path:
        return self.output / f".receipts/{stage}"
