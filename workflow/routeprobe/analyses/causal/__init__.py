"""The tables and figures of the causal tests."""
