import sys
from pathlib import Path

sys.path.insert(0, str(Path(str(workflow.current_basedir), "workflow")))

from routeprobe.core.garbage import collect_rarely

collect_rarely()

from routeprobe.config.parse import settings_files
from routeprobe.core import layout
from routeprobe.job.launch import KEEP_MEMORY, forget_server, launch_server
from routeprobe.plan.public import TARGETS
from routeprobe.plan.wiring import growing, wire

for path in settings_files():

    configfile: path


# The plan, which knows each job's files. It is made when the first input function asks for it.
study = wire(workflow, config)
forget_server()

# Every job runs one task of the package. Its log starts with the command, to run it again by hand.
RUN = "echo {params.command:q} > {log:q}; {params.command} 2>&1 | tee -a {log:q}"


# Names the tasks as they were when the run started, so that an edit to the settings does not reach a queued job.
envvars:
    study.tasks_variable,


wildcard_constraints:
    intervention="[^/]+",
    model="[^/]+",
    condition="[^/]+",
    key="[0-9a-f]+",


rule all:
    input:
        study.target("all"),
    message:
        "Finishing the study"


for target in TARGETS:

    rule:
        name:
            target
        input:
            study.target(target),
        message:
            f"Finishing the target {target}"


include: "workflow/rules/start.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/model.smk"
include: "workflow/rules/probe.smk"
include: "workflow/rules/report.smk"


onstart:
    study.lock_output()
    launch_server()
