"""How conditions, poolings and routes are called in figures and typeset tables."""

from routeprobe.config.conditions import FORMATS, mismatched

FLIP_MARK = "†"
NAMES = {
    "table": "Table",
    "basic_chart": "Basic chart",
    "chart_symbol": "Symbol chart",
    "line_chart": "Line chart",
    "swapped_chart": "Swapped chart",
    "claim_only": "Claim only",
    "basic_chart_cot": "Basic chart, CoT",
    "last": "Last token",
    "mean": "Mean pool",
    "image_mean": "Image tokens",
    "text_mean": "Text tokens",
    "mismatched": "Mismatched",
    "bag_of_words": "Bag of words",
    "accuracy": "Model accuracy",
    "margin_auroc": "Margin AUROC",
    "last_auroc": "Last-token AUROC",
    "mean_auroc": "Mean-pool AUROC",
    "last_to_evidence": "Last token to evidence",
    "claim_to_evidence": "Claim to evidence",
    "last_to_claim": "Last token to claim",
    "twin": "Twin chart",
}
NAMES |= {mismatched(format): f"{NAMES[format]}, mismatched" for format in FORMATS}
