"""The former home of `parse_answer`."""

from routeprobe.answers.binary import parse_answer

__all__ = ["parse_answer"]
