"""Float32 linear layers on the CPU through oneDNN.

PyTorch sends them to MKL, which on an AMD EPYC with AVX-512 runs them at half of oneDNN's speed.
"""

from typing import Any

import torch
from torch import Tensor, nn

_LEAST_WEIGHTS = 2**16  # Below this, oneDNN's cost for each call outweighs its gain.


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        # The operator has no gradient, and the model may have been moved or cast since.
        if torch.is_grad_enabled() or not input.is_cpu or input.dtype != torch.float32:
            return super().forward(input)
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")


def has_onednn() -> bool:
    """Whether this torch and this CPU have the faster kernel."""
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def use_onednn(model: Any, is_wanted: bool = True) -> None:
    """Switch the model's large linear layers over, or back. Weights, hooks and results stay, up to rounding."""
    kind = _OneDnnLinear if is_wanted and has_onednn() else nn.Linear
    for module in model.modules():
        # Other subclasses, such as quantised layers, have arithmetic of their own.
        if type(module) in (nn.Linear, _OneDnnLinear):
            weight = module.weight
            if weight.is_cpu and weight.dtype == torch.float32 and weight.numel() >= _LEAST_WEIGHTS:
                module.__class__ = kind
