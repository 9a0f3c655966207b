"""The stage and the part at which each model loses each format, and the charts on which that was found."""

from routeprobe.analyses.diagnosis.claims import applies, rows

__all__ = ["applies", "rows"]
