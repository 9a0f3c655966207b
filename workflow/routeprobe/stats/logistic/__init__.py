"""The logistic probe: its features, its solvers and its held-out scores."""
