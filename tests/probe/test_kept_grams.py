"""What does not depend on probe.C is kept, and gives the numbers that the states give."""

import shutil
import zipfile
from itertools import product

import numpy as np
import pytest
import tiny_models
from helpers import SHORT_PROMPTS, jobs_in, planned, run_models, run_tasks, snakemake, table_of, tiny_config, write_json
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from routeprobe.commands.clean import clean_output
from routeprobe.config.conditions import BASIC_CHART
from routeprobe.config.settings import MAIN
from routeprobe.core.errors import InputError
from routeprobe.probe.evidence_tests import EvidenceTests
from routeprobe.probe.grams import KeepGrams
from routeprobe.probe.inner_folds import InnerFolds
from routeprobe.probe.layers import ProbeLayers
from routeprobe.probe.permutations import Permute
from routeprobe.probe.similarity import Similarity
from routeprobe.probe.transfer import Transfer
from routeprobe.results.results import Results
from routeprobe.store.activations import ClaimsView
from routeprobe.store.keyed import read_arrays

KEPT = KeepGrams, EvidenceTests, Similarity
FITS = ProbeLayers, InnerFolds, Permute, Transfer


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    config = tiny_config(
        tiny_models.build("qwen2_5_vl", folder / "model"),
        folder / "output",
        dataset={"source": "synthetic", "limit": 32},
        prompts=SHORT_PROMPTS,
        chain_of_thought=False,
        controls={"permutations": 8, "paper_shuffles": 1, "bootstrap": 100},
        probe={"layers": [0, 1, 4]},
    )
    run_models(config)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("routeprobe.probe.limits.MIN_KEPT_WIDTH", 0)
        run_tasks(planned(config), *KEPT, *FITS)
    return config


@pytest.fixture
def config(finished, tmp_path):
    return finished | {"output": str(shutil.copytree(finished["output"], tmp_path / "output"))}


def with_probe(config, **changes):
    return config | {"probe": config["probe"] | changes}


def files_of(plan, *kinds):
    return [plan.output / path for path, step in plan.steps.items() if isinstance(step.task, kinds)]


def fits_of(plan):
    return {(path.name, name): values for path in files_of(plan, *FITS) for name, values in read_arrays(path).items()}


def converged(C):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-14, max_iter=500)


@pytest.mark.parametrize(
    "changes",
    [{}, {"C": 10}, {"C": 1e5}, {"folds": 4}, {"folds": 4, "standardize": True}],
    ids=lambda changes: str(changes),
)
def test_a_new_c_gives_the_numbers_of_a_narrow_model_that_keeps_nothing(config, changes):
    plan = planned(with_probe(config, **{"C": 0.05} | changes))
    assert min(path.stat().st_size for path in files_of(plan, KeepGrams)) > 10_000
    reused = fits_of(run_tasks(plan, *FITS))
    shutil.rmtree(plan.output / "store/gram")
    fresh = fits_of(run_tasks(plan, *KEPT, *FITS))
    assert max(path.stat().st_size for path in files_of(plan, KeepGrams)) < 100
    assert reused.keys() == fresh.keys()
    for name, values in fresh.items():
        np.testing.assert_allclose(reused[name], values, rtol=0, atol=1e-6, err_msg=str(name))


def test_a_new_c_reads_states_only_for_transfer_and_to_choose_the_layer_of_the_text(config, monkeypatch):
    plan = planned(with_probe(config, C=0.05))
    assert files_of(plan, *KEPT) == files_of(planned(config), *KEPT)
    assert not any(path.exists() for path in files_of(plan, *FITS))
    run_tasks(plan, Transfer)
    read, states = set(), ClaimsView.states
    monkeypatch.setattr(ClaimsView, "states", lambda view, name, layer: read.add(name) or states(view, name, layer))
    run_tasks(plan, InnerFolds)
    assert read == {"text_mean"}
    monkeypatch.setattr(ClaimsView, "states", lambda *arguments: pytest.fail("states were read"))
    results = Results(run_tasks(plan, ProbeLayers, Permute).output, plan.studies[MAIN])
    for name in ("probe_layers", "similarity", "transfer", "controlled_probes"):
        assert len(table_of(results, name))
    assert table_of(results, "verdicts")["mean_gain_p"].notna().all()


def test_scores_from_kept_matrices_equal_scikit_learns(config):
    plan = run_tasks(planned(with_probe(config, C=0.05)), *FITS)
    results = Results(plan.output, plan.studies[MAIN])
    cell, scaled = results["tiny", BASIC_CHART], make_pipeline(StandardScaler(), converged(0.05))
    y, folds = cell.labels, cell.folds
    for pooling, (protocol, model, groups) in product(
        ("last", "mean"), [("paper", converged(0.05), np.arange(len(y))), ("controlled", scaled, folds)]
    ):
        X = cell.claims.states(pooling, 4).astype(float)
        expected = cross_val_predict(model, X, y, groups=groups, cv=LeaveOneGroupOut(), method="decision_function")
        np.testing.assert_allclose(cell.probes(pooling, protocol)[2], expected, rtol=0, atol=1e-6)
    table, chart = (results["tiny", one].claims.states("mean", 4).astype(float) for one in results.formats)
    carried = read_arrays(plan.output / results.study.transfer["tiny"])["mean"][2, 0, 1]
    for trained in (folds != fold for fold in range(5)):
        shown = StandardScaler().fit(chart[trained]).transform(chart[~trained])
        expected = scaled.fit(table[trained], y[trained])[-1].decision_function(shown)
        np.testing.assert_allclose(carried[~trained], expected, rtol=0, atol=1e-6)


def test_snakemake_makes_a_truncated_file_again_and_no_other(config, tmp_path):
    plan = planned(changed := with_probe(config, C=0.05))
    probe = plan.output / plan.studies[MAIN].probes["tiny"]["table"][0]
    arguments = [probe, "--configfile", write_json(tmp_path / "settings.json", changed)]
    assert jobs_in(snakemake(tmp_path, *arguments, "--dry-run")).keys() == {"start", "probe"}
    [gram] = plan.output.glob("store/gram/tiny/table-*")
    size = gram.stat().st_size
    gram.write_bytes(gram.read_bytes()[: size // 2])
    assert jobs_in(snakemake(tmp_path, *arguments)).keys() == {"start", "gram", "probe"}
    assert zipfile.is_zipfile(gram)


def test_a_matrix_that_changed_on_disk_is_noticed_and_removed(config):
    plan = planned(with_probe(config, C=0.05))
    [gram] = plan.output.glob("store/gram/tiny/table-*")
    content = bytearray(gram.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 8] = b"damaged!"
    gram.write_bytes(content)
    with pytest.raises(InputError, match="damaged, and has been removed"):
        run_tasks(plan, *FITS)
    assert not gram.exists()


def test_clean_frees_the_matrices_of_other_folds_but_not_of_another_c(config):
    kept = files_of(planned(config), KeepGrams)
    clean_output(planned(with_probe(config, C=0.05)).settings, False)
    assert all(path.exists() for path in kept)
    clean_output(planned(config | {"controls": {"seed": 1}}).settings, False)
    assert not any(path.exists() for path in kept)
