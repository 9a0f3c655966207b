# Snakemake reads this profile on every run. Keys and fingerprints already cover settings and code, so its own records
# of earlier jobs could only repeat work, as after an upgrade or a switch to --sdm conda.
rerun-triggers: [mtime]
# The default scheduler starts a solver for each round of jobs, to order temporary files, and there are none.
scheduler: greedy
