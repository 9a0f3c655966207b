"""Patching by whole passes of plain Transformers, with nothing but forward hooks."""

from contextlib import ExitStack

import torch


def _margin(plain, prompt):
    """As `plain.margin`, but as a tensor that a gradient can pass through."""
    totals = []
    for answer in plain.answers:
        inputs, count = plain.inputs(prompt, answer), len(plain.tokens(answer)) - plain.shared_tokens()
        steps = plain.model(**inputs, use_cache=False).logits[0, -count - 1 : -1].log_softmax(-1)
        totals.append(steps.gather(1, inputs["input_ids"][0, -count:, None]).sum())
    return totals[0] - totals[1]


def slope(plain, prompt, twin, patches):
    """The margin's derivative in the share of the patches that is made, at none."""
    with torch.enable_grad():
        share = torch.zeros((), requires_grad=True)
        return torch.autograd.grad(_patched(plain, prompt, twin, patches, share), share)[0].item()


@torch.no_grad()
def patched_margin(plain, prompt, twin, patches):
    """Each patch is a module and two parts of its input, and gives the first what the twin has in the second."""
    return _patched(plain, prompt, twin, patches, 1).item()


def _patched(plain, prompt, twin, patches, share):
    kept = {module: [] for module, _ in patches}

    def keep(module, args):
        kept[module].append(args[0].detach())

    def write(module, args):
        values, given = args[0].clone(), kept[module].pop(0)
        for where in (where for own, where in patches if own is module):
            here, there = where
            values[here] += share * (given[there] - args[0][here])
        return (values, *args[1:])

    for hook, shown in ((keep, twin), (write, prompt)):
        with ExitStack() as hooks:
            for module in kept:
                hooks.enter_context(module.register_forward_pre_hook(hook))
            margin = _margin(plain, shown)
    return margin


def head_patch(plain, layer, head, start, twin_start=None):
    """A head's slice of the input to `o_proj`, from position `start` on."""
    module = plain.model.get_decoder().layers[layer - 1].self_attn.o_proj
    width = module.in_features // plain.model.config.get_text_config().num_attention_heads
    part = slice(head * width, (head + 1) * width)
    return module, [(0, slice(first, None), part) for first in (start, twin_start or start)]


def state_patch(plain, layer, start, stop=None):
    """The states that leave `layer` layers."""
    decoder = plain.model.get_decoder()
    return [*decoder.layers, decoder.norm][layer], [(0, slice(start, stop))] * 2
