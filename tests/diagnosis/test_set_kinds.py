"""A kind of counterbalanced set is one file."""

import re
import sys
from pathlib import Path

import pytest
from helpers import ROOT, planned, results_of, run_models, table_of, tiny_config

from routeprobe.analyses.diagnosis import claims as diagnosis
from routeprobe.core.errors import InputError
from routeprobe.data.sets import kinds
from routeprobe.data.sets.cutting import cut_sets

MANUAL = ROOT / "docs/development.md"


@pytest.fixture
def halfway(tmp_path, monkeypatch):
    """The manual's example, in a further folder of the package of kinds."""
    block, name = re.search(r"```python\n(# (data/sets/\S+).*?)```", MANUAL.read_text(), re.DOTALL).groups()
    assert (ROOT / "workflow/routeprobe" / name).parent.samefile(kinds.__path__[0])
    (tmp_path / "kinds").mkdir()
    (tmp_path / "kinds" / Path(name).name).write_text(block)
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path / "kinds")])
    yield Path(name).stem
    sys.modules.pop(f"{kinds.__name__}.{Path(name).stem}", None)


def test_the_manuals_kind_is_drawn_run_and_diagnosed(halfway, tiny, tmp_path):
    lean = {"formats": ["table"], "chain_of_thought": False, "controls": {"enabled": False}, "probe": {"layers": [1]}}
    config = tiny_config(tiny("llava"), tmp_path / "out", diagnosis={"sets": 8, "skills": [halfway]}, **lean)
    claims = planned(config).dataset.sets["halfway_4x1"]
    assert len(claims) == 32
    for claim in claims:
        name, side, level = re.fullmatch(r".+ for (.+) is (over|under) (.+)\.", claim.claim).groups()
        assert ((float(dict(claim.table.rows)[name]) > float(level)) == (side == "over")) == (
            claim.label == "Supported"
        )
    run_models(config)
    results = results_of(config)
    (row,), trees = table_of(results, "diagnosis").to_dict("records"), sum(c.table.columns[0] == "Tree" for c in claims)
    assert (row["skill"], row["sets"], row["sets_generated"]) == (halfway, 8, trees // 4)
    assert "a value and a level" in next(diagnosis.findings(results)).statement


def test_a_kind_that_can_edit_no_table_is_refused(halfway, monkeypatch):
    monkeypatch.setattr(kinds.set_kind(halfway), "edit", lambda table, values, rng: None)
    with pytest.raises(InputError, match="tables of 1x2 values give too few claims about a value"):
        cut_sets([], 8, (1, 2), 0, halfway)


def test_an_unknown_kind_is_refused_with_the_known_ones(tmp_path):
    with pytest.raises(InputError, match=r"diagnosis\.skills: 'compair' is no kind of set\. The kinds are: .*compare"):
        planned({"output": str(tmp_path), "dataset": {"source": "synthetic"}, "diagnosis": {"skills": ["compair"]}})
