"""From settings to jobs. Only the Snakefile, the commands and job/ import this; no stage does."""
