"""The model work of the causal tests: knockout, patching, the trace and the heads."""
