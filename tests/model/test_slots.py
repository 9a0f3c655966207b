"""Many claims through `measure_prompts`: shared evidence, decoding in slots, resuming, and too little memory."""

from itertools import islice

import numpy as np
import pytest
import tiny_models
import torch
from helpers import CPU, make_prompt, open_reader
from measuring import by_row
from reference import PlainModel
from tiny_models import FAMILIES, LAYERS
from torch.overrides import TorchFunctionMode

from routeprobe.config.settings import GenerationSettings
from routeprobe.extract import measure
from routeprobe.extract.measure import measure_prompts
from routeprobe.model import attention
from routeprobe.model.sites import Site

CLAIMS = ["A wins.", "B is far, far below A in every year of the study.", "C is above B."]
TABLE = "a | b\n" + "1 | 2\n" * 12
# Claims on one piece of evidence are not neighbours.
PROMPTS = [
    make_prompt(claim, **evidence)
    for claim in CLAIMS
    for evidence in ({"image": "wide.png"}, {"table": TABLE}, {"image": "tall.png"})
]
FOUR = CPU._replace(batch_size=4)
FREQUENT_ENDS = list(range(0, 256, 12))
# With larger weights, each prompt gets a response of its own.
LIVELY = {"initializer_range": 0.3}


def generation(tokens, penalty=1.0):
    return GenerationSettings(max_new_tokens=tokens, repetition_penalty=penalty)


def assert_alike(found, expected):
    assert set(found) == set(expected)
    for row, claim in expected.items():
        for name in set(claim) - {"batch_size"}:
            if claim[name].dtype.kind == "f":
                tolerance = 1e-3 if name == "attention/map" else 1e-5
                np.testing.assert_allclose(found[row][name], claim[name], rtol=tolerance, atol=1e-4, err_msg=name)
            else:
                assert found[row][name] == claim[name]


@pytest.fixture(scope="module")
def brief(tmp_path_factory, images):
    """A reader whose responses end after few or many tokens."""
    reader = open_reader(tiny_models.build("qwen2_5_vl", tmp_path_factory.mktemp("brief"), **LIVELY), images)
    reader.model.generation_config.eos_token_id = FREQUENT_ENDS
    return reader


@pytest.fixture(scope="module")
def unbroken(brief):
    return by_row(measure_prompts(brief, PROMPTS, generation(24), FOUR))


@pytest.mark.parametrize("family", FAMILIES)
def test_shared_evidence_equals_plain_passes(family, reader, tiny, images):
    found, plain = by_row(measure_prompts(reader(family), PROMPTS, None, FOUR)), PlainModel(tiny(family), images)
    for row, prompt in enumerate(PROMPTS):
        for name, values in plain.measure(prompt).items():
            np.testing.assert_allclose(found[row][name], values, rtol=0, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("family", "changes"),
    [*((family, {}) for family in FAMILIES), ("llava", {"model_type": "mistral", "sliding_window": 40})],
)
def test_responses_in_refilled_slots_equal_generates(family, changes, tmp_path, images):
    folder = tiny_models.build(family, tmp_path, **LIVELY | changes)
    reader, plain = open_reader(folder, images), PlainModel(folder, images)
    for model in (reader.model, plain.model):
        model.generation_config.eos_token_id = FREQUENT_ENDS
    found = by_row(measure_prompts(reader, PROMPTS, generation(16, penalty=1.5), FOUR))
    assert [found[row]["response"] for row in range(len(PROMPTS))] == [plain.respond(p, 16, 1.5) for p in PROMPTS]
    assert len({claim["tokens/generated"] for claim in found.values()}) > 1


@pytest.mark.parametrize("size", [1, 2, 8])
def test_each_piece_of_evidence_passes_the_decoder_once(size, reader):
    tiny, embedded = reader("internvl"), []
    with tiny.model.get_input_embeddings().register_forward_pre_hook(lambda _, args: embedded.extend(args[0].tolist())):
        by_row(measure_prompts(tiny, PROMPTS, None, CPU._replace(batch_size=size)))
    texts = tiny.encoder.tokenizer.batch_decode(embedded)
    counts = [sum(text.count(part) for text in texts) for part in ("You verify claims.", "<img>", TABLE, CLAIMS[1])]
    assert counts == [3, 2, 1, 3]


def test_evidence_after_the_claim_is_read_with_each_claim(reader, tiny, images):
    parts = [(("template", "Check "), ("claim", "A wins."), ("template", " in "), ("table", table)) for table in "12"]
    prompts = [make_prompt("A wins.", "wide.png")._replace(parts=own) for own in parts]
    found, plain = by_row(measure_prompts(reader("llava"), prompts, None, CPU)), PlainModel(tiny("llava"), images)
    for row, prompt in enumerate(prompts):
        np.testing.assert_allclose(found[row]["hidden/last"], plain.measure(prompt)["hidden/last"], atol=1e-5)
        assert found[row]["stop_reason"] == "not generated"


