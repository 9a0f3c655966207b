"""Asking any model for text, and keeping what it said."""
