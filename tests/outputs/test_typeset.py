"""A table's cells, and those as Markdown and LaTeX."""

import pandas as pd

from routeprobe.outputs.columns import MODEL, TEST, Column
from routeprobe.outputs.latex_table import as_latex
from routeprobe.outputs.typeset import as_markdown, typeset


def test_a_test_that_was_not_made_is_shown_so_with_its_reason():
    reason = "No group holds both labels."
    rows = pd.DataFrame(
        {
            "model": ["a", "b", "c", "d"],
            "score": [0.5, None, None, None],
            "p": [0.5, None, None, None],
            "p_holm": [1, None, None, None],
            "not_made": ["", reason, reason, None],
        }
    )
    table = typeset("Title", "Caption.", [MODEL, Column("Score", "score"), *TEST], rows, {})
    assert [row[1:3] for row in table.blocks[0][1]] == [
        ["50.0", "0.500"],
        ["not made", "not made"],
        ["not made", "not made"],
        ["–", "not made"],
    ]
    assert as_markdown(table).count(reason) == as_latex("name", table).count(reason) == 1
