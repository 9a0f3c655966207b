"""Logs of answers that were given elsewhere: reading their rows, and matching those to questions."""
