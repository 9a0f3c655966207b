"""Whether a probe can read the stated answer of yes-or-no questions and of choices from the model's states."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from routeprobe.analyses.controls import phrases
from routeprobe.analyses.questions.probed import (
    GROUPS_PER_LABEL,
    LABELLED_TYPES,
    MOST_QUESTIONS,
    NO_SHARED_LABELS,
    Probed,
    probed,
)
from routeprobe.config.conditions import QUESTION_ONLY
from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.outputs.columns import BANDS, FORMAT, INTERVALS, NOT_MADE, POOLING, Column, N, points, ranged
from routeprobe.outputs.kinds import Figure, Table
from routeprobe.outputs.sections import QUESTION_INSIDE
from routeprobe.probe.classes import ClassProbe
from routeprobe.results.base import Row
from routeprobe.results.questions import QuestionResults
from routeprobe.stats.bootstrap import UNDEFINED, Estimate
from routeprobe.stats.classes import ClassBootstrap, macro_f1, predicted_classes
from routeprobe.stats.significance import not_made

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure as Canvas

_CONSTANT = "The state is the same for every question in the layers probed."
_PROBES = (
    f"{phrases.POOLINGS} Its label is the stated answer: yes or no, or the right letter of a choice. Its AUROC (%) is "
    "the chance that a question with a label is ranked above one without, averaged over the letters, so 50 is guessing."
)


def layer_rows(results: QuestionResults) -> Iterator[Row]:
    """Yield a row per model, type of answer, condition, pooling and layer.

    The types that can have no probe are there only where the study has no other, so that the file says why.
    """
    for one in [one for one in probed(results) if one.answer_type in LABELLED_TYPES] or probed(results):
        bootstrap, classes = _bootstrap(results, one), one.sample.classes
        for pooling in PAPER_POOLINGS:
            for layer in results.settings.probed_layers(one.answers.model):
                auroc = Estimate.missing(one.sample.why_not)
                scores: Row = dict.fromkeys(("accuracy", "macro_f1", "constant", "unconverged"), np.nan)
                if bootstrap:
                    fit = one.probes[pooling].by_layer[layer]
                    auroc, predicted = bootstrap.auroc(fit.scores).of_fixed_layer(), predicted_classes(fit.scores)
                    scores = {
                        "accuracy": np.mean(predicted == classes),
                        "macro_f1": macro_f1(classes, predicted),
                        "constant": fit.is_constant,
                        "unconverged": fit.unconverged,
                    }
                row = _names(one, pooling) | {"protocol": "controlled", "layer": layer, "n": len(classes)}
                yield row | auroc.columns("auroc") | scores | not_made(auroc.not_made)


def rows(results: QuestionResults) -> Iterator[Row]:
    """Yield the probe at its chosen layers and the model's own accuracy, per model, type, condition and pooling."""
    for one in probed(results):
        bootstrap, sample, has_evidence = _bootstrap(results, one), one.sample, one.answers.condition != QUESTION_ONLY
        is_right = one.answers.is_right_in_substance[np.isin(one.answers.places, sample.places)]
        own = results.bootstrap_of(sample.places).share(is_right)
        commonest = np.bincount(sample.classes).max() / len(is_right) if one.answer_type in LABELLED_TYPES else np.nan
        for pooling in PAPER_POOLINGS:
            auroc = accuracy = unaided = Estimate.missing(sample.why_not)
            if bootstrap:
                auroc, accuracy = _scores(bootstrap, one.probes[pooling])
                unaided, _ = _scores(bootstrap, one.unaided[pooling])
            row = _names(one, pooling) | {"n": len(is_right)} | auroc.columns("auroc")
            row |= unaided.columns("no_evidence_auroc") | (auroc - unaided if has_evidence else UNDEFINED).columns(
                "gain"
            )
            row |= accuracy.columns("accuracy") | own.columns("model_accuracy") | {"commonest_label_share": commonest}
            row["layers"] = " ".join(map(str, one.probes[pooling].chosen)) if bootstrap else ""
            yield row | not_made(auroc.not_made, unaided.not_made)


def _names(one: Probed, pooling: str) -> Row:
    return {**one.answers.names, "answer_type": one.answer_type, "pooling": pooling}


def _bootstrap(results: QuestionResults, one: Probed) -> ClassBootstrap | None:
    """Return the resampling of the probed questions, or None where there is no probe."""
    controls, groups = results.settings.controls, results.groups[one.sample.places]
    return ClassBootstrap(one.sample.classes, groups, controls.bootstrap, controls.seed) if one.probes else None


