"""What the plans of trials, remedies, repairs and tuning share: each asks a model again, after its own runs."""

from collections.abc import Iterable

from routeprobe.config.settings import Settings
from routeprobe.core import layout
from routeprobe.data.prompts.trial_templates import TrialTemplates
from routeprobe.data.records import Dataset
from routeprobe.data.sources.named import download_path
from routeprobe.plan.model_runs import PlannedRun, has_weights
from routeprobe.store.runs import Run
from routeprobe.trials.job import Answered


def answered_in(runs: list[PlannedRun], settings: Settings, templates: TrialTemplates) -> Answered:
    """One model's runs, led by these settings. A run that variants share has those of the first that planned it."""
    answered = Answered(runs=[one.run for one in runs], saved=[one.saved for one in runs], templates=templates)
    answered.runs[0] = answered.runs[0].model_copy(update={"settings": settings})
    return answered


def lacking(run: Run, dataset: Dataset | None) -> str:
    """Why a model whose runs are all saved can't be asked, or "". Asking again is no reason to fetch anything."""
    if dataset is None:
        return "the dataset is not on this machine"
    return "" if run.entry.is_served or has_weights(run) else "the weights are not on this machine"


def marker_of(run: Run, bundle: str, has_gpu_nodes: bool) -> str:
    """The marker of a job that asks the run's model. Its pattern chooses the rule."""
    local = layout.RAN_ON_CPU if has_gpu_nodes and run.entry.gpus == 0 else layout.INTERVENED
    return (layout.ASKED if run.entry.is_served else local).format(model=run.model, bundle=bundle)


def inputs_of(run: Run, paths: Iterable[str]) -> list[str]:
    """The inputs of a job that asks the run's model and reads these files."""
    return [layout.CLAIMS, *([] if run.entry.is_served else [run.fetched]), *paths]


def data_key(settings: Settings, known: Dataset | None) -> str | None:
    """The dataset's key. A download has none, as it is unknown to the first plan and the same in every later one."""
    return known.key if known and not download_path(settings.dataset) else None


def data_state(settings: Settings, runs: list[PlannedRun], known: Dataset | None) -> list[object]:
    """Whether the analyses will have the dataset, and its key."""
    return [known is not None or any(one.saved is None for one in runs), data_key(settings, known)]
