"""From a dataset to claims, charts and prompts."""
