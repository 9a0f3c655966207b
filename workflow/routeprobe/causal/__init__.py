"""Attention knockout and activation patching."""
