import numpy as np
import torch
from benchmarks import faulty_models
from benchmarks.planted_sets import Draw
from benchmarks.toy_charts import TREES, draw, write_claims
from benchmarks.toy_llava import new_model, new_processor
from benchmarks.toy_training import Trainer
from PIL import Image

from routeprobe import read_claims
from routeprobe.diagnosis import measure_stages


def test_the_toy_charts_bear_out_their_labels_in_words_that_the_models_know(tmp_path):
    claims, tokenizer = read_claims(write_claims(tmp_path, sets=8, seed=0)), new_processor().tokenizer
    assert len(claims) == 32
    for claim in claims:
        ink = (np.asarray(Image.open(claim.images["basic_chart"])) != 255).any(axis=2).sum(axis=0)
        first, second = (ink[8 * TREES.index(word) + 4] for word in claim.claim[:-1].split() if word in TREES)
        assert ((first > second) == ("higher" in claim.claim)) == (claim.label == "Supported")
        assert tokenizer.unk_token_id not in tokenizer.encode(claim.claim)


def test_the_blind_model_loses_the_chart_and_the_scrambled_one_only_turns_it():
    processor = new_processor()
    charts = list(draw(np.array([[10.0, 40, 70, 90], [90, 40, 70, 10]])))
    pixels = processor.image_processor(charts, return_tensors="pt")["pixel_values"]

    def change_in_image_tokens(fault):
        trainer = Trainer(new_model(processor.tokenizer, 0), processor, 0)
        fault(trainer, 0)
        first, second = trainer.model.model.get_image_features(pixels, return_dict=True).pooler_output
        return first - second

    healthy, turned = map(change_in_image_tokens, (faulty_models.healthy, faulty_models.scrambled))
    assert not change_in_image_tokens(faulty_models.blind).any()
    assert not torch.allclose(healthy, turned, atol=1e-4)
    torch.testing.assert_close(healthy.norm(dim=-1), turned.norm(dim=-1))


def test_p_values_are_not_small_where_charts_only_amplify_the_wording():
    draws = (Draw(12, np.random.default_rng([99, trial])) for trial in range(40))
    studies = [measure_stages(draw.without_label(Draw.amplified_wording), 0, exchanges=99) for draw in draws]
    p = np.array([[stage.p for stage in study.measured.values()] for study in studies])
    assert (p <= 0.05).mean() < 0.1
    assert (p.mean(axis=0) > 0.4).all()
