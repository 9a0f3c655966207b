"""Free responses under repairs, against Transformers' own `generate` under `routeprobe.repaired`."""

import pytest
import torch
from helpers import CPU, open_reader
from reference import PlainModel
from test_repair_hooks import CHART, PATCH, PROBE, REPAIRS, TABLE, UNSEEN, by_hand, saved

from routeprobe import repaired
from routeprobe.answers.binary import BINARY
from routeprobe.asking.responder import Failure, Request
from routeprobe.config.settings import GenerationSettings
from routeprobe.model import image_features
from routeprobe.repair.carried import Deployed
from routeprobe.repair.chosen import Chosen
from routeprobe.repair.methods.readout import Readout
from routeprobe.repair.methods.threshold import Threshold
from routeprobe.repair.replay import answer_tokens
from routeprobe.repair.responder import RepairedResponder

LIMIT = 9
"""The answer's position, after the prefix, is the seventh."""
TRIED = [Threshold(cut=-300), *REPAIRS[1:6], REPAIRS[7], REPAIRS[8].model_copy(update={"strength": 50})]


def replies(reader, prompts, deployed, penalty=1.0):
    named = {str(number): one for number, one in enumerate(deployed)}
    responder = RepairedResponder(lambda: (reader, CPU), GenerationSettings(repetition_penalty=penalty), named, BINARY)
    given = dict(responder.respond([Request(prompt, LIMIT, repair=name) for name in named for prompt in prompts]))
    return [given[place] for place in range(len(given))]


@pytest.mark.parametrize(("family", "penalty"), [("qwen2_5_vl", 1.3), ("qwen3_5", 1.0)])
def test_a_batch_of_repairs_writes_what_generate_writes_under_each(family, penalty, tiny, images, tmp_path):
    reader, plain = open_reader(tiny(family), images), PlainModel(tiny(family), images)
    ends = list(range(0, 256, 9))  # Without the penalty, the rows then end at different steps.
    reader.model.generation_config.eos_token_id = ends
    inputs, deployed, expected = plain.inputs(UNSEEN), [], []
    options = {"eos_token_id": [*ends, *reader.encoder.end_tokens], "repetition_penalty": penalty}
    for repair in TRIED:
        chosen = Chosen.read(path := saved(tmp_path, reader, repair, CHART))
        deployed.append(Deployed(repair, chosen.answer, chosen.landmarks))
        with repaired(plain.model, path):
            output = plain.model.generate(**inputs, do_sample=False, max_new_tokens=LIMIT, **options)
        tokens = output[0, inputs["input_ids"].shape[1] :].tolist()
        expected.append((reader.encoder.decode(tokens), inputs["input_ids"].shape[1], len(tokens)))
    found = replies(reader, [UNSEEN], deployed, penalty)
    assert [(one.text, one.prompt_tokens, one.response_tokens) for one in found] == expected
    assert len(set(expected)) > 2
    assert len({one.response_tokens for one in found}) > 1 or penalty != 1


def test_an_image_is_encoded_once_for_all_its_prompts_and_repairs(tiny, images, monkeypatch):
    reader, encoded, encode = open_reader(tiny("llava"), images), [], image_features.encode_image
    monkeypatch.setattr(image_features, "encode_image", lambda *given: encoded.append(1) or encode(*given))
    monkeypatch.setattr(image_features, "_REMEMBERED", 2)
    shown = ("wide.png", "twin.png", "tall.png")
    prompts = [prompt._replace(image=image) for prompt in (CHART, UNSEEN) for image in shown]
    replies(reader, prompts, [Deployed(repair, answer_tokens(reader), None) for repair in (PATCH, TRIED[0])])
    assert len(encoded) == len(shown)


def test_the_readout_answers_with_its_probe_and_a_repair_that_overflows_fails_alone(reader, tiny, images):
    llava, opposite = reader("llava"), PROBE.model_copy(update={"weights": -PROBE.weights, "bias": -PROBE.bias})
    repairs = [Readout(probe=PROBE), Readout(probe=opposite), Threshold(cut=torch.inf), TRIED[0]]
    *read_out, failed, other = replies(llava, [TABLE], [Deployed(one, answer_tokens(llava), None) for one in repairs])
    with torch.no_grad():
        score = by_hand(PlainModel(tiny("llava"), images), llava.encoder.encode(TABLE), repairs[0])
    assert [BINARY.parse("", one.text) for one in read_out] == ["Supported", "Refuted"][:: 1 if score > 0 else -1]
    assert isinstance(failed, Failure)
    assert other.text[6] == "S"
