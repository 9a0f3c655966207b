"""The readers and generators of claims."""
