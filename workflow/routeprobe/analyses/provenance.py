"""What made each activation file."""

from collections.abc import Iterator

from routeprobe.outputs.kinds import Records
from routeprobe.outputs.sections import PAPER
from routeprobe.results.results import Results, Row


def records(results: Results) -> Iterator[Row]:
    for cell in results.cells(results.study.conditions):
        plain = ("checkpoint", "revision", "dtype", "hardware", "created", "routeprobe_version")
        nested = ("versions", "decoding", "dataset", "prompt_template", "image_options")
        yield {
            **cell.names,
            "label": cell.condition.label,
            "adapter": cell.claims.attributes.get("adapter", ""),
            **{name: cell.claims.attributes[name] for name in plain},
            **{name: cell.claims.json_attribute(name) for name in nested},
            "claims": len(cell.labels),
            "groups": results.bootstrap.groups,
            "largest_batch": int(cell.claims.read("batch_size").max()),
            "mean_tokens": float(cell.claims.read("tokens/total").mean()),
        }


def notices(results: Results) -> Iterator[str]:
    for model, runs in results.table(records).groupby("model", sort=False):
        if runs["dtype"].nunique() > 1:
            yield f"The conditions of {model} ran in different precisions, so small differences may be rounding."


DECLARED = [
    Records(
        name="provenance", section=PAPER, macro="provenance", records=records, notices=notices, bears_on_result=True
    )
]
