"""Measure the five stages from a chart to an answer on counterbalanced sets, and name the one that loses it."""

from routeprobe.diagnosis.measurements import SetMeasurements
from routeprobe.diagnosis.origin import Origin
from routeprobe.diagnosis.row import diagnosis_row
from routeprobe.diagnosis.rule import DIAGNOSES
from routeprobe.diagnosis.stages import STAGES, measure_stages

__all__ = ["DIAGNOSES", "STAGES", "Origin", "SetMeasurements", "diagnosis_row", "measure_stages"]
