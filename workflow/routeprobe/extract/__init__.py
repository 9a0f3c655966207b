"""The model job that turns prompts into activation files."""
