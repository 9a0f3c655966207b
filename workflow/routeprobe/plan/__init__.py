"""From settings to jobs. Only the Snakefile, the commands and job.py import this; no stage does."""
