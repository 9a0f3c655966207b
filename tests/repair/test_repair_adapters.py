"""The lens and the repairs see a model with its adapter, however that was loaded."""

import numpy as np
import pytest
import torch
from helpers import CPU, make_prompt
from peft import LoraConfig, get_peft_model
from reference import PlainModel
from tiny_models import build

from routeprobe import repaired
from routeprobe.config.models import ModelSettings
from routeprobe.extract.measure import measure_prompts
from routeprobe.model.loading.checkpoints import open_checkpoint
from routeprobe.model.loading.load import load_model
from routeprobe.model.reader import Reader
from routeprobe.model.tokens import PromptEncoder
from routeprobe.repair.chosen import Chosen
from routeprobe.repair.landmarks import Landmarks
from routeprobe.repair.methods.threshold import Threshold
from routeprobe.repair.replay import answer_tokens, places_of
from routeprobe.repair.weights import weight_sample

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CHART = make_prompt("A is above B.", "wide.png")


def tuned(base, folder, images, **lora):
    """PEFT's model in a plain reference, and the workflow's reader with the same adapter."""
    plain = PlainModel(base, images)
    plain.model = get_peft_model(plain.model, LoraConfig(r=2, **lora)).eval()
    torch.manual_seed(0)
    for weight in plain.model.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    plain.model.save_pretrained(folder)
    checkpoint = open_checkpoint("tuned", ModelSettings(checkpoint=str(base), adapter=str(folder), layers=4), base)
    encoder = PromptEncoder(checkpoint.processor, checkpoint.config.image_token_id, {}, images)
    return plain, Reader(load_model("tuned", checkpoint, CPU), encoder)


def test_the_lens_reads_through_a_lora_on_a_tied_head(tmp_path, images):
    base = build("gemma3", tmp_path / "base")
    plain, reader = tuned(base, tmp_path / "adapter", images, target_modules=["q_proj", "lm_head"])
    assert reader.model.get_output_embeddings().weight is reader.model.get_input_embeddings().weight
    [(_, measured)] = measure_prompts(reader, [CHART], None, CPU)
    np.testing.assert_allclose(measured["lens"][0], plain.lens(CHART), atol=1e-4)


@pytest.mark.parametrize("lora", [{}, {"use_dora": True, "modules_to_save": ["multi_modal_projector"]}])
def test_a_saved_repair_fits_the_adapter_merged_or_not(lora, tiny, tmp_path, images):
    plain, reader = tuned(tiny("llava"), tmp_path, images, target_modules=["v_proj", "lm_head"], **lora)
    encoded, path = reader.encoder.encode(CHART), tmp_path / "repair.safetensors"
    read = [(tuple(encoded.inputs["input_ids"][0].tolist()), places_of(reader, encoded))]
    chosen = Chosen(
        checkpoint="tuned",
        weight_sample=weight_sample(reader.model),
        answer=answer_tokens(reader),
        landmarks=Landmarks.learn(read, reader.encoder.image_token_id, False),
        repairs={"threshold": Threshold(cut=1.5)},
    )
    path.write_bytes(chosen.as_safetensors())
    before, by_peft = plain.margin(CHART), plain.model
    for load in (lambda: by_peft, lambda: reader.model, by_peft.merge_and_unload):
        plain.model = load()
        with repaired(plain.model, path):
            assert plain.margin(CHART) == pytest.approx(before - 1.5, abs=1e-4)
    with pytest.raises(ValueError, match="weights differ"), repaired(PlainModel(tiny("llava"), images).model, path):
        pass
