"""A study that an earlier release stored keeps its deal of mismatched evidence, through any change to its rows."""

import random
import shutil
from pathlib import Path

import pytest
import yaml
from benchmarks.harness import claim_record
from helpers import activations, custom, inline_claims, planned, read_all, run_models
from measuring import ModelWork

from routeprobe.data.prepare import prepared_dataset

STORED = Path(__file__).parents[1] / "stored/second-release"


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "study"))
    settings = yaml.safe_load(Path("settings.yaml").read_text())
    return settings | {"interventions": {}, "diagnosis": {"enabled": False}, "formats": ["table"]}


@pytest.fixture
def claims():
    return list(map(claim_record, prepared_dataset(STORED / "output").claims))


def on(config, claims):
    return config | {"dataset": custom(Path("claims.json").absolute(), claims)}


def stored_deal(output):
    file = read_all(activations({"output": output}, "table_mismatched"))
    return {id.decode(): table.decode() for id, table in zip(file["claim_id"], file["table"], strict=True)}


def planned_deals(config):
    plan = planned(config)
    runs = [one.run for one in plan.runs.distinct if one.run.condition.name == "table_mismatched"]
    return [{prompt.claim_id: prompt.text_of("table") for prompt in run.prompts(plan.dataset)[0]} for run in runs]


def test_a_shuffle_is_free_and_a_new_group_costs_its_own_prompts_and_one_other_groups(config, claims, monkeypatch):
    work, old = ModelWork(monkeypatch), stored_deal(STORED / "output")
    random.Random(0).shuffle(claims)
    run_models(on(config, claims))
    assert (work.loads, stored_deal("output")) == (0, old)

    # The public files alone hold the deal from here on.
    for folder in ("data", "activations/tiny/.saved"):
        shutil.rmtree(Path("output", folder))
    assert not planned(on(config, claims)).runs.missing
    run_models(on(config, inline_claims(2) + claims[::-1]))
    moved = [id for id, table in stored_deal("output").items() if old.get(id, table) != table]
    assert len({claim["group"] for claim in claims if claim["id"] in moved}) == 1
    assert sorted(work.read) == sorted(3 * ["c0", "c1"] + moved)


def test_a_new_model_or_name_takes_the_stored_deal_where_only_the_activations_were_kept(config, claims):
    old = stored_deal(STORED / "output")
    assert planned_deals(config | {"output": "fresh"}) != [old]
    for folder in ("data", "models", "store", "activations/tiny/.saved"):
        shutil.rmtree(Path("output", folder))
    assert not planned(config).runs.missing
    registry = dict.fromkeys(["tiny", "other"], config["model_registry"]["tiny"])
    assert planned_deals(config | {"models": list(registry), "model_registry": registry}) == [old, old]
    assert planned_deals(on(config, [claim | {"group": f"new {claim['group']}"} for claim in claims])) == [old]


def test_another_seed_deals_as_in_a_new_study(config, claims):
    config = on(config, claims)
    config["dataset"]["seed"] = 1
    assert planned_deals(config) == planned_deals(config | {"output": "fresh"})
