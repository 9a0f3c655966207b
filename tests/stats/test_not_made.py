"""A test that the data do not allow is shown as not made, with the reason, in every table that has it."""

import h5py
import numpy as np
import pytest
from helpers import custom, inline_claims, results_of, run_models, table_of, tiny_config
from scipy.stats import binomtest
from statsmodels.stats.multitest import multipletests

from routeprobe.analyses import all_outputs
from routeprobe.outputs.kinds import Figure
from routeprobe.stats.bootstrap import Bootstrap
from routeprobe.stats.sign_flips import p_of_largest

CLAIMS = 24
Y = np.arange(CLAIMS) % 2
SINGLES, TWINS = np.arange(CLAIMS), np.arange(CLAIMS) // 2
SAID = np.where(np.arange(CLAIMS) < 14, Y, 1 - Y)


@pytest.fixture(scope="module")
def study_of(tmp_path_factory, tiny):
    """`study_of(groups, ...)` gives the results of a study whose last token alone knows the label."""
    folder = tmp_path_factory.mktemp("not_made")
    claims = [claim | {"kind": "rare" if n in (1, 3) else "usual"} for n, claim in enumerate(inline_claims(CLAIMS))]
    config = tiny_config(tiny("llava"), folder / "out", formats=["table"], diagnosis={"enabled": False})
    config |= {"dataset": custom(folder / "claims.json", claims), "slices": ["kind"]}
    files, rng = sorted(run_models(config).glob("activations/tiny/*.h5")), np.random.default_rng(0)
    for path in files:
        with h5py.File(path, "r+") as file:
            file["response"][:] = np.where(SAID, "Supported", "Refuted").tolist()
            for pooling, signal in (("mean", 0), ("last", 3 * (path.stem == "table"))):
                states = file[f"hidden/{pooling}"]
                states[1:] = rng.normal(size=states.shape)[1:] + signal * Y[:, None]

    def results(groups, **changes):
        for path in files:
            with h5py.File(path, "r+") as file:
                file["group"][:] = groups.astype(str).tolist()
        return results_of(config | changes)

    return results


def own_row(results, name, pooling="last"):
    return table_of(results, name).set_index(["format", "pooling"]).loc["table", pooling]


@pytest.mark.parametrize(
    ("groups", "changes", "why_no_score", "why_no_test"),
    [
        (SINGLES, {}, "No group holds both", "No group holds both"),
        (np.arange(CLAIMS) % 12, {}, "No group holds both", "No group holds both"),
        (np.where(SINGLES < 6, TWINS, SINGLES), {}, "Only 6 of the 24", "shuffling: 3, where 8"),
        (TWINS, {"controls": {"permutations": 0}}, "set to 0", "set to 0"),
        (TWINS, {"probe": {"layers": [0]}}, "same for every claim", "same for every claim"),
    ],
    ids=["single claims", "one label in each group", "three twins", "no shuffles", "constant state"],
)
def test_shuffles_that_show_nothing_are_not_made(study_of, groups, changes, why_no_score, why_no_test):
    results = study_of(groups, **changes)
    score, test = own_row(results, "protocols"), own_row(results, "controlled_probes")
    assert np.isnan([score["paper_shuffled_auroc"], test["permutation_p"], test["permutation_p_holm"]]).all()
    assert why_no_score in score["not_made"]
    assert why_no_test in test["not_made"]


def test_with_single_claims_every_missing_test_has_its_reason(study_of):
    results = study_of(SINGLES)
    verdict = table_of(results, "verdicts").iloc[0]
    assert (verdict["verdict"], verdict["not_made"]) == ("inconclusive", verdict["reason"])
    differences = table_of(results, "differences")
    assert differences["p"].isna().tolist() == (differences["not_made"] != "").tolist()
    assert differences["p"].isna().sum() == 2, "each probe's gain over mismatched evidence"
    slices = table_of(results, "slices").set_index("value")
    assert np.isnan(slices.loc["rare", "last_auroc"])
    assert "both labels" in slices.loc["rare", "not_made"]
    assert slices.loc["usual", "not_made"] == ""
    figure = next(one for one in all_outputs() if isinstance(one, Figure) and one.name == "protocols").draw(results)
    assert "Labels shuffled: not made" in [text.get_text() for text in figure.legends[0].texts]


