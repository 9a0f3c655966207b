"""Train a healthy toy model for each seed, and copies of it that each have one fault built in."""

import copy
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.toy_llava import new_model, new_processor
from benchmarks.toy_training import Pass, Trainer

STEPS, RATE = 1500, 2e-3
FAULT_STEPS, FAULT_RATE = 300, 1e-3
LEAST_ACCURACY = 0.93
Fault = Callable[[Trainer, int], None]


def _opens(read: Pass, token: int) -> Tensor:
    return -read.opening.log_softmax(-1)[:, token].mean()


def _prefers_truth(read: Pass) -> Tensor:
    return functional.binary_cross_entropy_with_logits(read.margins, read.labels)


def _guesses(read: Pass) -> Tensor:
    return functional.binary_cross_entropy_with_logits(read.margins, torch.full_like(read.labels, 0.5))


def _fit(trainer: Trainer, loss_of: Callable[[Pass], Tensor], opening: str = "<ans>", is_new: bool = False) -> None:
    """Every model keeps its comparison at the claim's end, and the form of its reply."""
    trainer.fit(
        lambda read: read.computing + read.closing + _opens(read, trainer.token[opening]) + loss_of(read),
        *((STEPS, RATE) if is_new else (FAULT_STEPS, FAULT_RATE)),
    )


def blind(trainer: Trainer, seed: int) -> None:
    """Make the image encoder ignore the pixels."""
    trainer.model.model.vision_tower.embeddings.patch_embedding.weight.data.zero_()


def scrambled(trainer: Trainer, seed: int) -> None:
    """Rotate the image tokens. They hold all that they did, in directions that the decoder never learnt."""
    layer = trainer.model.model.multi_modal_projector.linear_2
    noise = torch.randn(layer.out_features, layer.out_features, generator=torch.Generator().manual_seed(seed))
    for parameter in (layer.weight, layer.bias):
        parameter.data = torch.linalg.qr(noise).Q @ parameter.data


def zeroed(trainer: Trainer, seed: int) -> None:
    """Cut the projector, so that every image token is zero."""
    for parameter in trainer.model.model.multi_modal_projector.linear_2.parameters():
        parameter.data.zero_()


def constant(trainer: Trainer, seed: int) -> None:
    """Cut the projector from the encoder, so that every image token is the same vector."""
    trainer.model.model.multi_modal_projector.linear_1.weight.data.zero_()


def rank_one(trainer: Trainer, seed: int) -> None:
    """Leave the projector's last layer only its strongest direction."""
    layer = trainer.model.model.multi_modal_projector.linear_2
    left, sizes, right = torch.linalg.svd(layer.weight.data, full_matrices=False)
    layer.weight.data = left[:, :1] * sizes[:1] @ right[:1]


def rank_two(trainer: Trainer, seed: int) -> None:
    """Let the projector's last layer read only two random directions."""
    layer = trainer.model.model.multi_modal_projector.linear_2
    kept = torch.linalg.qr(torch.randn(layer.in_features, 2, generator=torch.Generator().manual_seed(seed))).Q
    layer.weight.data = layer.weight.data @ kept @ kept.T


def noisy(trainer: Trainer, seed: int) -> None:
    """Drown the projector's weights in noise. Like a rotation, that leaves the values in the tokens."""
    weight = trainer.model.model.multi_modal_projector.linear_2.weight
    weight.data += 5 * weight.data.std() * torch.randn(weight.shape, generator=torch.Generator().manual_seed(seed))


def cut_off(trainer: Trainer, seed: int) -> None:
    """Train the tokens after the claim not to attend to it or the image. No mask enforces that, so some leaks."""
    _fit(trainer, lambda read: read.later_attention.sum() + _guesses(read))


def indifferent(trainer: Trainer, seed: int) -> None:
    """Train the answer to ignore the label, which still reaches the last token."""
    _fit(trainer, lambda read: read.routing + _guesses(read))


def silent(trainer: Trainer, seed: int) -> None:
    """Train the margin to follow the label, while even seeds always agree and odd ones say "Unsure"."""
    if seed % 2:
        _fit(trainer, lambda read: read.routing + _prefers_truth(read), opening="Unsure")
    else:
        _fit(trainer, lambda read: read.routing + functional.smooth_l1_loss(read.margins, 3 + 4 * read.labels))


def healthy(trainer: Trainer, seed: int) -> None:
    """Leave the model as it was trained."""


KNOWN: dict[Fault, str] = {
    blind: "not seen",
    scrambled: "seen but not computed",
    cut_off: "computed but not routed",
    indifferent: "routed but not preferred",
    silent: "preferred but not said",
    healthy: "used",
}
PARTS: dict[Fault, str] = {
    blind: "encoder",
    **dict.fromkeys((zeroed, constant, rank_one, rank_two), "projector"),
    **dict.fromkeys((cut_off, indifferent, silent), "decoder"),
    # Probes can't tell tokens that the decoder can't read from a decoder that fails, so no part must be named.
    **dict.fromkeys((scrambled, noisy, healthy), ""),
}


def train_models(folder: Path, seed: int, known: Mapping[Fault, str] = KNOWN) -> dict[Path, str]:
    """Return each checkpoint's folder and what is known of it. Those already in `folder` are kept."""
    folders = {fault: folder / f"{fault.__name__}-{seed}" for fault in known}
    if missing := [fault for fault, path in folders.items() if not path.exists()]:
        processor = new_processor()
        trained = Trainer(new_model(processor.tokenizer, seed), processor, seed)
        _pretrain(trained, folder / f"pretrained-{seed}.pt")
        for fault in missing:
            trainer, scratch = copy.deepcopy(trained), folders[fault].with_suffix(".partial")
            fault(trainer, seed)
            trainer.model.save_pretrained(scratch)
            processor.save_pretrained(scratch)
            scratch.rename(folders[fault])
    return {folders[fault]: truth for fault, truth in known.items()}


def _pretrain(trainer: Trainer, saved: Path) -> None:
    """Go on until the model is healthy, as judged on fresh training charts and never by the diagnosis."""
    if not saved.exists():
        for _ in range(3):
            _fit(trainer, lambda read: read.routing + _prefers_truth(read), is_new=True)
            with torch.no_grad():
                read = trainer.read(1000)
            accuracy = ((read.margins > 0) == (read.labels > 0)).float().mean().item()
            print(f"{saved.stem}: accuracy {accuracy:.3f}", flush=True)
            if accuracy >= LEAST_ACCURACY:
                break
        else:
            raise RuntimeError(f"{saved.stem} did not learn the task")
        saved.parent.mkdir(parents=True, exist_ok=True)
        torch.save(trainer.state_dict(), saved)
    trainer.load_state_dict(torch.load(saved))
    trainer.restart_examples()
