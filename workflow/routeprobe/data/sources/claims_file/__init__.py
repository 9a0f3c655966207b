"""The parts of reading a user's file of claims or questions, which `reader` puts together."""