def _scores(bootstrap: ClassBootstrap, probe: ClassProbe) -> tuple[Estimate, Estimate]:
    """Return the AUROC and the accuracy at the chosen layers."""
    if probe.is_constant:
        return Estimate.missing(_CONSTANT), Estimate.missing(_CONSTANT)
    return bootstrap.auroc(probe.scores).of_probe(), bootstrap.accuracy(probe.scores).of_probe()


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the types that `layer_rows` has. Where there is no probe, one row stands for both poolings."""
    is_labelled, has_probe = table["answer_type"].isin(LABELLED_TYPES), table["layers"] != ""
    shown = table.assign(pooling=table["pooling"].where(has_probe), answer_type=table["answer_type"].str.capitalize())
    return shown[is_labelled | (not is_labelled.any())].drop_duplicates(["model", "answer_type", "format", "pooling"])


def notices(results: QuestionResults) -> Iterator[str]:
    """Yield what has no probe, which questions a probe left out, and a warning where fits did not converge."""
    for name in results.dataset.logs:
        yield f"{name} is a log. It holds answers and no states, so it has no attention, logit lens or probe."
    if any(one.answer_type not in LABELLED_TYPES for one in probed(results)):
        yield NO_SHARED_LABELS
    made = [one for one in probed(results) if one.probes]
    for name in dict.fromkeys(one.answer_type for one in made if one.sample.is_drawn):
        yield f"The probes of the type “{name}” read a random {MOST_QUESTIONS:,} of its questions, to bound their time."
    if rare := sorted({label for one in made for label in one.sample.rare_labels}):
        yield (
            f"The probes leave out choices whose right letter is {' or '.join(rare)}, where that letter is right in "
            f"fewer than {GROUPS_PER_LABEL} groups."
        )
    if stopped := results.table(layer_rows)["unconverged"].sum():
        yield f"L-BFGS stopped short of the optimum in {stopped:,.0f} fits. Set probe.solver to exact."


def draw(results: QuestionResults) -> Canvas:
    """Draw the AUROC by layer, with a row for each model and type that has a probe and a panel for each pooling."""
    style, table = results.style, results.table(layer_rows)
    made = table[table["auroc"].notna() & table["constant"].eq(False)]
    if made.empty:
        reasons = " ".join(dict.fromkeys(_shown(results.table(rows))[NOT_MADE]))
        return style.message(textwrap.fill(f"Not made: {reasons}", 100))
    lines = made.groupby(["model", "answer_type"], sort=False)
    figure, grid = style.panels(len(lines), len(PAPER_POOLINGS), sharex="row", sharey=True)
    for line, ((model, name), part) in zip(grid, lines, strict=True):
        for axes, pooling in zip(line, PAPER_POOLINGS, strict=True):
            style.by_layer(axes, part[part["pooling"] == pooling], "auroc", 100)
            style.reference_line(axes, 50)
            axes.set_title(f"{str(name).capitalize()}: {results.labels[pooling].lower()}")
        line[0].set_ylabel(f"{model}\nAUROC (%)")
    style.legend(figure, made["format"])
    return figure


DECLARED = [
    Table(
        name="label_probes",
        section=QUESTION_INSIDE,
        place=30,
        title="Probes of the stated answer",
        caption=f"{_PROBES} It is scored on held-out groups (questions that share evidence), at a layer chosen without "
        "them. Wording can give an answer away, so the gain is the AUROC less that on the same questions with no "
        "evidence. The last three columns are accuracies (%) on those questions: the probe's, that of the model's own "
        f"answers in substance, and that of always giving the commonest label. {INTERVALS}",
        rows=rows,
        notices=notices,
        shown=_shown,
        columns=[
            Column("Type", "answer_type", None),
            FORMAT,
            POOLING,
            N,
            ranged("AUROC", "auroc"),
            ranged("Gain", "gain", points)._replace(applies=lambda row: row.get("format") != QUESTION_ONLY.name),
            ranged("Probe's accuracy", "accuracy"),
            ranged("Model's accuracy", "model_accuracy"),
            Column("Commonest label", "commonest_label_share", applies=lambda row: False),
        ],
    ),
    Figure(
        name="label_probes",
        section=QUESTION_INSIDE,
        place=31,
        title="Probes of the stated answer, by layer",
        caption=f"{_PROBES} Each layer's probe is scored on held-out groups (questions that share evidence), among the "
        "questions that have that format. What the curve with no evidence reaches comes from the wording alone. A "
        f"layer whose state is the same for every question is left out. {BANDS}",
        draw=draw,
    ),
    Table(name="probe_layers", section=QUESTION_INSIDE, title="Every probe at every layer", rows=layer_rows),
]
