"""The claim browser."""
