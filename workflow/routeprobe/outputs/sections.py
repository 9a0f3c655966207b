"""The report's parts, in the page's order. One job makes each, so each says which files and settings it reads."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from routeprobe.config.settings import InterventionSettings, Settings

_SHUFFLES = {"permutations", "paper_shuffles"}
_OPTIONS: dict[str, object] = {"interventions": True, "diagnosis": True, "slices": True}
# The browser only has to know whether the heads bring marks for it to draw.
_FOR_BROWSER = _OPTIONS | {"controls": _SHUFFLES, "interventions": set(InterventionSettings.model_fields) - {"heads"}}


@dataclass(frozen=True, eq=False)
class Section:
    """A part of the report. One without a heading has files, and no place on the page."""

    name: str
    heading: str
    reads: tuple[str, ...] = ()
    """Fields of `Study` besides the activations."""
    ignores: dict[str, object] = field(default_factory=lambda: _OPTIONS | {"controls": _SHUFFLES})
    """Settings that it is not made again for, other than through its files."""
    introduction: str = ""
    applies: Callable[[Settings], bool] = lambda settings: True
    is_in_variants: bool = True
    is_on_questions: bool = False
    """Whether it is part of a study of questions, in which no section on claims is."""
    needs_states: bool = False
    """Whether its outputs read what is inside a model, so that served models are left out of them."""


RESULT = Section("result", "Result", ("probes", "inner_folds", "trials"))
ERRORS = Section("errors", "Why the answers were wrong", ("trials",), applies=lambda settings: settings.explains_errors)
DIAGNOSIS = Section(
    "diagnosis",
    "Diagnosis",
    ("sets", "table_values"),
    {"interventions": True, "slices": True, "probe": True, "controls": _SHUFFLES},
    needs_states=True,
)
REPAIR = Section(
    "repair",
    "Repair",
    ("sets", "table_values", "interventions"),
    {"slices": True, "probe": True, "controls": _SHUFFLES},
    needs_states=True,
)
REMEDIES = Section(
    "remedies",
    "Remedies",
    ("trials", "remedies", "interventions"),
    {"diagnosis": True, "slices": True, "probe": True, "controls": _SHUFFLES},
    "These are on the held-out half of the study's own charts, by the model's free response.",
    applies=lambda settings: settings.tries_remedies,
)
TRACE = replace(
    REPAIR,
    name="trace",
    heading="Trace and heads",
    introduction="These are on counterbalanced sets, which each result names. They read the margin, so no response is "
    "generated or parsed. A result on drawn sets does not explain the model's errors on the study's own data.",
)
COMPARISON = Section("comparison", "Comparison", ("probes", "inner_folds", "variants"), is_in_variants=False)
CONTROLS = Section(
    "controls",
    "Controls",
    ("probes", "inner_folds", "permutations", "evidence_tests"),
    _OPTIONS,
    "These are on the study's own claims. They ask whether a probe reads the label from the evidence, or owes its "
    "score to the wording or to chance.",
    applies=lambda settings: settings.controls.enabled,
    needs_states=True,
)
SLICES = Section(
    "slices", "Slices", ("probes", "inner_folds", "columns"), {"interventions": True, "controls": _SHUFFLES}
)
TRANSFER = Section("transfer", "Transfer", ("transfer",), needs_states=True)
PAPER = Section(
    "paper",
    "The protocol of Kumar et al.",
    ("probes", "similarity"),
    introduction="This is the method of “Encoded but Not Routed”, on the study's own claims. Each probe leaves out one "
    "claim, or one fold where probe.folds is set. Its scores can be high with no signal, so trust only those that the "
    "controls confirm.",
    needs_states=True,
)
CAUSAL = Section(
    "causal",
    "Causal tests",
    ("interventions",),
    {
        "diagnosis": True,
        "slices": True,
        "probe": True,
        "controls": _SHUFFLES,
        "interventions": {"repair", "trace", "heads"},
    },
    "These are on the study's own claims. They read the margin, so no response is generated or parsed. A mean margin "
    "weighs both labels equally.",
    needs_states=True,
)
PREDICTIONS = Section("predictions", "", ("probes", "inner_folds", "columns"))
BROWSER = Section("browser", "", ("probes", "inner_folds", "columns", "trials"), _FOR_BROWSER)

QUESTION_RESULT = Section("question_result", "Result", ("trials",), is_on_questions=True)
QUESTION_ERRORS = replace(ERRORS, name="question_errors", is_on_questions=True)
QUESTION_REMEDIES = replace(REMEDIES, name="question_remedies", is_on_questions=True)
QUESTION_DIAGNOSIS = replace(
    DIAGNOSIS,
    name="question_diagnosis",
    reads=("sets", "trials"),
    introduction="These results are on simple charts that routeprobe draws, with questions that take a yes or a no. A "
    "stage found there is not the reason for the errors on the study's own questions.",
    is_on_questions=True,
)
QUESTION_TRACE = replace(TRACE, name="question_trace", reads=("sets", "trials", "interventions"), is_on_questions=True)
QUESTION_REPAIR = replace(REPAIR, name="question_repair", reads=QUESTION_TRACE.reads, is_on_questions=True)
QUESTION_SCORES = Section("question_scores", "Scores in detail", is_on_questions=True)
QUESTION_COMPARISON = replace(COMPARISON, name="question_comparison", reads=("variants",), is_on_questions=True)
QUESTION_SLICES = replace(SLICES, name="question_slices", reads=(), is_on_questions=True)
QUESTION_INSIDE = Section(
    "question_inside",
    "Inside the model",
    ignores=_OPTIONS,
    is_on_questions=True,
    needs_states=True,
)
QUESTION_BROWSER = Section("question_browser", "", ("trials",), _FOR_BROWSER, is_on_questions=True)

SECTIONS = (
    *(RESULT, ERRORS, REMEDIES, DIAGNOSIS, TRACE, REPAIR, COMPARISON, CONTROLS, SLICES, TRANSFER, PAPER, CAUSAL),
    *(PREDICTIONS, BROWSER),
    *(QUESTION_RESULT, QUESTION_ERRORS, QUESTION_REMEDIES, QUESTION_DIAGNOSIS, QUESTION_COMPARISON, QUESTION_SCORES),
    *(QUESTION_SLICES, QUESTION_INSIDE, QUESTION_TRACE, QUESTION_REPAIR, QUESTION_BROWSER),
)
