"""Every model job, with the model split over two pretend GPUs that keep running out of memory."""

import shutil
from itertools import count, product

import numpy as np
import pytest
import tiny_models
import torch
from comparisons import PROMPTS
from helpers import custom, open_reader, read_all, run_models, tiny_config, write_json
from pretend_devices import DevicesMixed, spread, two_gpus

from routeprobe.analyses import _declared
from routeprobe.analyses.intervention import Intervention
from routeprobe.extract import job
from routeprobe.extract.self_check import require_faithful
from routeprobe.model.reader import Reader

# One line covers a job: its files, under the study of claims or that of questions, and the settings that turn it on.
JOBS = {
    "claims/activations/*/*.h5": {"answers": {"follow_up": True}},
    "claims/interventions/knockout/*/*.h5": {"interventions": {"knockout": True}},
    "claims/interventions/patching/*/*.h5": {"interventions": {"patching": True}},
    "claims/interventions/repair/*/*.h5": {"interventions": {"repair": True, "claims": 8}},
    "claims/replies/*/*.jsonl": {"interventions": {"repair": True, "claims": 8}},
    "claims/interventions/trace/*/*.h5": {"interventions": {"trace": True}},
    "claims/interventions/heads/*/*.h5": {"interventions": {"heads": True}},
    "claims/interventions/marks/*/*.h5": {"interventions": {"heads": True}},
    "claims/activations/*/*@thinking.h5": {"variants": {"thinking": {"generation": {"thinking": True}}}},
    "questions/activations/*/*.h5": {"errors": {"enabled": False}},
    "questions/replies/*/*.jsonl": {"errors": {"enabled": True}},
}
TEMPLATES = {"system": "Check.", "chart": "{claim}?", "table": "{table} {claim}?", "claim_only": "Is {claim}?"}
SETS = [
    {"claim": f"{name} {verb}", "label": (verb == "wins") == (own > other), "group": name}
    | {"table_column_names": ["Tree", "Height"], "table_content_values": [[name, own], ["Elm", other], ["Ash", "4"]]}
    for name, verb, (own, other) in product("AB", ["wins", "lost"], ["72", "27"])
]
TABLE = {"table_column_names": ["Tree", "Height"], "table_content_values": [["Oak", "7"], ["Elm", "2"]]}
QUESTIONS = [
    {"question": "How tall is Oak?", "answer": "7", "image": "wide.png", **TABLE},
    {"question": "What is the sum of Oak and Elm?", "answer": "9", "image": "wide.png", **TABLE},
    {"question": "How wide is it?", "answer": "30", "image": "tall.png"},
]


def run_jobs(model, folder, gpus):
    """Run them one after another, and return the folder that holds the two studies' outputs."""
    common = {
        "model_registry": {"tiny": {"checkpoint": str(model), "gpus": gpus, "dtype": "float32"}},
        "formats": ["basic_chart"],
        "diagnosis": {"enabled": False},
    }
    studies = {
        "questions": {"dataset": custom(folder / "questions.json", QUESTIONS)},
        "claims": {
            "dataset": custom(folder / "claims.json", SETS),
            "prompts": {name: str(folder / name) for name in TEMPLATES},
            "answers": {"supported": "Y", "refuted": "N", "prefix": ""},  # A margin then takes one pass.
            "chain_of_thought": False,
            "controls": {"enabled": False},
            "interventions": {"window": 1, "stride": 1, "claims": 4},
        },
    }
    for pattern, settings in JOBS.items():
        study = pattern.split("/")[0]
        config = tiny_config(model, folder / f"on {gpus} GPUs" / study, **common, **studies[study])
        output = run_models(config | {name: config.get(name, {}) | values for name, values in settings.items()})
    return output.parent


def cramp(model, failures):
    """Memory runs out halfway through a job's first pass of several rows, and through an early one of a single row."""
    batched, single = count(), count()

    def run_out(layer, args):
        if (next(batched) == 0) if len(args[0]) > 1 else (next(single) == 2):
            failures.append(len(args[0]))
            raise torch.OutOfMemoryError

    model.get_decoder().layers[-1].register_forward_pre_hook(run_out)
    return model


def assert_alike(found, expected):
    assert found.keys() == expected.keys()
    for name in (name for name in expected if not name.startswith(("batch_size", "made_with"))):
        if expected[name].dtype.kind == "f":
            np.testing.assert_allclose(found[name], expected[name], rtol=2e-3, atol=1e-4, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], expected[name], err_msg=name)


def lines_in(paths):
    return sorted(line for path in paths for line in path.read_text().splitlines())


def test_every_job_gives_what_it_gives_on_the_cpu(images, tmp_path, monkeypatch):
    folder, load = shutil.copytree(images, tmp_path / "data"), job.load_model
    for name, text in TEMPLATES.items():
        (folder / name).write_text(text)
    # A recurrent layer on one GPU and attention on the other. Many tokens end a response, which keeps the trials short.
    layers = {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]}
    model = tiny_models.with_thinking_switch(tiny_models.build("qwen3_5", tmp_path / "model", **layers))
    write_json(model / "generation_config.json", {"eos_token_id": list(range(0, 256, 4))})
    expected, by_job = run_jobs(model, folder, gpus=0), []

    def load_on_gpus(name, checkpoint, placement):
        by_job.append([])
        return cramp(spread(load(name, checkpoint, placement._replace(gpus=0))), by_job[-1])

    monkeypatch.setattr(job, "load_model", load_on_gpus)
    with two_gpus():
        found = run_jobs(model, folder, gpus=2)
    assert len(by_job) == len(JOBS) - 1  # The marks are measured in the heads' job.
    assert all(by_job)
    assert min(map(min, by_job)) == 1 < max(map(max, by_job))
    assert "hidden/before_answer" in read_all(found / "claims/activations/tiny/basic_chart@thinking.h5")
    for pattern in JOBS:
        ours, theirs = (sorted(output.glob(pattern)) for output in (found, expected))
        assert theirs, pattern
        if pattern.endswith(".h5"):
            for one, other in zip(ours, theirs, strict=True):
                assert_alike(read_all(one), read_all(other))
        else:
            assert lines_in(ours) == lines_in(theirs)


def test_no_intervention_is_left_out():
    declared = {one.name for one in _declared() if isinstance(one, Intervention)}
    assert declared == {pattern.split("/")[2] for pattern in JOBS if "/interventions/" in pattern}


@pytest.mark.parametrize("family", ["qwen2_5_vl", "gemma4"])
def test_other_families_with_each_fast_path_and_without(family, tiny, images):
    """The comparison runs every path, and would turn off one that the split had changed."""
    with two_gpus():
        own = open_reader(tiny(family), images)
        split = Reader(spread(own.model), own.encoder)
        assert require_faithful(family, split, list(map(own.encoder.encode, PROMPTS[1:3]))) == []


def test_pretend_devices_refuse_what_cuda_refuses():
    with two_gpus():
        first, second, host = torch.ones(2, device="cuda:0"), torch.ones(2).to("cuda:1"), torch.ones(2)
        for mixed in (lambda: first + second, lambda: first[:1] * host, lambda: host[first.long()], first.numpy):
            with pytest.raises(DevicesMixed):
                mixed()
        assert (first[host.long()] + host[0] + second.to(first.device)).device == torch.device("cuda:0")
        assert second.cpu().numpy().tolist() == [1, 1]


def test_cudnn_does_not_attend_in_a_loaded_model(tiny, images):
    torch.backends.cuda.enable_cudnn_sdp(True)
    open_reader(tiny("llava"), images)
    assert not torch.backends.cuda.cudnn_sdp_enabled()
