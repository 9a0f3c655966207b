import json
import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest
import warm_snakemake
import yaml

from routeprobe import open_activations
from routeprobe.analyses import all_outputs
from routeprobe.config.checkpoint import declared_layer_count
from routeprobe.config.models import ModelSettings
from routeprobe.config.parse import parse_settings
from routeprobe.config.settings import MAIN
from routeprobe.core import layout
from routeprobe.core.garbage import collect_rarely
from routeprobe.data.prepare import Prepare
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.sources.download import Download
from routeprobe.data.sources.subject import with_subject
from routeprobe.extract.tasks import Fetch, Link, Measure
from routeprobe.plan.planner import Plan
from routeprobe.probe.evidence_tests import EvidenceTests
from routeprobe.probe.grams import KeepGrams
from routeprobe.probe.inner_folds import InnerFolds
from routeprobe.probe.layers import ProbeLayers
from routeprobe.probe.permutations import Permute
from routeprobe.probe.similarity import Similarity
from routeprobe.probe.transfer import Transfer
from routeprobe.report.analyse import Analyse
from routeprobe.report.page import Page
from routeprobe.report.publish import Publish
from routeprobe.results.results import Results

collect_rarely()

ROOT = Path(__file__).parents[1]
SCITAB = ROOT.parent / "shared/data/scitab/sci_tab.json"
needs_scitab = pytest.mark.skipif(not SCITAB.exists(), reason="SciTab is not in ../shared/data/scitab")
SHORT_PROMPTS = {path.stem: str(path) for path in sorted((ROOT / "tests/prompts").glob("*.txt"))}
"""The setting `prompts` for claims. A tiny model reads a token for each byte, so these save most of its work."""
PATTERNS = {
    "link_activations": layout.ACTIVATIONS,
    "link_intervention": layout.INTERVENTIONS,
    "probe": layout.PROBES,
    "analyse": layout.SECTIONS,
}


def __getattr__(name):
    """`CPU`, the tests' placement. It is made on demand, so that tests with no model need not import torch."""
    if name != "CPU":
        raise AttributeError(name)
    from routeprobe.model.loading.load import Placement

    return Placement(gpus=0, dtype="float32", batch_size=8, batch_tokens=1024)


def make_prompt(claim, image=None, table=None):
    evidence = [("template", "Table: "), ("table", table), ("template", "\n")] if table else []
    parts = (*evidence, ("template", "Check '"), ("claim", claim), ("template", "' now."))
    return Prompt(claim, 1, "group", True, "You verify claims.", parts, image)


def open_reader(folder, images, placement=None, **image_options):
    from routeprobe.model.loading.checkpoints import open_checkpoint
    from routeprobe.model.loading.load import load_model
    from routeprobe.model.reader import Reader
    from routeprobe.model.tokens import PromptEncoder

    settings = ModelSettings(checkpoint=str(folder), layers=declared_layer_count(folder), image=image_options)
    checkpoint = open_checkpoint("tiny", settings, folder)
    encoder = PromptEncoder(checkpoint.processor, checkpoint.config.image_token_id, image_options, images)
    return Reader(load_model("tiny", checkpoint, placement or __getattr__("CPU")), encoder)


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def tiny_config(model_folder, output, **changes):
    registry = {"tiny": {"checkpoint": str(model_folder), "layers": 4, "gpus": 0}}
    return {
        "output": str(output),
        "dataset": {"source": "synthetic", "limit": 8},
        "models": ["tiny"],
        "model_registry": registry,
        "formats": ["table", "basic_chart"],
        "generation": {"max_new_tokens": 3},
        "controls": {"permutations": 9, "paper_shuffles": 2, "bootstrap": 200},
        "diagnosis": {"sets": 2},
    } | changes


def planned(config):
    return Plan(with_subject(parse_settings(config)))


def run_tasks(plan, *kinds):
    """Every task of these kinds, in this process. Measured files also get their public names."""
    kinds = (*kinds, Link) if Measure in kinds else kinds
    for path, step in plan.steps.items():
        if isinstance(step.task, kinds):
            step.task.run(plan.output / path)
    return plan


def run_models(config):
    """The stages up to the HDF5 files."""
    return run_tasks(planned(config), Download, Prepare, Fetch, Measure).output


