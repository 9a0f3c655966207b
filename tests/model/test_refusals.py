"""Models and machines that can't give right numbers are refused, with the reason."""

import shutil

import pytest
import tiny_models
import torch
import transformers as tf
from helpers import open_reader, run_models, tiny_config, write_json
from safetensors.torch import load_file, save_file

from routeprobe.config.models import ModelSettings
from routeprobe.config.settings import ExtractionSettings
from routeprobe.model.loading.checkpoints import Checkpoint, open_checkpoint
from routeprobe.model.loading.load import choose_placement, device_options, shard


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (lambda: tf.MllamaConfig(), "cross-attention"),
        (lambda: tf.IdeficsConfig(), "cross-attention"),
        (lambda: tf.Qwen3_5Config(text_config={"full_attention_interval": 99}), "none of its layers has attention"),
        (lambda: tf.Gemma3nConfig(), "4 residual streams"),
        (lambda: tf.Gemma4Config(text_config={"use_bidirectional_attention": "all"}), "attend to later ones"),
        (lambda: tf.PaliGemmaConfig(text_config={"model_type": "gemma2"}), "caps its attention"),
        (lambda: tf.LlamaConfig(), "not an image-text-to-text model"),
    ],
)
def test_an_architecture_that_cant_be_measured(config, reason, tmp_path):
    config().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=f"mine can't be measured: .*{reason}"):
        open_checkpoint("mine", ModelSettings(checkpoint="x", layers=1), tmp_path)


def test_remote_code(tmp_path):
    write_json(tmp_path / "config.json", {"model_type": "internvl_chat", "auto_map": {"AutoModel": "their.Code"}})
    with pytest.raises(ValueError, match="runs no remote code"):
        open_checkpoint("mine", ModelSettings(checkpoint="x", layers=1), tmp_path)


def test_an_image_option_that_the_processor_would_ignore(tiny, images):
    with pytest.raises(ValueError, match="no argument do_image_splitting"):
        open_reader(tiny("qwen2_5_vl"), images, do_image_splitting=False)


def test_missing_weights(tiny, images, tmp_path):
    folder = shutil.copytree(tiny("idefics3"), tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(ValueError, match="lm_head.weight, are missing"):
        open_reader(folder, images)


def test_a_prompt_past_the_context(tmp_path):
    folder = tiny_models.build("llava", tmp_path / "model", max_position_embeddings=300)
    with pytest.raises(ValueError, match="context of 300 tokens. The longest, for claim set"):
        run_models(tiny_config(folder, tmp_path / "out", formats=["table"]))
    assert not list(tmp_path.rglob("*.h5"))


def test_fewer_gpus_than_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    model = ModelSettings(checkpoint="x", layers=1, gpus=2)
    with pytest.raises(ValueError, match=r"asked for 2 GPU\(s\), but this job sees 1"):
        choose_placement("big", model, ExtractionSettings())
    assert choose_placement("big", model, ExtractionSettings(device="cpu"))[:2] == (0, "float32")
    assert choose_placement("any", ModelSettings(checkpoint="x", layers=1), ExtractionSettings())[:2] == (1, "bfloat16")


def test_an_old_driver_names_the_build_to_install(monkeypatch):
    def first_call(device):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Please update it.")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "mem_get_info", first_call)
    with pytest.raises(ValueError, match=r"driver is too old.*Install the cu126 build.* CUDA 12\.4"):
        choose_placement("any", ModelSettings(checkpoint="x", layers=1), ExtractionSettings())


def test_the_32b_model_is_sharded_over_two_a100s_and_refused_on_a_small_one():
    shape = {"hidden_size": 5120, "intermediate_size": 27648, "num_hidden_layers": 64, "num_attention_heads": 40}
    config = tf.Qwen2_5_VLConfig(text_config=shape, vision_config={"hidden_size": 1280, "out_hidden_size": 5120})
    device_map = shard("big", config, torch.bfloat16, {0: 73 * 10**9, 1: 73 * 10**9})
    layers = [device for name, device in device_map.items() if "language_model.layers" in name]
    assert len(layers) == 64
    assert 24 <= layers.count(0) == 64 - layers.count(1) <= 40
    with pytest.raises(ValueError, match="big would spill to the CPU"):
        shard("big", config, torch.bfloat16, {0: 37 * 10**9})


def test_a_quantised_model_is_sized_by_its_files(tmp_path):
    config = tf.Qwen2_5_VLConfig(quantization_config={"quant_method": "awq", "bits": 4})  # 72B, so 146 GB in bfloat16
    with (tmp_path / "model.safetensors").open("wb") as sparse:
        sparse.truncate(43 * 10**9)
    checkpoint, free = Checkpoint(tmp_path, config, None), {0: 73 * 10**9}
    assert device_options("big", checkpoint, torch.bfloat16, free) == {"device_map": "balanced", "max_memory": free}
    with pytest.raises(ValueError, match=r"its weights take 43\.0 GB"):
        device_options("big", checkpoint, torch.bfloat16, {0: 37 * 10**9})
