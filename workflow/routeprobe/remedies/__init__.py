"""The remedies that need only prompts, and the record in which any remedy hands in its responses."""
