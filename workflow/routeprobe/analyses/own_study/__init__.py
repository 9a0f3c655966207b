"""Variants, slices and transfer between formats."""
