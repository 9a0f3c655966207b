"""The parts of reading a user's claims file, which `custom` puts together."""
