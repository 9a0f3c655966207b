"""Plumbing that every layer shares: errors, files, locks, digests, paths and the task record."""
