"""What the model is shown for each claim."""
