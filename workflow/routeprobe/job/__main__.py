"""Hand the job to the run's server, or else run it here."""

import sys

from routeprobe.core.garbage import collect_rarely
from routeprobe.job.client import hand_over

if (status := hand_over(sys.argv[1:])) is None:
    collect_rarely()
    from routeprobe.job.running import run_job

    status = run_job(*sys.argv[1:])
sys.exit(status)
