"""The one command that every rule runs: `python -m routeprobe.job STAGE [ARGUMENTS]`.

The variable ROUTEPROBE_PLAN names the frozen study. Each log starts with the line that runs its job by hand.
"""

import os
import shlex
import sys
from importlib import import_module
from pathlib import Path

from routeprobe.errors import exit_with_message
from routeprobe.files import read_text, write_text
from routeprobe.plan.study import PLAN_VARIABLE, Study

# Named and not imported, so that a probe job loads neither torch nor pandas.
_STAGES = {
    "download": "data.download:download_dataset",
    "prepare": "data.prepare:prepare_data",
    "fetch": "extract.checkpoints:fetch_model",
    "probe": "probe.job:probe_block",
    "inner_folds": "probe.inner_folds:score_inner_folds",
    "permute": "probe.permutations:permute",
    "paper_tables": "stats.paper:write_paper_tables",
    "control_tables": "stats.controls:write_control_tables",
    "causal_tables": "stats.causal:write_causal_tables",
    "paper_figures": "report.render:render_paper",
    "control_figures": "report.render:render_controls",
    "causal_figures": "report.render:render_causal",
    "page": "report.page:write_page",
}
_MODEL_TASKS = {
    "extract": "extract.job:extraction_task",
    "knockout": "causal.knockout:knockout_task",
    "patching": "causal.patching:patching_task",
}


def run_stage(study: Study, stage: str, *arguments: str) -> None:
    module, function = (_STAGES | _MODEL_TASKS)[stage].split(":")
    work = getattr(import_module(f"routeprobe.{module}"), function)
    if stage in _MODEL_TASKS:
        from routeprobe.extract.job import run_model_job

        model, condition = arguments
        run_model_job(study, study.run(model, condition, stage), work)
    elif stage in study.stage_keys:
        study.receipt(stage).unlink(missing_ok=True)
        work(study)
        write_text(study.receipt(stage), study.stage_keys[stage])
    else:
        work(study, *arguments)


if __name__ == "__main__":
    plan = os.environ[PLAN_VARIABLE]
    print(f"{PLAN_VARIABLE}={shlex.quote(plan)} python -m routeprobe.job {shlex.join(sys.argv[1:])}", flush=True)
    with exit_with_message():
        run_stage(Study.model_validate_json(read_text(Path(plan))), *sys.argv[1:])
