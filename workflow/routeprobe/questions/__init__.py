"""Questions: how a response is scored against the stated answer, and which cells of a table that answer needs."""
