"""The tables and figures that apply to a study, by the section that makes them."""

from typing import NamedTuple

from routeprobe.config.conditions import CHAIN_OF_THOUGHT
from routeprobe.plan.study import Study

TYPESET_SUFFIXES = ("md", "tex")
FIGURE_SUFFIXES = ("pdf", "png")


class Section(NamedTuple):
    tables: list[str]
    """Written as CSV, then typeset."""
    figures: list[str]
    plain_tables: list[str]
    """Too long to typeset."""
    figure_data: list[str]


def sections(study: Study) -> dict[str, Section]:
    settings = study.settings
    found = {"paper": _paper(study)}
    if settings.controls.enabled:
        tables = ["verdicts", "protocols", "controlled_probes", "differences", "model_scores", "mcnemar_controlled"]
        found["control"] = Section(tables, ["protocols", "controlled_by_layer"], [], [])
    causal = ["logit_lens", *(kind for kind in ("knockout", "patching") if settings.intervened_formats(kind))]
    return found | {"causal": Section(causal, causal, [], [])}


def _paper(study: Study) -> Section:
    settings = study.settings
    has_charts = bool(settings.chart_formats)
    can_compare = has_charts and "table" in settings.formats
    tables = {
        "last_token_probes": True,
        "model_accuracy": True,
        "cot_ablation": CHAIN_OF_THOUGHT in study.conditions,
        "claim_only": "basic_chart" in settings.formats,
        "mcnemar": True,
        "attention": has_charts,
    }
    figures = {
        "auroc_by_layer": True,
        **{f"auroc_by_layer_{model}": True for model in settings.models},
        "auroc_heatmap": True,
        "probe_vs_model": True,
        "image_attention": has_charts,
        "attention_concentration": has_charts,
        "format_similarity": can_compare,
        "error_examples": True,
    }
    data = {
        "attention_layers.csv": has_charts,
        "attention_claims.csv": has_charts,
        "similarity.csv": can_compare,
        "examples.json": True,
        "provenance.json": True,
    }
    return Section(_applying(tables), _applying(figures), ["probe_layers", "predictions"], _applying(data))


def _applying(names: dict[str, bool]) -> list[str]:
    return [name for name, applies in names.items() if applies]
