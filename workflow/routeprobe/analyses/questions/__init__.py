"""The analyses of a study of questions."""
