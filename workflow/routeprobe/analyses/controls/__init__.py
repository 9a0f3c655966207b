"""The controlled protocol's tables, figures and verdicts."""
