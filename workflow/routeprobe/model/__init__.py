"""A vision-language model at work: its families, tokens, cache and decoding."""
