"""The names of formats, conditions and poolings, and what each condition shows the model."""

from typing import Literal, get_args

Format = Literal["table", "basic_chart", "chart_symbol", "line_chart", "swapped_chart"]
FORMATS: tuple[Format, ...] = get_args(Format)
CHART_FORMATS: tuple[str, ...] = FORMATS[1:]
CLAIM_ONLY = "claim_only"
CHAIN_OF_THOUGHT = "basic_chart_cot"
POOLINGS = ("last", "mean", "image_mean", "text_mean")
PAPER_POOLINGS = POOLINGS[:2]
_MISMATCHED = "_mismatched"


def mismatched(format: str) -> str:
    return format + _MISMATCHED


def is_mismatched(condition: str) -> bool:
    return condition.endswith(_MISMATCHED)


def evidence_format(condition: str) -> str | None:
    if condition == CLAIM_ONLY:
        return None
    return "basic_chart" if condition == CHAIN_OF_THOUGHT else condition.removesuffix(_MISMATCHED)


def evidence_name(condition: str) -> str:
    return evidence_format(condition) or CLAIM_ONLY


def shows_chart(condition: str) -> bool:
    return evidence_format(condition) in CHART_FORMATS
