import sys
from pathlib import Path

sys.path.insert(0, str(Path(workflow.basedir, "workflow")))

from routeprobe.plan.wiring import Wiring, settings_files

for path in settings_files():

    configfile: path


wiring = Wiring(config, is_head=workflow.is_main_process)
OUT = wiring.output
ENVIRONMENT = str(Path(workflow.basedir, "envs", "environment.yaml"))


wildcard_constraints:
    model="[^/]+",
    condition="[a-z_]+",


rule all:
    input:
        wiring.everything(),


rule downloads:
    input:
        wiring.downloads(),


rule activations:
    input:
        wiring.results("extract"),


rule paper:
    input:
        wiring.presented("paper"),


include: "workflow/rules/data.smk"
include: "workflow/rules/extract.smk"
include: "workflow/rules/probe.smk"
include: "workflow/rules/stats.smk"
include: "workflow/rules/report.smk"


onsuccess:
    wiring.warn_if_outdated()
