"""Whether a model is run on some drawn sets in a study of questions. They must never make that study fail."""

from collections import defaultdict
from collections.abc import Sequence

from routeprobe.core.errors import InputError
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.records import Dataset
from routeprobe.data.sets.asking import NO, YES
from routeprobe.data.split import split_of
from routeprobe.model.tokens import PromptEncoder
from routeprobe.store.activations import ClaimsView
from routeprobe.store.called_for import skills_of_errors
from routeprobe.store.runs import Run
from routeprobe.store.saved_work import find_saved

NOT_CALLED_FOR = (
    "The model's wrong answers did not call for these sets. Name the skill in diagnosis.skills to run them."
)


def is_called_for(run: Run, dataset: Dataset) -> bool:
    """Return whether the run's sets are needed: they are, unless the wrong answers call for other skills."""
    if run.chosen_by is None:
        return True
    if (path := find_saved(run.chosen_by)) is None:
        raise InputError(f"the saved work for {run.chosen_by.file} is gone. Run again.")
    unread = split_of(dataset, run.settings).held_out if run.searches_repairs else ()
    return run.condition.skill in skills_of_errors(run.settings, dataset, ClaimsView(path, paired_only=False), unread)


def require_told_apart(encoder: PromptEncoder, prompts: Sequence[Prompt], texts: Sequence[str]) -> None:
    """Refuse sets whose words a small vocabulary lacks, since every stage would fail for that reason alone."""
    tokenizer, shown = encoder.tokenizer, defaultdict(set)
    if any(tokenizer.unk_token_id in ending for ending in encoder.forced(prompts[0]).endings):
        raise InputError(f"its tokenizer lacks {YES!r} or {NO!r}")
    for prompt, text in zip(prompts, texts, strict=True):
        shown[prompt.group].add((prompt.image, *tokenizer.encode(text, verbose=False)))
    if any(len(distinct) < 4 for distinct in shown.values()):
        raise InputError("its tokenizer lacks the words or the numbers in which a set's questions differ")
