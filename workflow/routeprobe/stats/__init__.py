"""From scores and responses to CSV tables."""
