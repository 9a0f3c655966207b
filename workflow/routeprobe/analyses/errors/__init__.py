"""Why the answers were wrong."""
