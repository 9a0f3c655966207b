"""What a study says of a model whose recurrent layers have no attention."""

import numpy as np
import pandas as pd
import pytest

from routeprobe.analyses.browser.heat_maps import heat_maps
from routeprobe.analyses.paper import attention
from routeprobe.model.attention_maps import GRID
from routeprobe.stats.bootstrap import Bootstrap
from routeprobe.store.activations import ClaimsView, write_activations


@pytest.fixture
def claims(tmp_path):
    """Two claims in a model whose first, third and last layers are recurrent."""
    values = np.array([[np.nan, 0.2, np.nan, 0.4, np.nan], [np.nan, 0.4, np.nan, 0.8, np.nan]])
    rows = {f"attention/{name}": values for name in ("image_mass", "image_ratio", "image_ratio_no_sink", "gini", "cv")}
    rows["attention/map"] = np.tile(values[..., None, None] / GRID**2, (GRID, GRID))
    rows |= {name: np.array([0, 1]) for name in ("label", "tokens/image")} | {"paired": np.array([True, True])}
    rows |= {name: np.array(["a", "b"]) for name in ("claim_id", "group")}
    write_activations(tmp_path / "file.h5", 2, [([0, 1], rows)], {"recurrent_layers": [1, 3, 5]}, [])
    return ClaimsView(tmp_path / "file.h5")


def test_the_attention_tables_leave_them_out_and_say_so(claims):
    row = attention.measures(claims, Bootstrap(claims.labels, claims.groups, 20, 0))
    assert [row[name] for name in ("final_ratio", "mean_ratio", "gini")] == pytest.approx([0.6, 0.45, 0.45])
    assert [(one["layer"], round(one["image_ratio"], 3)) for one in attention.layer_means(claims)] == [
        (2, 0.3),
        (4, 0.6),
    ]
    assert [one["final_ratio"] for one in attention.final_ratios(claims)] == [0.4, 0.8]
    [notice] = attention.layer_notices(
        pd.DataFrame([row | {"model": "mine"}, {"model": "other", "image_out_of_window": 0}])
    )
    assert notice.startswith("3 layers of mine are recurrent")


def test_the_heat_map_has_the_other_layers(claims):
    assert next(heat_maps(claims, range(1)))["mass"] == [None, 0.2, None, 0.4, None]
