"""Statistics and solvers, as pure functions of arrays."""
