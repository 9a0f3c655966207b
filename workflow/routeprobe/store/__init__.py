"""The files that hold model work and keyed results, and how each is known to be current."""
