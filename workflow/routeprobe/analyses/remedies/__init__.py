"""Every remedy, scored in one way on the held-out half of the study's own data."""
