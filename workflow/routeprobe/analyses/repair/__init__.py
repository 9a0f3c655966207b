"""The repair's table, figure and saved files."""
