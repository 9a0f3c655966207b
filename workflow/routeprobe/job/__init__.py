"""The one command that every rule runs: `python -m routeprobe.job TASKS OUTPUT [LEASE]`.

It runs the task that the file TASKS holds for OUTPUT. Jobs that name the same LEASE run one at a time.

A short job would spend most of its time importing. So on Snakemake's own machine `server` imports once and forks for
each job, which `client` hands over. Any other job, and any that finds no server, is `running` in its own process.
"""