def test_twins_get_every_test_and_the_least_p_that_was_possible(study_of):
    results = study_of(TWINS)
    test = own_row(results, "controlled_probes")
    assert test[["permutation_p", "least_p_holm", "not_made"]].tolist() == [0.1, 0.4, ""]
    assert own_row(results, "protocols")["paper_shuffled_auroc"] < own_row(results, "protocols")["paper_auroc"]


@pytest.mark.parametrize(("name", "released"), [("", "mcnemar"), ("_controlled", "mcnemar_controlled")])
def test_the_last_tokens_probe_is_tested_against_the_model(study_of, name, released):
    results = study_of(TWINS)
    both, last = table_of(results, f"probe_vs_model{name}"), own_row(results, f"probe_vs_model{name}")
    assert last[["probe_accuracy", "b", "c"]].tolist() == [1, 10, 0]
    assert last["p"] == pytest.approx(binomtest(10, 10).pvalue)
    assert both["p_holm"].tolist() == pytest.approx(multipletests(both["p"], method="holm")[1])
    mean_p = own_row(results, f"probe_vs_model{name}", "mean")["p"]
    assert table_of(results, released)[["p", "p_holm"]].values.tolist() == [[mean_p, mean_p]]


def test_a_constant_state_is_no_probe_to_test_against_the_model(study_of):
    results = study_of(TWINS, probe={"layers": [0]})
    last, mean = (own_row(results, "probe_vs_model", pooling) for pooling in ("last", "mean"))
    assert np.isnan([last["probe_accuracy"], last["p"]]).all()
    assert "same for every claim" in last["not_made"]
    assert mean["p_holm"] == mean["p"], "a test that was not made does not count"


def test_with_one_table_there_is_no_evidence_to_mismatch(tiny, tmp_path):
    claims = inline_claims(16, table_content_values=[["A", "1"], ["B", "3"]])
    claims = [claim | {"group": f"g{number // 2}"} for number, claim in enumerate(claims)]
    config = tiny_config(tiny("llava"), tmp_path, formats=["table"], diagnosis={"enabled": False})
    run_models(config := config | {"dataset": custom(tmp_path / "claims.json", claims)})
    results = results_of(config)
    differences = table_of(results, "differences").query("baseline == 'mismatched'")
    assert differences["p"].isna().tolist() == [True] * 3
    for table in (differences, table_of(results, "verdicts"), table_of(results, "controlled_by_layer")):
        assert table["not_made"].str.contains("none to mismatch").all()


def test_one_broken_set_leaves_the_others_their_swap_test(tiny, tmp_path):
    config = tiny_config(tiny("llava"), tmp_path, formats=["table"], diagnosis={"enabled": False})
    config |= {"dataset": {"source": "synthetic", "limit": 36}, "controls": {"permutations": 0}}
    with h5py.File(run_models(config) / "activations/tiny/table.h5", "r+") as file:
        file["claim"][0] = "Reworded."
    results = results_of(config)
    test = next(results.cells(results.formats)).evidence_test
    assert (test["is_swap"], test["groups"]) == (True, 8)
    assert "left out of the test: 1." in table_of(results, "verdicts")["reason"][0]


@pytest.mark.parametrize(
    ("labels", "scores", "has_value", "words"),
    [
        (Y[:7], SINGLES[:7], True, "8 groups or more"),
        (SINGLES < 3, SINGLES, True, "each label in 4 groups"),
        (0 * Y, SINGLES, False, "both labels"),
        (Y, np.where(SINGLES == 5, np.nan, Y), False, "a score for every claim"),
    ],
)
def test_an_auroc_with_no_interval_says_why_and_so_does_its_difference(labels, scores, has_value, words):
    bootstrap = Bootstrap(labels.astype(int), SINGLES[: len(labels)], 100, seed=0)
    estimate = bootstrap.auroc(scores)
    for one in (estimate, bootstrap.accuracy(labels) - estimate):
        assert np.isfinite(one.value) == has_value
        assert np.isnan([*one.interval, one.p_two_sided]).all()
        assert words in one.not_made


def test_a_missing_statistic_gives_no_p_value():
    assert np.isnan(p_of_largest([np.array([np.nan, 0, 1])]))
