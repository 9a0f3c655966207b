"""The browser of a study's claims or questions."""
