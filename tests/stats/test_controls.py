import h5py
import numpy as np
import pytest
from benchmarks.planted import PlantedModel, scitab_structure
from helpers import SHORT_PROMPTS, results_of, run_models, table_of, tiny_config
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from routeprobe.probe.protocols import choose_layers, cross_validated, inner_aurocs
from routeprobe.stats.bootstrap import Bootstrap, ratio_columns
from routeprobe.stats.folds import group_folds, shuffled_within_groups
from routeprobe.stats.logistic.held_out import Probe
from routeprobe.stats.significance import mcnemar_columns

LABELS, GROUPS = scitab_structure()


def test_folds_keep_groups_whole_and_even_and_shuffles_stay_within_groups():
    folds = group_folds(LABELS, GROUPS, 5, seed=0)
    assert all(len(set(folds[group == GROUPS])) == 1 for group in GROUPS)
    assert np.ptp(np.bincount(folds)) <= 2
    assert np.ptp(np.bincount(folds, LABELS)) <= 2
    shuffles = shuffled_within_groups(LABELS, GROUPS, 20, seed=0)
    assert np.unique(shuffles, axis=1).shape[1] == 20
    np.testing.assert_array_equal(shuffles[:, :5], shuffled_within_groups(LABELS, GROUPS, 5, seed=0))
    for shuffled in shuffles.T:
        np.testing.assert_array_equal(np.bincount(GROUPS, shuffled), np.bincount(GROUPS, LABELS))
        np.testing.assert_array_equal(group_folds(shuffled, GROUPS, 5, seed=0), folds)


def test_the_layer_is_chosen_inside_the_training_folds_for_each_labelling():
    states, folds = PlantedModel(0, layers=4, width=12).states("mean"), group_folds(LABELS, GROUPS, 5, seed=0)
    labellings = np.column_stack([LABELS, shuffled_within_groups(LABELS, GROUPS, 2, seed=0)])
    outer, inner_scores = (
        np.stack([fit(Probe(1, True), X, labellings, folds) for X in states]) for fit in (cross_validated, inner_aurocs)
    )
    probe = make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky", tol=1e-12))
    for place, y in enumerate(labellings.T):
        scores, chosen = choose_layers(outer[:, place], inner_scores[:, place], folds)
        for fold in range(5):
            train = folds != fold
            inner = PredefinedSplit(folds[train])
            validated = [
                cross_val_predict(probe, X[train], y[train], cv=inner, method="decision_function") for X in states
            ]
            best = np.argmax([roc_auc_score(y[train], one) for one in validated])
            assert chosen[fold] == best
            expected = probe.fit(states[best][train], y[train]).decision_function(states[best][~train])
            np.testing.assert_allclose(scores[~train], expected, atol=1e-5)


def test_the_bootstrap_equals_resampling_groups_one_by_one():
    rng = np.random.default_rng(0)
    scores = (LABELS + rng.normal(size=len(LABELS)) + rng.normal(size=GROUPS.max() + 1)[GROUPS]).round(1)
    bootstrap = Bootstrap(LABELS, GROUPS, 4000, seed=0)
    members = [np.flatnonzero(group == GROUPS) for group in range(GROUPS.max() + 1)]
    samples = [np.concatenate([members[g] for g in rng.integers(len(members), size=len(members))]) for _ in range(600)]
    for estimate, measure in [
        (bootstrap.auroc(scores), roc_auc_score),
        (bootstrap.macro_f1((scores > 0.5).astype(int)), lambda y, s: f1_score(y, s > 0.5, average="macro")),
    ]:
        assert estimate.value == pytest.approx(measure(LABELS, scores))
        assert estimate.draws.std() == pytest.approx(np.std([measure(LABELS[s], scores[s]) for s in samples]), rel=0.1)
    assert (bootstrap.auroc(scores) - bootstrap.auroc(2 * scores)).interval == (0, 0), "differences are paired"


def test_a_ratio_over_a_gap_near_zero_is_undefined():
    bootstrap, noise = Bootstrap(LABELS, GROUPS, 500, seed=0), np.random.default_rng(0).normal(size=len(LABELS))

    def ratio(part, whole):
        return list(ratio_columns("ratio", bootstrap.mean(part), bootstrap.mean(whole)).values())

    assert np.isnan(ratio(noise, noise - noise.mean() + 0.01)).all()
    assert ratio((noise + 3) / 4, noise + 3) == pytest.approx([0.25] * 3)


def test_a_lean_towards_the_commoner_label_is_no_correct_margin():
    correct_margin = (2 * LABELS - 1) * 5.0
    assert correct_margin.mean() > 0.3
    assert Bootstrap(LABELS, GROUPS, 500, seed=0).balanced_mean(correct_margin).interval == pytest.approx((0, 0))


def test_mcnemar_with_no_discordant_pair():
    right = np.array([True, False, True])
    assert mcnemar_columns(right, right)["p"] == 1


def test_planted_signals_reach_their_verdicts_through_the_stages(tiny, tmp_path):
    planted = {"table": ["mean", "last"], "basic_chart": ["mean"], "line_chart": []}
    config = tiny_config(tiny("llava"), tmp_path, formats=list(planted), chain_of_thought=False, prompts=SHORT_PROMPTS)
    config |= {"dataset": {"source": "synthetic", "limit": 48}, "controls": {"permutations": 19, "paper_shuffles": 1}}
    output = run_models(
        config := config | {"interventions": {"patching": True, "claims": 32, "formats": ["line_chart"]}}
    )
    rng = np.random.default_rng(0)
    for path in sorted(output.glob("activations/tiny/*.h5")):
        with h5py.File(path, "r+") as file:
            for pooling in ("mean", "last"):
                states = rng.normal(size=file[f"hidden/{pooling}"].shape)
                states[2, :, :8] += 3 * file["label"][:][:, None] * (pooling in planted.get(path.stem, []))
                file[f"hidden/{pooling}"][:] = states
    results = results_of(config)
    verdicts = table_of(results, "verdicts")
    assert verdicts["verdict"].tolist() == ["encoded and routed", "encoded but not routed", "no evidence signal"]
    probes = table_of(results, "controlled_probes").set_index(["format", "pooling"])
    assert probes.loc[("basic_chart", "mean"), ["layers", "permutation_p"]].tolist() == ["2 2 2 2 2", 1 / 20]
    assert probes.loc[("basic_chart", "last"), "permutation_p"] > 1 / 20
    assert table_of(results, "protocols")["bag_of_words_auroc"][0] == pytest.approx(0.5), "counterbalanced"
    twins = table_of(results, "patching").query("source == 'twin'")
    assert twins["n"].tolist() == [32] * 3
    np.testing.assert_allclose(twins["margin_change"].iloc[[0, -1]], [twins["gap"].iloc[0], 0], atol=1e-4)
