"""Each claim's response, margin and held-out probe scores, beside the claims file's own columns."""

from collections.abc import Iterator

import numpy as np

from routeprobe.config.poolings import PAPER_POOLINGS
from routeprobe.outputs.kinds import Table
from routeprobe.outputs.sections import PREDICTIONS
from routeprobe.results.cell import Cell
from routeprobe.results.results import Results, Row
from routeprobe.store.responses import LABEL_NAMES, answers


def rows(results: Results) -> Iterator[Row]:
    own_columns = list(dict.fromkeys(name for columns in results.study.columns.values() for name in columns))
    for cell in results.answered:
        claims = cell.all_claims
        fields = ("claim_id", "group", "paired", "margin", "stop_reason", "claim", "response")
        columns = {name: claims.read(name) for name in fields}
        for name, scores in _probe_scores(cell):
            columns[name] = np.full(len(claims.labels), np.nan)
            columns[name][columns["paired"]] = scores
        given = answers(claims, results.settings.answers)
        for place, label in enumerate(claims.labels):
            row: Row = cell.names | {"label": LABEL_NAMES[label], "answer": LABEL_NAMES[given[place]]}
            row |= {name: values[place] for name, values in columns.items()}
            own = results.study.columns.get(row["claim_id"], {})
            yield row | {f"{name} (claims file)" if name in row else name: own.get(name, "") for name in own_columns}


def _probe_scores(cell: Cell) -> Iterator[tuple[str, np.ndarray | float]]:
    """Positive for Supported. The paper's are at its best layer and are not flipped."""
    for pooling in PAPER_POOLINGS:
        controlled = cell.controlled(pooling)
        yield f"probe_score_{pooling}", controlled.scores if controlled else np.nan
        yield f"paper_probe_score_{pooling}", cell.best_layer(pooling).signed_scores


DECLARED = [Table(name="predictions", section=PREDICTIONS, rows=rows)]
