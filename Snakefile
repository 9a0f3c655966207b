import sys
from pathlib import Path

sys.path.insert(0, str(Path(str(workflow.current_basedir), "workflow")))

from routeprobe.core import layout
from routeprobe.config.parse import settings_files
from routeprobe.plan.public import TARGETS
from routeprobe.plan.scheduler import Scheduler, growing

for path in settings_files():

    configfile: path


study = Scheduler(workflow, config)
ENVIRONMENT = study.environment
RUN = "{params.job} 2>&1 | tee {log:q}"


wildcard_constraints:
    intervention="[^/]+",
    model="[^/]+",
    condition="[^/]+",
    key="[0-9a-f]+",


rule all:
    input:
        study.target("all"),


for target in TARGETS:

    rule:
        name:
            target
        input:
            study.target(target),


include: "workflow/rules/data.smk"
include: "workflow/rules/extract.smk"
include: "workflow/rules/store.smk"
include: "workflow/rules/publish.smk"
