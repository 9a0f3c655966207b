"""What a table's chart shows, and its drawing."""
