"""From prompts to activations. This package and `causal` alone import torch."""
