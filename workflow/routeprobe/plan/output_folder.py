"""What a run does to the output folder before its first job."""

import atexit
import os
from collections.abc import Mapping
from pathlib import Path

from filelock import BaseFileLock, Timeout

from routeprobe.config.checkpoint import remember_weights
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest
from routeprobe.core.locks import LEASE_SECONDS, acquired
from routeprobe.core.task import Task
from routeprobe.outputs.kinds import figure_paths
from routeprobe.plan.planner import Plan
from routeprobe.plan.steps import Step
from routeprobe.report.publish import Publish, adopt_first_release, outdated_manifests, withdraw
from routeprobe.store.runs import Run
from routeprobe.store.saved_work import is_kept, keep_public_file

# The first release kept no manifest of these.
_FIRST_TABLES = (
    "last_token_probes model_accuracy cot_ablation claim_only mcnemar attention probe_layers predictions verdicts "
    "protocols controlled_probes differences model_scores mcnemar_controlled logit_lens knockout patching"
)
_FIRST_FIGURES = (
    "auroc_by_layer auroc_heatmap probe_vs_model image_attention attention_concentration format_similarity "
    "error_examples protocols controlled_by_layer logit_lens knockout patching"
)
_FIRST_DATA = "attention_layers.csv attention_claims.csv similarity.csv examples.json provenance.json"


class Start(Task):
    """A run's first job. It keeps the model's files from being deleted, and removes results of other settings."""

    runs: list[Run]
    published: dict[str, str]
    """By manifest, the key of what this run publishes."""

    @classmethod
    def of(cls, plan: Plan, steps: Mapping[str, Step]) -> "Start":
        """The job that starts these steps of the plan."""
        published = {step.task.name: step.task.key() for step in steps.values() if isinstance(step.task, Publish)}
        return cls(output=plan.output, runs=[planned.run for planned in plan.runs.distinct], published=published)

    def is_done(self) -> bool:
        """Whether it has nothing to keep and nothing to remove."""
        return all(map(is_kept, self.runs)) and not outdated_manifests(self.output, self.published)

    def run(self, target: Path) -> None:
        # A workflow that imports this one takes no lock unless it calls our onstart. It still has to respect one.
        if _holding(self.output) not in os.environ:
            lock_output(self.output).release()
        for run in self.runs:
            keep_public_file(run)
            remember_weights(run.weights, self.output)
        adopt_first_release(self.output, _first_release_files(self.output))
        for manifest in outdated_manifests(self.output, self.published):
            withdraw(self.output, manifest)


def lock_output(output: Path) -> BaseFileLock:
    """The output folder's lock, held. Snakemake's own covers one working folder, and two can name one output."""
    waiting = f"routeprobe: {output} is locked. Waiting to see whether that run is still alive."
    try:
        return acquired(output.absolute() / layout.LEASE, waiting, LEASE_SECONDS + 2)
    except Timeout:
        raise InputError(f"another run is writing {output}. Wait for it to end, or choose another `output`.") from None


def hold_output(output: Path) -> None:
    """Lock the output folder until this process ends, and let its jobs know."""
    atexit.register(lock_output(output).release)
    os.environ[_holding(output)] = str(output)


def keep_model_files(plan: Plan) -> None:
    """Give each of the plan's public HDF5 files a second name that Snakemake does not know."""
    for planned in plan.runs.distinct:
        keep_public_file(planned.run)


def _holding(output: Path) -> str:
    return f"ROUTEPROBE_HOLDS_{digest(str(output))}"


def _first_release_files(output: Path) -> list[str]:
    figures = [*_FIRST_FIGURES.split(), *(f"auroc_by_layer_{model.name}" for model in output.glob("activations/*"))]
    names = [f"tables/{name}.{suffix}" for name in _FIRST_TABLES.split() for suffix in ("csv", "md", "tex")]
    names += [path for name in figures for path in figure_paths(name)]
    return [*names, *(f"figures/data/{name}" for name in _FIRST_DATA.split()), "report.html"]
