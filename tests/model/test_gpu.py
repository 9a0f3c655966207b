"""bfloat16 on CUDA against float32 on the CPU. Each test also runs in bfloat16 on the CPU, where it needs no GPU."""

from contextlib import contextmanager

import numpy as np
import pytest
import tiny_models
import torch
from accelerate import dispatch_model
from helpers import CPU, make_prompt, open_reader
from measuring import by_row
from reference import PlainModel
from tiny_models import FAMILIES, LAYERS, NEWER_FAMILIES

from routeprobe.causal.knockout import knock_out, sliding_windows
from routeprobe.causal.patching import patch_image, patch_last_token
from routeprobe.config.settings import GenerationSettings
from routeprobe.extract.measure import measure_prompts
from routeprobe.model.cache import Slots

PROMPTS = [
    make_prompt(claim, **evidence)
    for claim in ("A wins.", "B is far below A in every year.")
    for evidence in ({"image": "wide.png"}, {"image": "tall.png"}, {"table": "a | b\n1 | 2"})
]
GENERATION = GenerationSettings(max_new_tokens=12, repetition_penalty=1.2)


def on_gpus(count, *values):
    visible = torch.cuda.device_count() if torch.cuda.is_available() else 0
    skip = pytest.mark.skipif(visible < count, reason=f"needs {count} CUDA device(s), and torch sees {visible}")
    return pytest.param(count, *values, marks=[pytest.mark.gpu, skip])


everywhere = pytest.mark.parametrize(
    ("gpus", "family"),
    [(0, "qwen2_5_vl"), (0, "gemma3"), *(on_gpus(1, family) for family in (*FAMILIES, *NEWER_FAMILIES))],
)


def half(gpus, batch_size=4):
    return CPU._replace(gpus=gpus, dtype="bfloat16", batch_size=batch_size, batch_tokens=65_536)


def extract(reader, placement, prompts=PROMPTS, generation=GENERATION):
    found = by_row(measure_prompts(reader, prompts, generation, placement))
    return [found[row] for row in range(len(prompts))]


@torch.inference_mode()
def intervene(reader, placement):
    chart, twin, table = map(reader.encoder.encode, (PROMPTS[0], PROMPTS[0]._replace(image="twin.png"), PROMPTS[2]))
    margins = knock_out(reader, chart, sliding_windows(len(reader.layers), 2, 1), placement)
    context, _ = reader.prefill(reader.collate([chart]))
    layers = range(len(reader.layers) + 1)
    margins["last token"] = patch_last_token(reader, chart, context, table, layers, placement)[1]
    margins["image"] = patch_image(reader, chart, context, twin, layers, placement)[1]
    return {name: values.cpu().numpy() for name, values in margins.items()}


def assert_states_agree(rough, exact):
    for ours, theirs in zip(rough, exact, strict=True):
        assert set(ours) == set(theirs)
        for name in (name for name in theirs if name.startswith(("hidden/", "attention/map", "attention/image_mass"))):
            assert ours[name].dtype == theirs[name].dtype
            expected = theirs[name].astype(float)
            np.testing.assert_array_equal(np.isnan(ours[name]), np.isnan(expected), err_msg=name)
            gap, size = (np.linalg.norm(np.nan_to_num(values)) for values in (ours[name] - expected, expected))
            assert gap < 0.05 * size, name
        for name in ("margin", "lens"):
            np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=0.15, err_msg=name)


def assert_margins_agree(rough, exact):
    assert set(rough) == set(exact)
    for name, margins in exact.items():
        np.testing.assert_allclose(rough[name], margins, rtol=0, atol=0.15, err_msg=name)


@torch.no_grad()
def assert_decodes_greedily(reader, placement, plain, monkeypatch):
    """Rounding may break a near tie the other way, so each token must be nearly the best by a plain float32 pass."""
    with monkeypatch.context() as patch:
        patch.setattr(reader.encoder, "decode", lambda tokens: " ".join(map(str, tokens)))
        found = extract(reader, placement)
    for prompt, claim in zip(PROMPTS, found, strict=True):
        tokens, seen = list(map(int, claim["response"].split())), plain.inputs(prompt)["input_ids"][0].tolist()
        for token, logits in zip(tokens, plain.logits_along(prompt, tokens), strict=True):
            logits[seen] = torch.minimum(logits[seen] * 1.2, logits[seen] / 1.2)
            assert logits[token] > logits.max() - 0.1
            seen.append(token)


@everywhere
def test_extraction(gpus, family, reader, tiny, images, monkeypatch):
    rough = open_reader(tiny(family), images, half(gpus))
    assert (rough.model.device.type, rough.model.dtype) == ("cuda" if gpus else "cpu", torch.bfloat16)
    assert_states_agree(extract(rough, half(gpus)), extract(reader(family), CPU))
    assert_decodes_greedily(rough, half(gpus), PlainModel(tiny(family), images), monkeypatch)


@everywhere
def test_knockout_and_patching(gpus, family, reader, tiny, images):
    rough = open_reader(tiny(family), images, half(gpus))
    assert_margins_agree(intervene(rough, half(gpus)), intervene(reader(family), CPU))


@contextmanager
def room_for(megabytes, gpus, monkeypatch):
    """On a GPU the allocator itself refuses. On the CPU, a cache of that size does."""
    if gpus:
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved(0) + megabytes * 2**20) / total, 0)
        try:
            yield
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0, 0)
        return
    fill = Slots.fill

    def cramped(slots, *arguments):
        if 64 * slots.count > megabytes:
            raise torch.OutOfMemoryError
        fill(slots, *arguments)

    monkeypatch.setattr(Slots, "fill", cramped)
    yield


@pytest.mark.parametrize("gpus", [0, on_gpus(1)])
def test_running_out_of_memory(gpus, tmp_path, images, monkeypatch, capsys):
    # A token's keys and values take 8 kB, so with room for 8,000 new ones a slot takes 64 MB.
    folder = tiny_models.build("llava", tmp_path, head_dim=128, num_key_value_heads=4)
    rough, exact = open_reader(folder, images, half(gpus)), open_reader(folder, images)
    rough.model.generation_config.eos_token_id = list(range(256))
    prompts = [make_prompt(f"A is above {number}.", "wide.png") for number in range(16)]
    extract(rough, half(gpus), prompts[:1])  # CUDA's libraries take their workspaces.
    with room_for(400, gpus, monkeypatch):
        found = extract(rough, half(gpus, 16), prompts, GenerationSettings(max_new_tokens=8000))
    assert capsys.readouterr().out.count("out of GPU memory") == 2
    assert {claim["batch_size"] for claim in found} == {4}
    monkeypatch.undo()
    assert_states_agree(found, extract(exact, CPU, prompts, None))


@pytest.mark.parametrize("gpus", [0, on_gpus(2)])
def test_a_sharded_model(gpus, tmp_path, images, monkeypatch):
    folder = tiny_models.build("qwen2_5_vl", tmp_path, num_hidden_layers=3 * LAYERS)
    rough, exact = open_reader(folder, images, half(gpus)), open_reader(folder, images)
    if gpus:
        assert {next(layer.parameters()).device.index for layer in rough.layers} == {0, 1}
    else:  # The hooks that move tensors between devices, with nowhere to move them.
        dispatch_model(rough.model, {"model": "cpu", "lm_head": "cpu"}, force_hooks=True)
    assert_states_agree(extract(rough, half(gpus)), extract(exact, CPU))
    assert_margins_agree(intervene(rough, half(gpus)), intervene(exact, CPU))
    assert_decodes_greedily(rough, half(gpus), PlainModel(folder, images), monkeypatch)
