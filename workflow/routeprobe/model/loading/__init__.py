"""From a checkpoint's name to a loaded model."""