def results_of(config):
    """Fit the probes on the HDF5 files as they are now, and give what the analyses read."""
    kept = KeepGrams, EvidenceTests, Similarity
    plan = planned(config)
    # As in the workflow, a file that is there under its key is current.
    plan.steps = {path: step for path, step in plan.steps.items() if not (plan.output / path).exists()}
    run_tasks(plan, *kept, ProbeLayers, InnerFolds, Permute, Transfer)
    study = plan.studies[MAIN]
    return Results(
        plan.output, study.model_copy(update={"variants": {n: s for n, s in plan.studies.items() if n != MAIN}})
    )


def table_of(results, name):
    outputs = (one for one in all_outputs() if one.section.is_on_questions == results.settings.asks_questions)
    return results.table(next(one for one in outputs if one.name == name and hasattr(one, "rows")).rows)


@contextmanager
def blank_figures():
    """Each figure is made and laid out, but its files are empty. Writing them is most of what a report costs."""

    def laid_out(style, figure):
        figure.draw_without_rendering()
        return b"", b""

    with mock.patch("routeprobe.results.style.Style.save", laid_out):
        yield


def write_report(config):
    """The stages after the probes."""
    return run_tasks(planned(config), Analyse, Page, Publish).output


def run_study(config):
    run_models(config)
    results_of(config)
    return write_report(config)


def run_questions(config):
    """A whole study of questions, in this process."""
    run_models(config)
    return write_report(config)


def activations(config, condition, model="tiny"):
    return Path(config["output"], "activations", model, f"{condition}.h5")


def custom(path, claims, **more):
    """The `dataset` setting for these claims."""
    return {"source": "custom", "path": str(write_json(path, claims)), **more}


def snakemake(folder, *arguments, check=True):
    """Run in a copy of the checkout, or against this one, and give all that was printed."""
    snakefile = [] if (folder / "Snakefile").exists() else ["--snakefile", ROOT / "Snakefile"]
    words = list(map(str, [*snakefile, "--cores", "2", "--max-threads", "1", "-p", *arguments]))
    status, printed = warm_snakemake.run(words, folder, os.environ | {"HF_HUB_OFFLINE": "1"})
    assert (status == 0) == check, printed[-4000:]
    return printed


def jobs_in(printed):
    """By rule, the jobs that Snakemake planned or ran. Those of `PATTERNS` have the wildcards of their commands."""
    stats = re.search(r"^Job stats:\n.*\n.*\n((?:.*\n)*?)total ", printed, re.MULTILINE)
    jobs = {rule: [{}] * int(count) for rule, count in map(str.split, stats[1].splitlines())} if stats else {}
    outputs = re.findall(r"routeprobe\.job \S+ '?([^'\n]*?)'? 2>&1", printed)
    for rule in jobs:
        if pattern := next((pattern for name, pattern in PATTERNS.items() if rule.endswith(name)), None):
            found = (re.search(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", pattern) + "$", output) for output in outputs)
            jobs[rule] = [match.groupdict() for match in found if match] or jobs[rule]
    return jobs


def copy_checkout(target):
    """As a fresh clone would be: every file is new."""
    target.mkdir(exist_ok=True)
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(ROOT / name, target)
    for name in ("workflow", "resources", "envs", "profiles"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, target / name, ignore=ignore, copy_function=shutil.copy, dirs_exist_ok=True)
    if not (target / "slurm-a100").exists():
        (target / "slurm-a100").symlink_to((ROOT / "slurm-a100").readlink())
    return target


def inline_claims(count, **fields):
    """Claims for a custom JSON file, as twins on `count // 2` tables."""
    return [
        {
            "id": f"c{number}",
            "claim": f"A is {'above' if number % 2 else 'below'} {number // 2}.",
            "label": "Supported" if number % 2 else "Refuted",
            "table_column_names": ["Name", "Score"],
            "table_content_values": [["A", f"{number // 2}.5"], ["B", "3"]],
        }
        | fields
        for number in range(count)
    ]


def read_all(path):
    with open_activations(path) as file:
        names = []
        file.visit(names.append)
        return {name: file[name][...] for name in names if hasattr(file[name], "shape")}


def change(folder, **sections):
    """Edit the settings of a copy of the finished study."""
    config = yaml.safe_load((folder / "study.yaml").read_text())
    for name, value in sections.items():
        config[name] = config.get(name, {}) | value if isinstance(value, dict) else value
    write_json(folder / "study.yaml", config)


def dry_run(folder, *arguments):
    return jobs_in(snakemake(folder, *arguments, "--configfile", "study.yaml", "--dry-run"))


def real_run(folder, *arguments):
    return jobs_in(snakemake(folder, *arguments, "--configfile", "study.yaml"))


def wildcards(jobs, rule="link_activations", name="condition"):
    return {job[name] for job in jobs.get(rule, [])}
