"""What a run does to the output folder before its first job."""

import sys
from pathlib import Path

from filelock import BaseFileLock

from routeprobe.config.checkpoint import remember_weights
from routeprobe.core import layout
from routeprobe.core.errors import InputError
from routeprobe.core.locks import LEASE_SECONDS, acquired_within, lease
from routeprobe.outputs.kinds import figure_paths
from routeprobe.plan.planner import Plan
from routeprobe.report.publish import Publish, adopt_first_release, withdraw_outdated
from routeprobe.store.saved_work import keep_public_file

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


def lock_output(output: Path) -> BaseFileLock:
    """Snakemake's own lock covers one working folder, and two of those can name one output."""
    lock = lease(output / layout.LEASE)
    if not acquired_within(lock, 0):
        print(f"routeprobe: {output} is locked. Waiting to see whether that run is still alive.", file=sys.stderr)
        if not acquired_within(lock, LEASE_SECONDS + 2):
            raise InputError(f"another run is writing {output}. Wait for it to end, or choose another `output`.")
    return lock


def keep_model_files(plan: Plan) -> None:
    for planned in plan.runs.distinct:
        keep_public_file(planned.run)


def tidy_output(plan: Plan) -> None:
    for planned in plan.runs.distinct:
        remember_weights(planned.run.weights, plan.output)
    figures = [*_FIRST_FIGURES.split(), *(f"auroc_by_layer_{m.name}" for m in plan.output.glob("activations/*"))]
    names = [f"tables/{name}.{suffix}" for name in _FIRST_TABLES.split() for suffix in ("csv", "md", "tex")]
    names += [path for name in figures for path in figure_paths(name)]
    adopt_first_release(plan.output, [*names, *(f"figures/data/{name}" for name in _FIRST_DATA.split()), "report.html"])
    withdraw_outdated(plan.output, (step.task for step in plan.steps.values() if isinstance(step.task, Publish)))
