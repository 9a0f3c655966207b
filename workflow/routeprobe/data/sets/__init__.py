"""Counterbalanced sets: how they are made, and how they are recognised."""
