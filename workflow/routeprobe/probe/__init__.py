"""From activations to held-out scores."""
