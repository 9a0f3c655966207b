"""The model is shown only what it has not seen, and reused work equals fresh work."""

import random

import h5py
import numpy as np
import pytest
from helpers import activations, custom, inline_claims, planned, read_all, run_models, tiny_config

from routeprobe.extract import job, measure

CLAIMS = 8


class Study:
    """Claims and settings to edit, with a count of what each run gives the model to do."""

    def __init__(self, model, folder, monkeypatch):
        self.claims, self.folder = inline_claims(CLAIMS), folder
        self.config = tiny_config(model, folder / "out", chain_of_thought=False, diagnosis={"enabled": False})
        self.read, self.loads = [], 0
        read_claims, load_model = measure.read_claims, job.load_model

        def noted_read(slots, first, openings, batch):
            self.read += [encoded.prompt.claim_id for encoded in batch]
            return read_claims(slots, first, openings, batch)

        def noted_load(*arguments):
            self.loads += 1
            return load_model(*arguments)

        monkeypatch.setattr(measure, "read_claims", noted_read)
        monkeypatch.setattr(job, "load_model", noted_load)

    def run(self, output="out"):
        self.read, self.loads = [], 0
        self.config["dataset"] = custom(self.folder / "claims.json", self.claims)
        folder = run_models(self.config | {"output": str(self.folder / output)})
        return {path.stem: read_all(path) for path in folder.glob("activations/tiny/*.h5")}


@pytest.fixture
def study(tiny, tmp_path, monkeypatch):
    return Study(tiny("llava"), tmp_path, monkeypatch)


def test_the_model_is_loaded_once_or_once_for_each_job(study):
    study.run()
    assert (study.loads, len(study.read)) == (1, 5 * CLAIMS)
    study.config["extraction"] = {"jobs_per_model": 2}
    study.run("spread")
    assert study.loads == 2


def test_only_an_edited_claim_and_those_that_borrow_its_evidence_reach_the_model(study):
    study.run()
    study.claims[3]["claim"] = "Other words."
    study.run()
    assert study.read == ["c3"] * 5
    for claim in study.claims[:2]:
        claim["table_content_values"] = [["A", "77"], ["B", "3"]]
    study.run()
    # Two formats, for the table's two claims and for the two whose mismatched evidence it is.
    assert (len(study.read), len(set(study.read))) == (8, 4)


def test_labels_ids_groups_and_written_out_defaults_load_no_weights(study):
    study.run()
    for number, claim in enumerate(study.claims):
        claim |= {"id": f"new{number}", "group": f"renamed{number // 2}"}
    study.claims[0]["label"] = "Supported"
    study.claims[:2] = study.claims[1::-1]
    study.config["model_registry"]["tiny"] |= {"dtype": "float32", "image": {"do_resize": True}}
    found = study.run()
    assert study.loads == 0
    assert (found["table"]["claim_id"][0], found["table"]["label"].sum()) == (b"new1", 5)


def test_a_new_limit_generates_only_the_responses_that_it_can_change(study, tmp_path):
    study.config |= {"formats": ["table"], "controls": {"enabled": False}, "generation": {"max_new_tokens": 6}}
    before = study.run()
    with h5py.File(activations(study.config, "table"), "r+") as file:
        file["stop_reason"][:3], file["tokens/generated"][:3] = ["end"] * 3, 2
    study.config["generation"] = {"max_new_tokens": 8}
    after = study.run()
    assert len(study.read) == 2 * CLAIMS - 3
    assert after["table"]["tokens/generated"].tolist() == [2] * 3 + [8] * 5
    np.testing.assert_array_equal(after["table"]["hidden/mean"], before["table"]["hidden/mean"])


def random_edit(study, rng):
    claim, fresh = rng.choice(study.claims), str(rng.randrange(10**6))
    edits = [
        lambda: claim.update(claim=f"Is it {fresh}?"),
        lambda: claim.update(id=f"renamed {fresh}"),
        lambda: claim.update(table_content_values=[["A", fresh], ["B", "3"]]),
        lambda: study.claims.append(claim | {"id": f"added {fresh}", "claim": f"It is {fresh}."}),
        lambda: study.claims.append(
            claim | {"id": f"opposite {fresh}", "label": {"Supported": "Refuted"}.get(claim["label"], "Supported")}
        ),
        lambda: study.claims.remove(claim),
        lambda: rng.shuffle(study.claims),
        lambda: study.config.update(generation={"max_new_tokens": rng.randint(1, 5)}),
        lambda: study.config.update(answers={"prefix": rng.choice(["", "<ans> "])}),
    ]
    for edit in rng.sample(edits, 3):
        edit()


def test_after_any_edits_the_files_equal_those_of_a_run_from_nothing(study):
    rng = random.Random(0)
    study.run()
    for step in range(6):
        random_edit(study, rng)
        reused, fresh = study.run(), study.run(f"fresh{step}")
        assert not planned(study.config).runs.missing
        for condition, data in fresh.items():
            assert data.keys() == reused[condition].keys()
            for name, values in data.items():
                if values.dtype.kind == "f":
                    # Other neighbours in a batch move float32 in its last digits, and so float16 in its last.
                    tolerance = 1e-3 if values.dtype == np.float16 else 2e-5
                    np.testing.assert_allclose(reused[condition][name], values, atol=tolerance, err_msg=name)
                elif name != "batch_size":
                    np.testing.assert_array_equal(reused[condition][name], values, err_msg=name)
