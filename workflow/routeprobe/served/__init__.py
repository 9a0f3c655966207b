"""Models that an OpenAI-compatible server runs. They give responses, and no states."""
