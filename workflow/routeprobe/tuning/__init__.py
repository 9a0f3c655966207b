"""Train a LoRA on the training groups of a study's own data, and choose it on the validation groups."""
