"""A user's table files, read as a person sees them."""