class Waits(TorchFunctionMode):
    """Counts the calls that on a GPU would wait for it: reading values, and copying new ones over."""

    NAMES = {"item", "tolist", "cpu", "numpy", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose"}
    NAMES |= {"nonzero", "masked_select", "unique", "tensor", "as_tensor", "new_tensor"}
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in self.NAMES
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("family", [*FAMILIES, "dynamic_rope"])
def test_the_host_waits_only_every_eighth_step(family, reader, tmp_path, images, monkeypatch):
    if family == "dynamic_rope":  # As in InternVL3.
        rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
        tiny = open_reader(tiny_models.build("internvl", tmp_path, rope_parameters=rope), images)
    else:
        tiny = reader(family)
    monkeypatch.setattr("routeprobe.model.decoding.end_tokens", lambda *_: set())
    prompts, counts = [make_prompt(claim) for claim in CLAIMS[:2]], []
    for tokens in (19, 19 + 16):
        with Waits() as waits:
            found = by_row(measure_prompts(tiny, prompts, generation(tokens, penalty=1.2), CPU))
        assert [claim["tokens/generated"] for claim in found.values()] == [tokens] * 2
        counts.append(waits.count)
    # Each look copies the tokens back, and the next steps' start over.
    assert counts[1] - counts[0] == 2 * 16 // 8


def test_the_cache_is_allocated_once_and_finished_rows_make_room(brief, monkeypatch):
    attend, steps, storages = attention.sdpa_attention_forward, [], set()

    def noted(module, query, key, *arguments, **options):
        if query.shape[2] == 1:
            storages.add(key.untyped_storage())
            steps.append(len(query))
        return attend(module, query, key, *arguments, **options)

    monkeypatch.setattr(attention, "sdpa_attention_forward", noted)
    found = by_row(measure_prompts(brief, PROMPTS, generation(24), CPU._replace(batch_size=2)))
    assert len(storages) == LAYERS
    # Both slots are busy at every step until no claim is waiting, although responses end at different times.
    assert len({claim["tokens/generated"] for claim in found.values()}) > 3
    assert steps == sorted(steps, reverse=True)
    assert steps[0] == 2


def test_at_most_a_batch_is_unsaved(brief, monkeypatch):
    started, saved = [], 0
    read = measure.read_claims
    monkeypatch.setattr(measure, "read_claims", lambda *given: started.extend(given[-1]) or read(*given))
    unsaved = []
    for rows, _ in measure_prompts(brief, PROMPTS, generation(24), FOUR):
        unsaved.append(len(started) - saved)
        saved += len(rows)
    assert max(unsaved) == FOUR.batch_size
    assert len(started) == saved == len(PROMPTS)


@pytest.mark.parametrize("yields", [1, 3, 5])
def test_a_resumed_run_equals_an_unbroken_one(yields, brief, unbroken):
    before = by_row(islice(measure_prompts(brief, PROMPTS, generation(24), FOUR), yields))
    after = by_row(measure_prompts(brief, PROMPTS, generation(24), FOUR, done=set(before)))
    assert after
    assert not set(before) & set(after)
    assert_alike(before | after, unbroken)


def test_claims_that_are_read_alone_resume_bit_for_bit(brief):
    settings = brief, PROMPTS, generation(8), CPU._replace(batch_size=2)
    whole = by_row(measure_prompts(*settings))
    np.testing.assert_equal(by_row(measure_prompts(*settings, done=range(4))), {n: whole[n] for n in range(4, 9)})
    assert list(measure_prompts(*settings, done=whole)) == []


def test_running_out_of_memory_while_decoding_halves_the_batch(brief, unbroken, capsys):
    def cramped(room):
        def visit(layer, states):
            if layer == 2 and states.shape[1] == 1 and len(states) > room:
                raise torch.OutOfMemoryError

        return brief.hooks.visit(Site.LAYER_OUTPUT, visit)

    with cramped(room=2):
        found = by_row(measure_prompts(brief, PROMPTS, generation(24), CPU))
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines()] == ["4", "2"]
    assert_alike(found, unbroken)
    with cramped(room=0), pytest.raises(ValueError, match="out of memory on a single claim"):
        by_row(measure_prompts(brief, PROMPTS, generation(24), CPU))


def test_non_finite_logits_while_decoding_name_the_claim(brief):
    def spoil(layer, states):
        return states * torch.nan if states.shape[1] == 1 else None

    with (
        brief.hooks.visit(Site.LAYER_OUTPUT, spoil),
        pytest.raises(FloatingPointError, match="while generating for claim A wins"),
    ):
        by_row(measure_prompts(brief, PROMPTS[:3], generation(24), CPU))
