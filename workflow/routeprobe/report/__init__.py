"""From CSV tables to figures, typeset tables and one page."""
