"""The jobs that make each section and the page, and give them their public names."""
