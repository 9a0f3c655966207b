"""The kinds of table and figure that an analysis can declare, and their typesetting."""
